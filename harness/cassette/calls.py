"""The model calls and tool calls of a run, each with the events that belong to it."""

from __future__ import annotations

from dataclasses import dataclass, field

from harness import events as ev
from harness.core.jsonio import Json
from harness.core.values import Tokens, ToolCall, sum_known

_CUT_SHORT = ("interrupted", "suspended")  # kinds of tool error that close an attempt, and are not the call's result


@dataclass(slots=True)
class ModelAttempt:
    request: ev.ModelRequested
    result: ev.ModelFinished | None = None  # None while it is in flight, or if the process died
    is_timed: bool = True

    @property
    def reply(self) -> ev.ModelReplied | None:
        return self.result if isinstance(self.result, ev.ModelReplied) else None

    @property
    def failed(self) -> ev.ModelFailed | None:
        return self.result if isinstance(self.result, ev.ModelFailed) else None

    @property
    def model(self) -> str:
        """The model that answered, else the one that was asked for."""
        return (self.result and self.result.model) or self.request.model

    @property
    def tokens(self) -> Tokens:
        return self.result.tokens if self.result else Tokens()

    @property
    def cost_usd(self) -> float | None:
        return self.result.cost_usd if self.result else None

    @property
    def copied(self) -> bool:
        """A fork took it over, or a proxy answered it from a cassette, so it was not paid for again."""
        return self.request.copied or bool(self.result and self.result.copied)

    @property
    def is_unpriced(self) -> bool:
        """All or part of its cost is unknown."""
        return self.result is None or self.result.cost_usd is None or self.result.usage_incomplete

    @property
    def duration_ms(self) -> float | None:
        return _milliseconds(self.request, self.result) if self.result and self.is_timed else None


@dataclass(slots=True)
class ToolAttempt:
    start: ev.ToolStarted
    finish: ev.ToolFinished | None = None
    is_timed: bool = True

    @property
    def duration_ms(self) -> float | None:
        return _milliseconds(self.start, self.finish) if self.finish and self.is_timed else None


@dataclass(slots=True)
class RecordedCall:
    """A tool call that started, or that waited for approval."""

    at: str
    call: ToolCall
    asked: ev.ApprovalAsked | None = None
    decided: ev.ApprovalDecided | None = None
    attempts: list[ToolAttempt] = field(default_factory=list)

    @property
    def final(self) -> ev.ToolFinished | None:
        """The result that the model gets. There is none while a retry is due, or if the run ended during the call."""
        finish = self.attempts[-1].finish if self.attempts else None
        return finish if finish and finish.retry_in is None and finish.result.error not in _CUT_SHORT else None

    @property
    def may_have_run(self) -> bool:
        """Its last attempt began, and did not fail in a way that asks for another."""
        finish = self.attempts[-1].finish if self.attempts else None
        return bool(self.attempts) and not (finish and finish.retry_in is not None)


@dataclass(frozen=True)
class PendingCall:
    """A call that waits for approval. `at` is its address, by which a decision names it."""

    at: str
    name: str
    input: Json


def known_cost(attempts: list[ModelAttempt]) -> float | None:
    """The cost of the priced calls, or None if it is all in unpriced ones."""
    costs = [attempt.cost_usd for attempt in attempts]
    known: float = sum_known(costs) or 0.0
    return None if None in costs and not known else known


def _milliseconds(start: ev.Event, end: ev.Event) -> float:
    return max(0.0, end.time - start.time) * 1e3  # the clock may have stepped back
