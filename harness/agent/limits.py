"""Limits on steps, tokens, dollars and time. They are checked before each step, so a run can pass one by a step."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from harness.agent.effects import Deadline
from harness.core import address
from harness.core.formatting import count, dollars
from harness.core.values import Limits
from harness.events import Event, LimitHit, ModelFinished, ModelReplied, Sink, Warned

_DAILY_WARNING = 0.8  # of the cap


@dataclass
class AgentSpend:
    tokens: int = 0
    cost_usd: float = 0.0
    unpriced_replies: int = 0


class Tally:
    """What each agent has spent, with its sub-agents. It listens to the run's events."""

    def __init__(self, earlier: Iterable[Event] = (), spent_today: Callable[[], float] = float) -> None:
        self.by_agent: dict[str, AgentSpend] = defaultdict(AgentSpend)
        self.spent_today = spent_today
        self.has_warned = False
        for event in earlier:
            self.add(event)

    def add(self, event: Event) -> None:
        if not isinstance(event, ModelFinished) or event.copied:
            return
        at, tokens = event.at, event.tokens.total
        while at:
            spend = self.by_agent[at := address.agent_of(at)]
            spend.tokens += tokens
            spend.cost_usd += event.cost_usd or 0.0
            spend.unpriced_replies += isinstance(event, ModelReplied) and event.cost_usd is None


@dataclass
class Budget:
    """One agent's limits, inside those of the agents above it."""

    limits: Limits
    tally: Tally
    at: str = ""
    outer: Budget | None = None
    deadline: Deadline | None = field(init=False)

    def __post_init__(self) -> None:
        seconds = self.limits.seconds
        own = None if seconds is None else Deadline(time.monotonic() + seconds, seconds, self.at)
        both = filter(None, (self.outer.deadline if self.outer else None, own))
        self.deadline = min(both, key=lambda deadline: deadline.when, default=None)

    def within(self, at: str, limits: Limits) -> Budget:
        return Budget(limits, self.tally, at, self)

    def count(self, at: str, step: int) -> LimitHit | None:
        """The limits that follow from this agent's own transcript, and so come out the same in a replay."""
        if self.limits.steps is not None and step > self.limits.steps:
            return LimitHit("steps", f"Reached the limit of {count(self.limits.steps, 'step')}.", self.at, True, at=at)
        return self._tokens(at, afresh=True)

    def observe(self, at: str, emit: Sink) -> LimitHit | None:
        """The limits that depend on prices, the clock, other processes or parallel agents."""
        if self.outer and (hit := self.outer.observe(at, emit) or self.outer._tokens(at, afresh=False)):
            return hit
        if self.deadline and time.monotonic() >= self.deadline.when:
            return self.deadline.hit(at)
        limits, spend = self.limits, self.tally.by_agent[self.at]
        if spend.unpriced_replies and (limits.cost_usd, limits.daily_usd) != (None, None):
            detail = "A reply came with no usage or no known price, so the dollar limit cannot be kept."
            return LimitHit("unpriced", detail, self.at, at=at)
        if limits.cost_usd is not None and round(spend.cost_usd, 12) >= limits.cost_usd:
            detail = f"Spent {dollars(spend.cost_usd)} of a limit of {dollars(limits.cost_usd)}."
            return LimitHit("cost_usd", detail, self.at, at=at)
        return None if limits.daily_usd is None else self._daily(at, limits.daily_usd, emit)

    def _tokens(self, at: str, *, afresh: bool) -> LimitHit | None:
        limit, used = self.limits.tokens, self.tally.by_agent[self.at].tokens
        if limit is None or used < limit:
            return None
        return LimitHit("tokens", f"Used {used:,} tokens of a limit of {limit:,}.", self.at, afresh, at=at)

    def _daily(self, at: str, cap: float, emit: Sink) -> LimitHit | None:
        spent = round(self.tally.spent_today(), 9)
        detail = f"Spent {dollars(spent)} today (UTC) of a daily cap of {dollars(cap)}."
        if spent >= cap:
            return LimitHit("daily_usd", detail, self.at, at=at)
        if spent >= _DAILY_WARNING * cap and not self.tally.has_warned:
            self.tally.has_warned = True
            emit(Warned("daily_usd", detail, at=at))
        return None
