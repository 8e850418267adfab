"""One run's events, arranged for reading."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from harness.core import address
from harness.core.values import AgentSpec, Limits, Status, Tokens, sum_known
from harness.events import (
    AgentConfigured,
    AgentStarted,
    Event,
    ModelFailed,
    ModelFinished,
    ModelReplied,
    ModelRequested,
    RunEnded,
    RunResumed,
    RunStarted,
    ToolFinished,
    ToolStarted,
)

E = TypeVar("E", bound=Event)


@dataclass(slots=True)
class ModelAttempt:
    request: ModelRequested
    result: ModelFinished | None = None  # None while it is in flight, or if the process died

    @property
    def reply(self) -> ModelReplied | None:
        return self.result if isinstance(self.result, ModelReplied) else None

    @property
    def failed(self) -> ModelFailed | None:
        return self.result if isinstance(self.result, ModelFailed) else None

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
    def is_unpriced(self) -> bool:
        """All or part of its cost is unknown."""
        return self.result is None or self.result.cost_usd is None or self.result.usage_incomplete

    @property
    def duration_ms(self) -> float | None:
        return (self.result.time - self.request.time) * 1e3 if self.result else None


@dataclass(slots=True)
class ToolAttempt:
    start: ToolStarted
    finish: ToolFinished | None = None

    @property
    def duration_ms(self) -> float | None:
        return (self.finish.time - self.start.time) * 1e3 if self.finish else None


@dataclass
class Recording:
    """A snapshot: make a new one when there are more events."""

    started: RunStarted
    events: list[Event] = field(repr=False)  # `started` is the first
    path: Path | None = None
    being_written: bool = False

    @property
    def id(self) -> str:
        return self.started.run_id

    def all(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    @cached_property
    def ended(self) -> RunEnded | None:
        """The end that stands: one that was resumed no longer does."""
        last = next((e for e in reversed(self.events) if isinstance(e, RunEnded | RunResumed)), None)
        return last if isinstance(last, RunEnded) else None

    @property
    def status(self) -> Status:
        return self.ended.status if self.ended else "running" if self.being_written else "interrupted"

    @property
    def went_badly(self) -> bool:
        return self.status in ("failed", "interrupted")

    @property
    def reason(self) -> str:
        return self.ended.reason if self.ended else "running" if self.being_written else "killed"

    @property
    def detail(self) -> str:
        if self.ended:
            return self.ended.detail
        return "" if self.being_written else "The process died before the run ended."

    @property
    def output(self) -> Any:
        return self.ended.output if self.ended else None

    @property
    def duration_ms(self) -> float:
        return (max(event.time for event in self.events) - self.started.time) * 1e3

    @cached_property
    def agents(self) -> dict[str, AgentStarted]:
        """By address, where "" is the run's own."""
        return {event.at: event for event in self.all(AgentStarted)}

    @cached_property
    def specs(self) -> dict[str, AgentSpec]:
        return {event.at: event.spec for event in self.all(AgentConfigured)}

    @property
    def resumed_limits(self) -> Limits | None:
        """Those that it was last resumed with."""
        return next((event.limits for event in reversed(self.events) if isinstance(event, RunResumed)), None)

    @property
    def tool_names(self) -> set[str]:
        """Of all that were offered, to any of its agents."""
        return {tool.name for spec in self.specs.values() for tool in spec.tools}

    def agent_name(self, at: str) -> str:
        """The name of the agent that took this step or made this tool call."""
        return self.agents.get(address.agent_of(at), self.started).agent

    @cached_property
    def model_attempts(self) -> list[ModelAttempt]:
        results = {event.id: event for event in self.all(ModelFinished)}
        return [ModelAttempt(request, results.get(request.id)) for request in self.all(ModelRequested)]

    @cached_property
    def tool_attempts(self) -> list[ToolAttempt]:
        finishes = {event.id: event for event in self.all(ToolFinished)}
        return [ToolAttempt(start, finishes.get(start.id)) for start in self.all(ToolStarted)]

    @property
    def steps(self) -> int:
        """Of the run's own agent."""
        return len({a.request.at for a in self.model_attempts if "." not in a.request.at})

    @cached_property
    def spent(self) -> list[ModelAttempt]:
        """The attempts that this run sent itself, without those that a fork copied."""
        return [attempt for attempt in self.model_attempts if not attempt.request.copied]

    @property
    def tokens(self) -> Tokens:
        return Tokens.sum(attempt.tokens for attempt in self.spent)

    @property
    def unpriced_calls(self) -> int:
        return sum(attempt.is_unpriced for attempt in self.spent)

    @property
    def cost_usd(self) -> float | None:
        cost = known_cost(self.spent)
        return cost and round(cost, 12)


def known_cost(attempts: list[ModelAttempt]) -> float | None:
    """The cost of the priced calls, or None if it is all in unpriced ones."""
    costs = [attempt.cost_usd for attempt in attempts]
    known: float = sum_known(costs) or 0.0
    return None if None in costs and not known else known
