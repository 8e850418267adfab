"""OpenAI's stream of chunks, to a whole completion and back."""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from harness.core.jsonio import Json, dumps, encode, loads
from harness.formats.base import (
    OnDelta,
    StreamDecoder,
    as_blocks,
    as_count,
    as_object,
    as_string,
    parse_call,
    pieces,
    unwrapped,
    without,
)

_LABELS = frozenset({"role", "id", "type", "name", "format", "channel"})  # repeated by some servers, never continued
_REASONING = ("reasoning_content", "reasoning")


class OpenAIDecoder(StreamDecoder):
    def __init__(self, on_delta: OnDelta | None = None) -> None:
        super().__init__(on_delta)
        self._choices: dict[int, Json] = {}
        self._calls: dict[int, _StreamedCalls] = defaultdict(_StreamedCalls)

    def feed(self, data: str) -> None:
        if data.strip() == "[DONE]":
            self.complete, self.is_over = bool(self._choices), True
            return
        chunk = loads(data)
        if chunk.get("error"):
            self.error = {"error": chunk["error"]}
        if self.body.get("usage") and not any(map(as_count, as_object(chunk.get("usage")).values())):
            chunk.pop("usage", None)  # some servers end with counts of zero
        for key, value in chunk.items():
            if key not in ("choices", "error", "obfuscation") and (value or key not in self.body):
                self.body[key] = value
        for update in as_blocks(chunk.get("choices")):
            self._update(update)

    def _update(self, update: Json) -> None:
        index = update.get("index") or 0
        choice = self._choices.setdefault(index, {"index": index, "message": {"role": "assistant"}})
        is_untouched = len(choice["message"]) == 1 and index not in self._calls
        delta = as_object(update.get("delta") or (is_untouched and update.get("message")))  # some send it whole
        for call in as_blocks(delta.get("tool_calls")):
            self._calls[index].add(call)
        _merge(choice["message"], without(delta, "tool_calls") if delta.get("tool_calls") else delta)
        _merge(choice, {"logprobs": update["logprobs"]} if "logprobs" in update else {})
        choice |= {key: value for key, value in update.items() if value and key not in ("delta", "logprobs", "message")}
        if update.get("finish_reason"):
            self.complete = True  # not every server sends [DONE]
        if self._on_delta and index == 0:
            if isinstance(thought := next((delta[key] for key in _REASONING if delta.get(key)), None), str):
                self._on_delta("thinking", thought)
            if delta.get("content") and isinstance(delta["content"], str):
                self._on_delta("text", delta["content"])
            elif spoken := as_string(as_object(delta.get("audio")).get("transcript")):
                self._on_delta("text", spoken)

    def finish(self) -> None:
        for choice in self._choices.values():
            choice.setdefault("finish_reason", None)
            audio = as_object(choice["message"].get("audio"))
            if "=" in (data := as_string(audio.get("data"))).rstrip("="):  # each chunk was padded base64 of its own
                audio["data"] = b64encode(b"".join(map(b64decode, re.findall("[^=]+=*", data)))).decode()
        for index, calls in self._calls.items():
            self._choices[index]["message"]["tool_calls"] = calls.whole()
        if self._choices:
            self.body |= {"object": "chat.completion", "choices": [self._choices[i] for i in sorted(self._choices)]}


