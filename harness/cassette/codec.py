"""Events to lines and back, storing nothing twice.

- A history is `{"parent": N, "new": [...]}`. Messages are numbered from 1 in the order they are stored, and 0 is the
  empty history.
- A shared object, such as a request's parameters, is stored whole the first time and as its number after that.
- Within a new message, `{"$same": ID}` stands for a prompt, a tool's output or a reply's field of the same name.
- Where a format keeps a prompt or an output deeper than that, it is null, and `same` has its path and ID.

So a line can be read only after the lines before it, and one codec serves one file.
"""

from __future__ import annotations

from functools import reduce
from operator import getitem
from typing import Any, get_args

import msgspec

from harness.core.history import EMPTY, History, Shared
from harness.core.jsonio import MAX_DEPTH, Json, canonical, check_depth, encode
from harness.core.values import Api
from harness.events import AgentConfigured, AgentStarted, Event, ModelReplied, Stored, ToolFinished, Unknown

FORMAT = 1
HEADER = encode({"type": "cassette", "format": FORMAT}) + b"\n"
MAX_LINE_BYTES = 128 * 2**20
MAX_LINE_DEPTH = 2 * MAX_DEPTH + 20  # a reply, the tool arguments inside it, and our own wrapping

_SAME = "$same"
_SHORT = 40  # a reference would be no shorter
_KNOWN_TYPES = frozenset(kind.__struct_config__.tag for kind in get_args(Stored))


class FromALaterRelease(ValueError):
    """The line is sound, but names something that this release does not know."""


