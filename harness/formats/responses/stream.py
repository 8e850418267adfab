"""The Responses event stream, to a whole response and back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from harness.core.jsonio import Json, encode, loads
from harness.formats.base import OnDelta, StreamDecoder, as_blocks, as_object, as_string, pieces, without

_ENDINGS = ("completed", "incomplete", "failed", "cancelled")
# For each kind of delta: the item's list of parts that it belongs in, if any, and the field that it adds to.
_DELTAS = {
    "output_text": ("content", "text"),
    "refusal": ("content", "refusal"),
    "reasoning_text": ("content", "text"),
    "reasoning_summary_text": ("summary", "text"),
    "function_call_arguments": (None, "arguments"),
    "custom_tool_call_input": (None, "input"),
    "mcp_call_arguments": (None, "arguments"),
    "code_interpreter_call_code": (None, "code"),
}
_PART_EVENTS = {"content": "content_part", "summary": "reasoning_summary_part"}


class ResponsesDecoder(StreamDecoder):
    """The last event repeats the whole response, so the deltas matter only for a stream that breaks off."""

    def __init__(self, on_delta: OnDelta | None = None) -> None:
        super().__init__(on_delta)
        self._items: dict[object, Json] = {}
        self._deltas: dict[object, list[Json]] = defaultdict(list)  # of the items that are not done

    def feed(self, data: str) -> None:
        event = {} if data.strip() == "[DONE]" else loads(data)
        kind = as_string(event.get("type")).removeprefix("response.")
        if kind.endswith(".delta"):
            self._add(kind.removesuffix(".delta"), event)
        elif kind in ("output_item.added", "output_item.done") and (item := as_object(event.get("item"))):
            place = event.get("output_index", item.get("id") or item.get("call_id"))
            self._items[place] = item
            self._deltas.pop(place, None)
        elif response := as_object(event.get("response")):
            self.body = response
            self.is_over = kind in (*_ENDINGS, "done")
            if kind == "failed" or response.get("error"):
                self.error = {"error": response.get("error") or {"message": "The response failed."}}
            elif self.is_over:
                self.complete = True
                self.body.setdefault("status", "completed")
        elif kind == "error" or event.get("error"):
            self.error = {"error": event.get("error") or without(event, "type", "sequence_number")}

    def _add(self, kind: str, event: Json) -> None:
        if kind not in _DELTAS or not (text := as_string(event.get("delta"))):
            return
        self._deltas[event.get("output_index", event.get("item_id"))].append(event)
        if self._on_delta and _DELTAS[kind][0]:
            self._on_delta("thinking" if kind.startswith("reasoning") else "text", text)

    def finish(self) -> None:
        if self.body and not (self.is_over and self.body.get("output")):
            for place, deltas in self._deltas.items():
                _fill(self._items.setdefault(place, {"type": "message", "role": "assistant"}), deltas)
            self.body["output"] = list(self._items.values())


def _fill(item: Json, deltas: list[Json]) -> None:
    for event in deltas:
        kind = event["type"].removeprefix("response.").removesuffix(".delta")
        holder, (parts_key, field) = item, _DELTAS[kind]
        if parts_key:
            parts = item[parts_key] = as_blocks(item.get(parts_key))
            if len(parts) <= event.get(f"{parts_key}_index", 0):
                parts.append({"type": "summary_text" if parts_key == "summary" else kind})
            holder = parts[-1]
        holder[field] = as_string(holder.get(field)) + event["delta"]


def stream_frames(body: Json, *, complete: bool = True, error: Json | None = None) -> Iterator[bytes]:
    events = list(_events(body, complete)) if body else []
    if error and body.get("status") == "failed":
        events.append({"type": "response.failed", "response": body | {"error": error["error"]}})
    elif error:  # an error with a type of its own comes nested, and one without comes flat
        told = as_object(error["error"])
        events.append({"type": "error"} | (told if told and "type" not in told else {"error": error["error"]}))
    for number, event in enumerate(events):
        yield b"event: %b\ndata: %b\n\n" % (event["type"].encode(), encode(event | {"sequence_number": number}))


def _events(body: Json, complete: bool) -> Iterator[Json]:
    begun: Json = body | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield {"type": "response.created", "response": begun}
    yield {"type": "response.in_progress", "response": begun}
    for index, item in enumerate(as_blocks(body.get("output"))):
        yield from _item_events(item, index)
    if complete:
        ending = body.get("status") if body.get("status") in ("incomplete", "failed") else "completed"
        yield {"type": f"response.{ending}", "response": body}


def _item_events(item: Json, index: int) -> Iterator[Json]:
    place = {"item_id": item.get("id"), "output_index": index}
    own = [(kind, field) for kind, (parts, field) in _DELTAS.items() if kind == f"{item.get('type')}_{field}"]
    lists = [key for key in ("summary", "content") if isinstance(item.get(key), list)]
    empty: Json = item | {field: "" for _, field in own} | {key: [] for key in lists}
    begun = {"status": "in_progress"} if "status" in item else {}
    yield {"type": "response.output_item.added", "output_index": index, "item": empty | begun}
    for kind, field in own:
        yield from _text_events(kind, field, item, place)
    for key in lists:
        for number, part in enumerate(as_blocks(item[key])):
            yield from _part_events(key, part, place | {f"{key}_index": number})
    yield {"type": "response.output_item.done", "output_index": index, "item": item}


def _part_events(key: str, part: Json, place: Json) -> Iterator[Json]:
    kind = "reasoning_summary_text" if key == "summary" else as_string(part.get("type"))
    field = "refusal" if kind == "refusal" else "text"
    annotations = as_blocks(part.get("annotations"))
    empty: Json = part | {field: ""} | ({"annotations": []} if annotations else {})
    yield {"type": f"response.{_PART_EVENTS[key]}.added", **place, "part": empty}
    *deltas, done = _text_events(kind, field, part, place | ({"logprobs": []} if kind == "output_text" else {}))
    yield from deltas
    for number, note in enumerate(annotations):
        yield {"type": "response.output_text.annotation.added", **place, "annotation_index": number, "annotation": note}
    yield done | ({"logprobs": part["logprobs"]} if part.get("logprobs") else {})
    yield {"type": f"response.{_PART_EVENTS[key]}.done", **place, "part": part}


def _text_events(kind: str, field: str, holder: Json, place: Json) -> Iterator[Json]:
    text = as_string(holder.get(field))
    for piece in pieces(text):
        yield {"type": f"response.{kind}.delta", **place, "delta": piece}
    yield {"type": f"response.{kind}.done", **place, field: text} | (
        {"name": holder["name"]} if "name" in holder else {}
    )
