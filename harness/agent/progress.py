"""Notice an agent that is getting nowhere."""

from __future__ import annotations

from collections import Counter

from harness.agent.cutting import whole_words
from harness.core.jsonio import canonical
from harness.core.values import Limits, ToolCall, ToolResult
from harness.events import AnswerJudged, LimitHit
from harness.formats.base import as_text

MAX_REJECTIONS = 3  # in a row
REPEAT_MEMORY = 6  # steps; a call made again later than that is a fresh look, not a loop


class Progress:
    def __init__(self, limits: Limits, scope: str) -> None:
        self._limits, self._scope = limits, scope
        self._step = 0
        self._seen: dict[int, tuple[int, int]] = {}  # by call and result: how often, and at which step last
        self._repeated: dict[str, int] = {}  # in the last step, by tool; empty if it did anything new
        self._nudge_about: list[str] = []
        self._error_streaks: Counter[tuple[str, str, str]] = Counter()
        self._rejections: list[AnswerJudged] = []

    def note_calls(self, calls: list[ToolCall], results: dict[int, ToolResult]) -> None:
        self._step += 1
        pairs = [(call, results[position]) for position, call in enumerate(calls)]
        keys = {hash(canonical([c.name, c.input, c.raw_input, r.output])): c.name for c, r in pairs}
        for key in keys:
            times, last_step = self._seen.get(key, (0, 0))
            self._seen[key] = (times + 1 if self._step - last_step <= REPEAT_MEMORY else 1, self._step)
        counts = [(name, self._seen[key][0]) for key, name in keys.items()]
        self._repeated = dict(counts) if all(times > 1 for _, times in counts) else {}
        self._nudge_about = sorted({name for name, times in counts if times > 1 and times + 1 == self._limits.repeats})
        errors = {(call.name, result.error, as_text(result.output)): 1 for call, result in pairs if result.error}
        self._error_streaks = Counter({error: self._error_streaks[error] + 1 for error in errors})
        self._rejections = []

    def note_rejection(self, verdict: AnswerJudged) -> None:
        same_kind = [each for each in self._rejections if (each.cause == "format") == (verdict.cause == "format")]
        self._rejections = [*same_kind, verdict]
        self._repeated, self._error_streaks = {}, Counter()

    def nudge(self) -> str | None:
        if not self._nudge_about:
            return None
        return (
            f"You have already called {' and '.join(self._nudge_about)} with the same input and got the same result. "
            "Do not call it that way again: use the result, try something else, or give your answer."
        )

    def stuck(self, at: str) -> LimitHit | None:
        found = self._failing() or self._repeating() or self._rejected()
        return LimitHit(*found, self._scope, at=at) if found else None

    def _failing(self) -> tuple[str, str] | None:
        for (name, _, message), steps in self._error_streaks.items():
            if self._limits.tool_errors is not None and steps >= self._limits.tool_errors:
                return (
                    "tool_errors",
                    f"{name} failed the same way in {steps} steps in a row: {whole_words(message, 300)}",
                )
        return None

    def _repeating(self) -> tuple[str, str] | None:
        for name, times in self._repeated.items():
            if self._limits.repeats is not None and times >= self._limits.repeats:
                return "repeats", f"{name} was called {times} times with the same input and the same result."
        return None

    def _rejected(self) -> tuple[str, str] | None:
        if len(self._rejections) < MAX_REJECTIONS:
            return None
        times, last = len(self._rejections), self._rejections[-1]
        if last.cause == "format":
            return "format_errors", f"{times} replies in a row broke the text protocol."
        return "answer_rejected", f"{times} answers in a row were sent back, the last with: {last.feedback}"
