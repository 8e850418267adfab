"""Answer a live model's tool calls from a recording, by name and input."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence

from harness.cassette.mask.masker import Mask, Masker
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.formatting import shorten
from harness.core.jsonio import canonical, dumps
from harness.core.values import ToolCall, ToolResult


class RecordedResults:
    """A call that was made several times gets its results in turn, from step `start` on, and then the last again."""

    def __init__(self, recording: Recording, start: str, masker: Masker, volatile: Sequence[Mask] = ()) -> None:
        self._masker, self._volatile = masker, Masker(volatile)
        self._results: dict[bytes, deque[ToolResult]] = defaultdict(deque)
        earlier: dict[bytes, ToolResult] = {}
        for made in recording.calls.values():
            finish, key = made.final, self._key(made.call)
            if finish is None:
                continue
            if address.numbers(finish.at) < address.numbers(start):
                earlier[key] = finish.result
            else:
                self._results[key].append(finish.result)
        self._results |= {key: deque([result]) for key, result in earlier.items() if key not in self._results}

    def take(self, call: ToolCall) -> ToolResult | None:
        results = self._results.get(self._key(call))
        if not results:
            return None
        return results.popleft() if len(results) > 1 else results[0]

    def _key(self, call: ToolCall) -> bytes:
        return canonical(
            [call.name, self._volatile.value(self._masker.value(call.input, free_form=True), free_form=True)]
        )

    def lack(self, call: ToolCall, at: str) -> str:
        given = shorten(dumps(self._masker.value(call.input, free_form=True)), 200)  # masked before it is cut
        return f"The model called {call.name} with {given} at {at}, which the recording lacks."
