"""Gemini's stream, in which each chunk is shaped like a response, to a whole response and back."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from harness.core.jsonio import Json, encode, loads
from harness.formats.base import OnDelta, StreamDecoder, as_blocks, as_object, as_string, pieces, without

_PATH_STEP = re.compile(r"\.([^.\[]+)|\['([^']*)'\]|\[(\d+)\]")


class GeminiDecoder(StreamDecoder):
    def __init__(self, on_delta: OnDelta | None = None) -> None:
        super().__init__(on_delta)
        self._candidates: dict[int, Json] = {}

    def feed(self, data: str) -> None:
        if data.strip() != "[DONE]":
            self.add(loads(data))

    def add(self, chunk: Json) -> None:
        if chunk.get("error"):
            self.error = {"error": chunk["error"]}
        counts = chunk.get("usageMetadata")
        is_stale = "usageMetadata" in self.body and "promptTokenCount" not in as_object(counts)
        self.body |= without(chunk, "candidates", "error", *(["usageMetadata"] if is_stale else []))
        self.complete |= bool(as_object(chunk.get("promptFeedback")).get("blockReason"))
        for update in as_blocks(chunk.get("candidates")):
            index = update.get("index") or 0
            candidate = self._candidates.setdefault(index, {})
            _merge(candidate, without(update, "content"))
            self.complete |= bool(update.get("finishReason"))
            for part in as_blocks(as_object(update.get("content")).get("parts")):
                _append(candidate.setdefault("content", {"role": "model", "parts": []})["parts"], part)
                if self._on_delta and index == 0 and (text := as_string(part.get("text"))):
                    self._on_delta("thinking" if part.get("thought") else "text", text)

    def finish(self) -> None:
        if self._candidates:
            self.body["candidates"] = [self._candidates[index] for index in sorted(self._candidates)]


def _merge(whole: Json, update: Json) -> None:
    """Ratings are replaced, while each chunk brings only the sources and citations that are new."""
    for key, value in update.items():
        old = whole.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            _merge(old, value)
        elif isinstance(old, list) and isinstance(value, list) and key != "safetyRatings" and value[: len(old)] != old:
            old += value
        else:
            whole[key] = value


def _append(parts: list[Json], part: Json) -> None:
    last = parts[-1] if parts else {}
    unfinished, call = as_object(last.get("functionCall")), as_object(part.get("functionCall"))
    if _is_plain_text(part) and _is_plain_text(last) and part.get("thought") == last.get("thought"):
        last["text"] += part["text"]
    elif "functionCall" in part and unfinished.pop("willContinue", False):
        _add_arguments(unfinished, call)
    elif part != {"text": ""}:
        parts.append(part)
        _add_arguments(call, call)


def _is_plain_text(part: Json) -> bool:
    """A signature must stay on the very part that it came with."""
    return isinstance(part.get("text"), str) and part.keys() <= {"text", "thought"}


def _add_arguments(call: Json, update: Json) -> None:
    """Vertex can stream a call's arguments as values, and pieces of strings, at JSON paths."""
    if update.get("willContinue"):
        call["willContinue"] = True
    for piece in as_blocks(update.pop("partialArgs", None)):
        steps = [int(n) if n else name or quoted for name, quoted, n in _PATH_STEP.findall(piece["jsonPath"])]
        call["args"] = _put(call.get("args"), steps, piece)


def _put(holder: Any, steps: list[Any], piece: Json) -> Any:
    if not steps:
        text = as_string(holder) + piece["stringValue"] if "stringValue" in piece else holder
        return piece.get("numberValue", piece.get("boolValue", text))
    step, *rest = steps
    if isinstance(step, str):
        return as_object(holder) | {step: _put(as_object(holder).get(step), rest, piece)}
    items = holder if isinstance(holder, list) else []
    return [*items[:step], _put(items[step] if step < len(items) else None, rest, piece), *items[step + 1 :]]


def stream_frames(body: Json, complete: bool, error: Json | None) -> Iterator[bytes]:
    chunks = [*(_chunks(body, complete) if body else ()), *([{"error": error["error"]}] if error else ())]
    return (b"data: %b\r\n\r\n" % encode(chunk) for chunk in chunks)


def _chunks(body: Json, complete: bool) -> Iterator[Json]:
    """The last chunk has the last piece of content, since programs read the text of each."""
    head = without(body, "candidates", "usageMetadata", "promptFeedback")
    candidates = as_blocks(body.get("candidates"))
    endings = []
    for candidate in candidates:
        parts = [
            piece for part in as_blocks(as_object(candidate.get("content")).get("parts")) for piece in _pieces(part)
        ]
        number = {"index": candidate["index"]} if "index" in candidate else {}
        yield from (head | {"candidates": [number | _content(part)]} for part in parts[:-1])
        ending = candidate | (_content(parts[-1]) if parts else {})
        endings.append(ending if complete else without(ending, "finishReason"))
    yield body | ({"candidates": endings} if candidates else {})


def _content(part: Json) -> Json:
    return {"content": {"role": "model", "parts": [part]}}


def _pieces(part: Json) -> list[Json]:
    return [part | {"text": piece} for piece in pieces(part["text"])] if _is_plain_text(part) else [part]
