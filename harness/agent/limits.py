"""Limits on steps, tokens, dollars and time. They are checked before each step, so a run can pass one by a step."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace

from msgspec import structs

from harness.agent.spend import RunSpend
from harness.core.formatting import count, dollars
from harness.core.values import Limits
from harness.events import LimitHit, Sink, Warned

_DAILY_WARNING = 0.8  # of the cap
_UNPRICED = "A reply came with no usage or no known price, so the dollar limit cannot be kept."


@dataclass(frozen=True, slots=True)
class Deadline:
    when: float  # on the monotonic clock
    seconds: float
    scope: str

    def hit(self, at: str) -> LimitHit:
        return LimitHit("seconds", f"Reached the limit of {self.seconds:g} seconds.", self.scope, at=at)


@dataclass
class Budget:
    """One agent's limits, inside those of the agents above it."""

    limits: Limits
    spend: RunSpend
    at: str = ""
    outer: Budget | None = None  # of the agent above, or of the run whose tool started this one
    deadline: Deadline | None = field(init=False)

    def __post_init__(self) -> None:
        seconds = self.limits.seconds
        own = None if seconds is None else Deadline(time.monotonic() + seconds, seconds, self.at)
        above = self.outer.deadline if self.outer else None
        both = filter(None, (above if self.at or not above else replace(above, scope=""), own))
        self.deadline = min(both, key=lambda deadline: deadline.when, default=None)

    def within(self, at: str, limits: Limits) -> Budget:
        return Budget(limits, self.spend, at, self)

    @property
    def limits_dollars(self) -> bool:
        is_own = (self.limits.cost_usd, self.limits.daily_usd) != (None, None)
        return is_own or bool(self.outer and self.outer.limits_dollars)

    def count(self, at: str, step: int) -> LimitHit | None:
        """The limits that follow from this agent's own transcript, and so come out the same in a replay."""
        if self.limits.steps is not None and step > self.limits.steps:
            return LimitHit("steps", f"Reached the limit of {count(self.limits.steps, 'step')}.", self.at, True, at=at)
        return self._tokens(at, self.spend.by_agent[self.at].tokens, rechecked_in_replay=True)

    def observe(self, at: str, emit: Sink) -> LimitHit | None:
        """The limits that depend on prices, estimates, the clock, other processes or parallel agents."""
        if hit := self.outer.observe(at, emit) if self.outer else self._shared(at):
            if self.outer and not self.at:
                return structs.replace(hit, scope="", detail=f"{hit.detail} It covers the run that started this one.")
            return hit
        if self.deadline and time.monotonic() >= self.deadline.when:
            return self.deadline.hit(at)
        limits, own = self.limits, self.spend.by_agent[self.at]
        if hit := self._tokens(at, own.tokens + own.estimated_tokens, rechecked_in_replay=False):
            return hit
        if own.unpriced_replies and (limits.cost_usd, limits.daily_usd) != (None, None):
            return LimitHit("unpriced", _UNPRICED, self.at, at=at)
        if limits.cost_usd is not None and round(own.cost_usd, 12) >= limits.cost_usd:
            about = "about " if own.estimated_tokens else ""
            detail = f"Spent {about}{dollars(own.cost_usd)} of a limit of {dollars(limits.cost_usd)}."
            return LimitHit("cost_usd", detail, self.at, at=at)
        return None if limits.daily_usd is None else self._daily(at, limits.daily_usd, emit)

    def _tokens(self, at: str, used: int, *, rechecked_in_replay: bool) -> LimitHit | None:
        if (limit := self.limits.tokens) is None or used < limit:
            return None
        return LimitHit("tokens", f"Used {used:,} tokens of a limit of {limit:,}.", self.at, rechecked_in_replay, at=at)

    def _shared(self, at: str) -> LimitHit | None:
        if not ((shared := self.spend.shared) and shared.is_spent):
            return None
        detail = f"Spent {dollars(shared.spent_usd)} of a shared budget of {dollars(shared.usd)}."
        return LimitHit("budget", _UNPRICED if shared.unpriced_replies else detail, at=at)

    def _daily(self, at: str, cap: float, emit: Sink) -> LimitHit | None:
        if (accounts := self.spend.accounts) is None:
            return None
        per, tags, whose = self.limits.daily_per, {}, ""
        if per:
            tags = {per: accounts.tags[per]} if per in accounts.tags else {}
            whose = f" for {per} {tags[per]}" if tags else f", which all runs without the tag {per} share"
        spent = round(accounts.spent_today(per), 9)
        detail = f"Spent {dollars(spent)} today (UTC) of a daily cap of {dollars(cap)}{whose}."
        if spent >= cap:
            return LimitHit("daily_usd", detail, self.at, tags=tags, at=at)
        if spent >= _DAILY_WARNING * cap and not self.spend.has_warned:
            self.spend.has_warned = True
            emit(Warned("daily_usd", detail, tags, at=at))
        return None
