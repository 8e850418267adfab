"""What a run has spent, as its limits count it: with an estimate wherever the provider did not say."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from harness.core import address
from harness.core.values import Tokens
from harness.events import Event, InnerSpend, ModelFinished, ModelReplied, ModelRequested


class Estimate(NamedTuple):
    """What an attempt may have used, beyond what is known. Only limits count it, and no total does."""

    tokens: int = 0
    cost_usd: float = 0.0


class Accounts(Protocol):
    """What a live run's limits need to know of prices and of other runs."""

    tags: Mapping[str, str]

    def estimate(self, request: ModelRequested, result: ModelFinished | None) -> Estimate: ...

    def spent_today(self, per: str | None) -> float:
        """By all runs, or by those that share this run's value of the tag `per`."""


@dataclass
class AgentSpend:
    tokens: int = 0
    estimated_tokens: int = 0
    cost_usd: float = 0.0  # estimates included
    unpriced_replies: int = 0


@dataclass
class SharedBudget:
    """Dollars that several runs share. Each stops before its next step once they are spent."""

    usd: float | None
    spent_usd: float = 0.0
    unpriced_replies: int = 0

    @property
    def is_spent(self) -> bool:
        return self.usd is not None and (round(self.spent_usd, 12) >= self.usd or self.unpriced_replies > 0)


class RunSpend:
    """What each agent has spent, with its sub-agents. It listens to the run's events. A replay has no `accounts`."""

    def __init__(
        self,
        earlier: Iterable[Event] = (),
        accounts: Accounts | None = None,
        shared: SharedBudget | None = None,
        tell_outer_run: Callable[[InnerSpend], None] | None = None,
    ) -> None:
        self.by_agent: dict[str, AgentSpend] = defaultdict(AgentSpend)
        self.accounts, self.has_warned = accounts, False
        self.shared: SharedBudget | None = None  # what was spent before a resume is charged to neither of these
        self._tell_outer_run: Callable[[InnerSpend], None] | None = None
        self._in_flight: dict[str, ModelRequested] = {}
        for event in earlier:
            self.add(event)
        while self._in_flight:
            self._count_call(self._in_flight.popitem()[1], None)  # lost in a crash
        self.shared, self._tell_outer_run = shared, tell_outer_run

    def add(self, event: Event) -> None:
        if isinstance(event, ModelRequested) and not event.copied:
            self._in_flight[event.id] = event
        elif isinstance(event, ModelFinished) and (request := self._in_flight.pop(event.id, None)):
            self._count_call(request, event)
        elif isinstance(event, InnerSpend) and not event.copied:
            self._count(event)

    def _count_call(self, request: ModelRequested, result: ModelFinished | None) -> None:
        estimate = self.accounts.estimate(request, result) if self.accounts else Estimate()
        cost_usd = result.cost_usd if isinstance(result, ModelReplied) else (result and result.cost_usd) or 0.0
        self._count(
            InnerSpend(request.run_id, result.tokens if result else Tokens(), cost_usd, *estimate, at=request.at)
        )
        if self.shared:
            self.shared.spent_usd += (cost_usd or 0.0) + estimate.cost_usd
            self.shared.unpriced_replies += cost_usd is None

    def _count(self, call: InnerSpend) -> None:
        at = call.at
        while True:
            spend = self.by_agent[at := at and address.agent_of(at)]
            spend.tokens += call.tokens.total
            spend.estimated_tokens += call.estimated_tokens
            spend.cost_usd += (call.cost_usd or 0.0) + call.estimated_usd
            spend.unpriced_replies += call.cost_usd is None
            if not at:
                break
        if self._tell_outer_run:
            self._tell_outer_run(call)