def _merge(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        old = whole.get(key)
        if value is None or (key in _LABELS and old):
            whole.setdefault(key, None)
        elif isinstance(old, str) and isinstance(value, str):
            whole[key] = old + value
        elif isinstance(old, dict) and isinstance(value, dict):
            _merge(old, value)
        elif isinstance(value, list) or isinstance(old, list):  # Mistral mixes lists of blocks with plain text
            whole[key] = old if isinstance(old, list) else as_blocks(old)
            for item in value if isinstance(value, list) else as_blocks(value):
                _merge_item(whole[key], item)
        else:
            whole[key] = value


def _merge_item(items: list[Any], item: Any) -> None:
    for earlier in reversed(items if isinstance(item, dict) else []):
        if isinstance(earlier, dict) and _continues(earlier, item, is_last=earlier is items[-1]):
            return _merge(earlier, item)
    return items.append(item)


def _continues(earlier: Json, item: Json, *, is_last: bool) -> bool:
    if any(item.get(label) and earlier.get(label) and item[label] != earlier[label] for label in ("id", "type")):
        return False
    if "index" in item:
        return bool(earlier.get("index") == item["index"])
    return is_last and item.get("type") in ("text", "thinking")


class _StreamedCalls:
    """Puts tool calls together. Compatible servers repeat, renumber and leave out the ids and indexes."""

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []

    def add(self, chunk: Json) -> None:
        function = as_object(chunk.get("function"))
        name, arguments = as_string(function.get("name")), function.get("arguments")
        if not (draft := self._continued(chunk.get("index"), chunk.get("id"), name, bool(arguments))):
            self._drafts.append(draft := _Draft(chunk.get("index")))
        elif chunk.get("id") and draft.fields.get("id") not in (None, "", chunk["id"]):
            draft.changes_id = True
        for key, value in without(chunk, "index", "function").items():
            if key == "custom" and key in draft.fields:  # a tool that takes free text
                draft.fields[key]["input"] = draft.fields[key].get("input", "") + as_string(value.get("input"))
            elif not draft.fields.get(key):
                draft.fields[key] = value
        if name != draft.name and not draft.fragments:
            draft.name += name
        draft.name = draft.name or name
        if arguments:
            draft.fragments.append(arguments if isinstance(arguments, str) else dumps(arguments))

    def whole(self) -> list[Json]:
        return [
            draft.fields | ({} if "custom" in draft.fields else {"function": {"name": draft.name, "arguments": each}})
            for draft in self._drafts
            for each in draft.arguments()
        ]

    def _continued(self, index: object, call_id: object, name: str, has_arguments: bool) -> _Draft | None:
        """The call that a chunk goes on with, or None if it starts one."""
        by_id = [draft for draft in self._drafts if call_id and draft.fields.get("id") == call_id]
        by_index = [draft for draft in self._drafts if index is not None and draft.index == index]
        both = [draft for draft in by_id if draft.index == index]
        if not name:  # an id and an index that are both new start a call whose name comes later
            is_new = call_id and index is not None
            return next(reversed(both or by_id or by_index or ([] if is_new else self._drafts)), None)
        if not (found := both or by_index or ([] if call_id or index is not None else self._drafts)):
            return None
        draft = found[-1]
        if not draft.name or (both and (name == draft.name or not draft.fragments)):
            return draft
        if not draft.fragments:  # the name comes in pieces or again, unless this is another call without arguments
            return None if index is None or (call_id and not (name == draft.name and has_arguments)) else draft
        is_padding = draft.changes_id and not has_arguments
        return draft if name == draft.name and (is_padding or not draft.is_whole()) else None


@dataclass(slots=True)
class _Draft:
    index: object
    fields: Json = field(default_factory=dict)
    name: str = ""
    fragments: list[str] = field(default_factory=list)
    changes_id: bool = False  # its chunks do not keep to one id

    def is_whole(self) -> bool:
        return _object_in(self.arguments()[-1]) is not None

    def arguments(self) -> list[str]:
        """Those of each call that came under this id and index, which is nearly always one.

        Some servers send all the arguments so far in each chunk, the whole again at the end, or {} before or after.
        """
        joined = "".join(self.fragments)
        if _object_in(joined) is not None:
            return [joined]
        calls: list[tuple[str, Json]] = []
        text = ""
        for fragment in self.fragments:
            text = fragment if fragment.startswith(text) else text + fragment
            if (found := _object_in(text)) is not None:
                if calls and calls[-1][1].items() <= found.items():
                    calls[-1] = text, found
                elif found or not calls:
                    calls.append((text, found))
                text = ""
        return [each for each, _ in calls] if calls and not text.strip() else [joined]


def _object_in(text: str) -> Json | None:
    return parse_call("", "", unwrapped(text)).input if text.rstrip().endswith(("}", '}"', "```")) else None


def stream_frames(body: Json, *, complete: bool = True, error: Json | None = None) -> Iterator[bytes]:
    head = without(body, "choices", "usage")
    head["object"] = "chat.completion.chunk"
    for choice in as_blocks(body.get("choices")):
        for update in _updates(choice, complete):
            yield b"data: %b\n\n" % encode(head | {"choices": [{"index": choice.get("index", 0)} | update]})
    if body.get("usage"):
        yield b"data: %b\n\n" % encode(head | {"choices": [], "usage": body["usage"]})
    if error:
        yield b"data: %b\n\n" % encode(error)
    elif complete:
        yield b"data: [DONE]\n\n"


def _updates(choice: Json, complete: bool) -> Iterator[Json]:
    message = as_object(choice.get("message"))
    texts = [key for key in (*_REASONING, "content") if isinstance(message.get(key), str)]
    by_token = _by_token(message.get("content"), as_object(choice.get("logprobs")))
    deltas = [without(message, "tool_calls") | dict.fromkeys(texts, "")]
    deltas += [{key: piece} for key in texts if key != "content" or not by_token for piece in pieces(message[key])]
    calls = [{"tool_calls": [call | {"index": i}]} for i, call in enumerate(as_blocks(message.get("tool_calls")))]
    for update in (*({"delta": delta} for delta in deltas), *by_token, *({"delta": delta} for delta in calls)):
        yield update | {"finish_reason": None}
    if complete:
        sent = ("message", "logprobs") if by_token else ("message",)
        yield without(choice, *sent) | {"delta": {}}


def _by_token(text: Any, logprobs: Json) -> list[Json]:
    """Programs expect log probabilities beside their text. Where the tokens do not spell it, it is one chunk."""
    entries = as_blocks(logprobs.get("content"))
    if not (entries and text and isinstance(text, str)):
        return []
    tokens = [str(entry.get("token")) for entry in entries]
    chunks = zip(tokens, ([entry] for entry in entries), strict=True) if "".join(tokens) == text else [(text, entries)]
    return [{"delta": {"content": piece}, "logprobs": logprobs | {"content": own}} for piece, own in chunks]
