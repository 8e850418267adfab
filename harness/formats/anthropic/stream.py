"""Anthropic's event stream, to a whole message and back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from harness.core.jsonio import Json, dumps, encode, loads
from harness.formats.base import OnDelta, StreamDecoder, as_blocks, as_object, parse_call, pieces, without

CUT_OFF = "$cut_off"  # our key in a response: the raw arguments of unfinished tool calls, by block index

_TOOL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use")
_STREAMED_FIELDS = {"text": ("text",), "thinking": ("thinking", "signature")}
_DELTA_FIELDS = ("stop_reason", "stop_sequence", "stop_details", "container")


class AnthropicDecoder(StreamDecoder):
    def __init__(self, on_delta: OnDelta | None = None) -> None:
        super().__init__(on_delta)
        self._blocks: dict[int, Json] = {}
        self._fragments: dict[tuple[int, str], list[str]] = defaultdict(list)

    def feed(self, data: str) -> None:
        event = loads(data)
        match event.get("type"):
            case "content_block_delta":
                self._add(event["index"], event["delta"])
            case "message_start":
                self.body = dict(event["message"])
                self._blocks = dict(enumerate(as_blocks(self.body.get("content"))))
            case "content_block_start":
                self._blocks[event["index"]] = dict(event["content_block"])
            case "message_delta":
                counted = {key: value for key, value in as_object(event.get("usage")).items() if value is not None}
                beside = without(event, "type", "delta", "usage")
                self.body |= as_object(event.get("delta")) | beside
                if counted:
                    self.body["usage"] = as_object(self.body.get("usage")) | counted
            case "message_stop":
                self.complete = self.is_over = True
            case "error":
                self.error = event

    def _add(self, index: int, delta: Json) -> None:
        block = self._blocks.setdefault(index, {"type": "text"}) if "text" in delta else self._blocks[index]
        for field, value in delta.items():
            if field == "citation":
                block["citations"] = [*(block.get("citations") or ()), value]
            elif not isinstance(value, str):
                block[field] = value
            elif field != "type":
                self._fragments[index, field].append(value)
                if self._on_delta and value and field in ("text", "thinking"):
                    self._on_delta("text" if field == "text" else "thinking", value)

    def finish(self) -> None:
        positions = {index: position for position, index in enumerate(self._blocks)}
        for (index, field), fragments in self._fragments.items():
            block, text = self._blocks[index], "".join(fragments)
            if field != "partial_json":
                block[field] = f"{block.get(field) or ''}{text}"
            elif (arguments := parse_call("", "", text).input) is None:
                self.body[CUT_OFF] = as_object(self.body.get(CUT_OFF)) | {str(positions[index]): text}
            elif text:
                block["input"] = arguments
        for block in self._blocks.values():
            if block.get("type") in _TOOL_BLOCKS:
                block.setdefault("input", {})
        if self.body:
            self.body["content"] = list(self._blocks.values())


def stream_frames(body: Json, *, complete: bool = True, error: Json | None = None) -> Iterator[bytes]:
    for event in _events(body, complete) if body else ():
        yield b"event: %b\ndata: %b\n\n" % (event["type"].encode(), encode(event))
    if error:
        yield b"event: error\ndata: %b\n\n" % encode(error)


def _events(body: Json, complete: bool) -> Iterator[Json]:
    late = {field: body[field] for field in _DELTA_FIELDS if field in body}
    start = without(body, CUT_OFF) | dict.fromkeys(late)
    yield {"type": "message_start", "message": {**start, "content": []}}
    for index, block in enumerate(as_blocks(body.get("content"))):
        cut_off = as_object(body.get(CUT_OFF)).get(str(index))
        empty, deltas = _take_apart(block, cut_off)
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        if cut_off is None:
            yield {"type": "content_block_stop", "index": index}
    if complete:
        yield {"type": "message_delta", "delta": late, "usage": body.get("usage") or {}}
        yield {"type": "message_stop"}


def _take_apart(block: Json, cut_off: str | None) -> tuple[Json, list[Json]]:
    kind = str(block.get("type"))
    if kind in _TOOL_BLOCKS:
        arguments = dumps(block.get("input", {})) if cut_off is None else cut_off
        return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in pieces(arguments)]
    fields = [field for field in _STREAMED_FIELDS.get(kind, ()) if isinstance(block.get(field), str)]
    deltas = [
        {"type": f"{field}_delta", field: piece}
        for field in fields
        for piece in ([block[field]] if field == "signature" else pieces(block[field]))  # SDKs take a signature whole
    ]
    return block | dict.fromkeys(fields, ""), deltas