class Codec:
    def __init__(self) -> None:
        self._messages: list[History] = [EMPTY]
        self._shared: list[Shared] = []
        self._sources: dict[str, Json] = {}
        # Writing looks the same things up by content. A reader never pays for that.
        self._message_numbers: dict[bytes, int] = {}
        self._numbered = 0
        self._shared_numbers: dict[bytes, int] = {}
        self._source_ids: dict[int | None, str] = {}
        self._encoder = msgspec.json.Encoder(enc_hook=self._pack)
        self._decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Stored, dec_hook=self._unpack)

    def encode(self, event: Event) -> bytes:
        line = self._encoder.encode(event.line if isinstance(event, Unknown) else event) + b"\n"
        if len(line) > MAX_LINE_BYTES:
            raise ValueError(f"a {event.type} event is larger than {MAX_LINE_BYTES >> 20} MiB")
        if source := _source(event):
            source_id, fields = source
            self._sources[source_id] = fields
            self._source_ids |= {_key(value): source_id for value in fields.values()}
        return line

    def decode(self, line: bytes) -> Event:
        """Raises ValueError for a damaged line, and is then as it was before."""
        messages, shared = len(self._messages), len(self._shared)
        try:
            return self._decode(line)
        except ValueError:
            del self._messages[messages:], self._shared[shared:]
            raise

    def _decode(self, line: bytes) -> Event:
        try:
            if line.count(b"[") + line.count(b"{") > MAX_LINE_DEPTH:
                check_depth(msgspec.json.decode(line), MAX_LINE_DEPTH)
            event = self._decoder.decode(line)
            if isinstance(event, AgentConfigured):
                _ = event.spec  # so that damage shows at its line
        except RecursionError:
            raise ValueError(f"JSON is nested deeper than {MAX_LINE_DEPTH} levels") from None
        except msgspec.ValidationError:
            raw = msgspec.json.decode(line)
            if not isinstance(raw, dict) or not isinstance(raw.get("type"), str) or raw["type"] in _KNOWN_TYPES:
                if isinstance(raw, dict) and isinstance(api := _api_in(raw), str) and api not in get_args(Api):
                    raise FromALaterRelease(f"it uses the API {api!r:.60}") from None
                raise
            return Unknown(raw, run_id=str(raw.get("run_id", "")))
        if source := _source(event):
            self._sources[source[0]] = source[1]
        return event

    def _pack(self, value: Any) -> Any:
        if isinstance(value, History):
            return self._pack_history(value)
        if isinstance(value, Shared):
            return self._pack_shared(value)
        raise TypeError(f"a {type(value).__name__} is not JSON")

    def _pack_shared(self, shared: Shared) -> Any:
        if not self._shared_numbers:
            self._shared_numbers = {known.encoded: number for number, known in enumerate(self._shared)}
        if shared.encoded in self._shared_numbers:
            return self._shared_numbers[shared.encoded]
        self._shared_numbers[shared.encoded] = len(self._shared)
        self._shared.append(shared)
        return shared.value

    def _pack_history(self, history: History) -> Json:
        for number in range(self._numbered, len(self._messages)):
            self._message_numbers[self._messages[number].digest] = number
        self._numbered = len(self._messages)
        stored = history
        while stored.parent is not None and stored.digest not in self._message_numbers:
            stored = stored.parent
        new = history.nodes(skip=stored.length)
        self._messages += new
        packed = [self._pack_message(node.message) for node in new]
        same: list[tuple[list[Any], str]] = []
        packed = [self._lift(each, [number], same) if _is_nested(each) else each for number, each in enumerate(packed)]
        return {"parent": self._message_numbers[stored.digest], "new": packed} | ({"same": same} if same else {})

    def _lift(self, value: Any, path: list[Any], same: list[tuple[list[Any], str]]) -> Any:
        if isinstance(value, dict):
            return {key: self._lift(item, [*path, key], same) for key, item in value.items()}
        if isinstance(value, list):
            return [self._lift(item, [*path, index], same) for index, item in enumerate(value)]
        if isinstance(value, str) and isinstance(reference := self._claim("content", value), dict):
            same.append((path, reference[_SAME]))
            return None
        return value

    def _pack_message(self, message: Json) -> Json:
        packed = {field: self._claim(field, value) for field, value in message.items()}
        if isinstance(blocks := packed.get("content"), list):
            packed["content"] = [
                {**block, "content": self._claim("content", block["content"])} if _has_content(block) else block
                for block in blocks
            ]
        return packed

    def _claim(self, field: str, value: Any) -> Any:
        if isinstance(value, dict) and _SAME in value:
            return {_SAME: None, "value": value}
        source_id = self._source_ids.get(key) if (key := _key(value)) else None
        return {_SAME: source_id} if source_id and self._sources[source_id].get(field) == value else value

    def _unpack(self, kind: type, stored: Any) -> Any:
        try:
            return self._unpack_history(stored) if kind is History else self._unpack_shared(stored)
        except (LookupError, AttributeError, TypeError):
            raise ValueError("it refers to something that no earlier line holds") from None

    def _unpack_shared(self, stored: Any) -> Shared:
        if not isinstance(stored, dict):
            return self._shared[int(stored)]
        self._shared.append(Shared(stored))
        return self._shared[-1]

    def _unpack_history(self, stored: Json) -> History:
        history = self._messages[stored["parent"]]
        for (*way, last), source_id in stored.get("same", ()):
            reduce(getitem, way, stored["new"])[last] = self._sources[source_id]["content"]
        for packed in stored["new"]:
            for block in packed["content"] if isinstance(packed.get("content"), list) else ():
                if _has_content(block):
                    block["content"] = self._resolve("content", block["content"])
            history = History(history, {field: self._resolve(field, value) for field, value in packed.items()})
            self._messages.append(history)
        return history

    def _resolve(self, field: str, value: Any) -> Any:
        if not (isinstance(value, dict) and _SAME in value):
            return value
        return value["value"] if value[_SAME] is None else self._sources[value[_SAME]][field]


def _api_in(line: Json) -> Any:
    setup = line.get("setup")
    return (setup if isinstance(setup, dict) else line).get("api")


def _source(event: Event) -> tuple[str, Json] | None:
    """The fields that a later message may refer to, and the id to do it by."""
    match event:
        case ToolFinished():
            return event.id, {"content": event.result.output}
        case ModelReplied():
            return event.id, event.message
        case AgentStarted():
            return f"prompt {event.run_id} {event.at}".rstrip(), {"content": event.prompt}
    return None


def _key(value: Any) -> int | None:
    """A hash to find a value by, if it is long enough to be worth a reference."""
    if isinstance(value, str):
        return hash(value) if len(value) > _SHORT else None
    return hash(canonical(value)) if value and isinstance(value, list) else None


def _is_nested(packed: Json) -> bool:
    """Whether a prompt or an output may lie deeper in a message than its content."""
    blocks = packed.get("content")
    return "content" not in packed or (isinstance(blocks, list) and len(blocks) == 1 and not _has_content(blocks[0]))


def _has_content(block: Any) -> bool:
    return isinstance(block, dict) and "content" in block
