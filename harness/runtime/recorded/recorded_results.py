"""Answer a live model's tool calls from a recording, by name and input."""

from __future__ import annotations

from collections import defaultdict, deque

from harness.agent.effects import UNFINISHED
from harness.cassette.mask import Masker
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.formatting import shorten
from harness.core.jsonio import canonical, dumps
from harness.core.values import ToolCall, ToolResult


class RecordedResults:
    """A call that was made several times gets its results in turn, from step `start` on, and then the last again."""

    def __init__(self, recording: Recording, start: str, masker: Masker) -> None:
        self._masker = masker
        self._results: dict[bytes, deque[ToolResult]] = defaultdict(deque)
        earlier: dict[bytes, ToolResult] = {}
        for attempt in sorted(recording.tool_attempts, key=lambda each: address.numbers(each.start.at)):
            finish, key = attempt.finish, canonical([attempt.start.call.name, attempt.start.call.input])
            if finish is None or finish.retry_in is not None or finish.result.error in UNFINISHED:
                continue
            if address.numbers(finish.at) < address.numbers(start):
                earlier[key] = finish.result
            else:
                self._results[key].append(finish.result)
        self._results |= {key: deque([result]) for key, result in earlier.items() if key not in self._results}

    def take(self, call: ToolCall) -> ToolResult | None:
        results = self._results.get(canonical([call.name, self._masker.value(call.input, free_form=True)]))
        if not results:
            return None
        return results.popleft() if len(results) > 1 else results[0]

    def lack(self, call: ToolCall, at: str) -> str:
        return (
            f"The model called {call.name} with {shorten(dumps(call.input), 200)} at {at}, which the recording lacks."
        )
