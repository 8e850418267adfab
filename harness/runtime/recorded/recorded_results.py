"""Answer tool calls from a recording, by name, input and occurrence: for our loop, and for other programs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from harness.cassette.mask.masker import Mask, Masker
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.formatting import shorten
from harness.core.jsonio import canonical, dumps
from harness.core.values import ToolCall, ToolResult

R = TypeVar("R")


class ResultsByCall(Generic[R]):
    """Calls are compared through the masks, and without what is volatile. Equal ones get their results in turn."""

    def __init__(self, masker: Masker, volatile: Sequence[Mask] = ()) -> None:
        self._masker, self._volatile = masker, Masker(volatile)
        self._waiting: dict[bytes, list[R]] = defaultdict(list)
        self._last: dict[bytes, R] = {}

    def add(self, name: str, given: object, result: R, *, is_taken: bool = False) -> None:
        key = self._key(name, given)
        self._last[key] = result
        self._waiting[key] += [] if is_taken else [result]

    def take(self, name: str, given: object, prefer: Callable[[R], bool] = lambda result: True) -> R | None:
        """`prefer` tells apart equal calls that ran side by side."""
        if not (waiting := self._waiting.get(self._key(name, given))):
            return None
        return waiting.pop(next((position for position, result in enumerate(waiting) if prefer(result)), 0))

    def last(self, name: str, given: object) -> R | None:
        return self._last.get(self._key(name, given))

    def _key(self, name: str, given: object) -> bytes:
        return canonical([name, self._volatile.value(self._masker.value(given, free_form=True), free_form=True)])


class RecordedResults:
    """For a live model. A repeated call gets its results in turn, from step `start` on, and then the last again."""

    def __init__(self, recording: Recording, start: str, masker: Masker, volatile: Sequence[Mask] = ()) -> None:
        self._masker, self._results = masker, ResultsByCall[ToolResult](masker, volatile)
        for made in recording.calls.values():
            if finish := made.final:
                is_earlier = address.numbers(finish.at) < address.numbers(start)
                self._results.add(made.call.name, made.call.input, finish.result, is_taken=is_earlier)

    def take(self, call: ToolCall) -> ToolResult | None:
        return self._results.take(call.name, call.input) or self._results.last(call.name, call.input)

    def lack(self, call: ToolCall, at: str) -> str:
        given = shorten(dumps(self._masker.value(call.input, free_form=True)), 200)  # masked before it is cut
        return f"The model called {call.name} with {given} at {at}, which the recording lacks."
