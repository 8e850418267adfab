"""Thinking that a model writes into its text, between tags such as <think> and </think>."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Literal

_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
}
# Some chat templates write the opening tag into the prompt, so the reply has only the closing one.
_ONLY_CLOSED = re.compile(r"^</think>|</think>$", re.MULTILINE)


def split_thinking(text: str) -> tuple[str, str]:
    """The thinking at the start of a text, and the rest. Thinking that is never closed leaves no rest."""
    thoughts, rest = [], text
    while opening := _opening(rest):
        thought, _, rest = rest.lstrip().removeprefix(opening).partition(_TAGS[opening])
        thoughts.append(thought.strip())
    if not thoughts and "</think>" in text and (closing := _ONLY_CLOSED.search(text)):
        before = text[: closing.start()]
        if "<think>" not in before and before.count("```") % 2 == 0:  # or else the text only quotes the tag
            thoughts, rest = [before.strip()], text[closing.end() :]
    return ("\n\n".join(thoughts), rest.lstrip()) if thoughts else ("", text)


def _opening(text: str) -> str | None:
    start = text.lstrip()
    return next((tag for tag in _TAGS if start.startswith(tag)), None)


class ThinkingSplitter:
    """Passes a stream's deltas on, with the text between opening and closing tags relabelled as thinking."""

    def __init__(self, on_delta: Callable[[Literal["text", "thinking"], str], None]) -> None:
        self._on_delta = on_delta
        self._held = ""  # what may turn out to be the start of a tag
        self._closing: str | None = None
        self._has_thought = self._is_answering = False

    def __call__(self, kind: Literal["text", "thinking"], text: str) -> None:
        if kind == "thinking" or self._is_answering:
            return self._on_delta(kind, text)
        self._held += text
        while self._take_thinking(self._closing) if self._closing else self._take_opening():
            pass
        return None

    def flush(self) -> None:
        held, self._held = self._held, ""
        if self._closing and held:
            self._on_delta("thinking", held)
        elif answer := held.lstrip() if self._has_thought else held:
            self._on_delta("text", answer)

    def _take_opening(self) -> bool:
        start = self._held.lstrip()
        if opening := _opening(start):
            self._held, self._closing, self._has_thought = start.removeprefix(opening), _TAGS[opening], True
        elif not any(tag.startswith(start) for tag in _TAGS):
            self._is_answering = True
            self.flush()
        return bool(opening)

    def _take_thinking(self, closing: str) -> bool:
        thought, closed, self._held = self._held.partition(closing)
        if closed:
            self._closing = None
        else:
            sure = max(0, len(thought) - len(closing) + 1)
            thought, self._held = thought[:sure], thought[sure:]
        if thought:
            self._on_delta("thinking", thought)
        return bool(closed)
