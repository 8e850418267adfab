"""One run's dealings with the daily ledger, and its estimates for attempts whose usage is unknown."""

from __future__ import annotations

import time
from collections.abc import Mapping
from functools import cached_property, partial

from msgspec.structs import replace

from harness.agent.config import AgentConfig
from harness.agent.spend import Estimate
from harness.cassette.identity import identity, require_identifying
from harness.core.errors import SetupError
from harness.core.home import Home
from harness.core.jsonio import fingerprint
from harness.core.threads import in_a_thread
from harness.core.values import Charge, Limits, Tokens
from harness.events import Event, ModelFailed, ModelFinished, ModelRequested
from harness.providers.prices import Prices
from harness.providers.tokens import BYTES_PER_TOKEN, estimate_history, estimate_tokens
from harness.runtime import ledger
from harness.runtime.scope import current_scope

UNSEEN_OUTPUT_TOKENS = 500  # a provider may write on for a while after the last that we received


def require_prices(agent: AgentConfig, limits: Limits, prices: Prices, home: Home) -> None:
    """Of every model that a dollar limit covers."""
    scope = current_scope()
    is_under_a_limit = (scope.shared and scope.shared.usd is not None) or (scope.budget and scope.budget.limits_dollars)
    if not is_under_a_limit and (limits.cost_usd, limits.daily_usd) == (None, None):
        for tool in agent.own_tools:
            if tool.agent:
                require_prices(tool.agent, tool.agent.limits, prices, home)
        return
    for member in agent.family():
        model = member.endpoint
        if not prices_for(member, prices).find(model.provider(), model.name, when=time.time()):
            raise SetupError(
                f"A dollar limit needs a price, and none is known for {model.name} at {model.provider()}. "
                "Give the agent price=Price(input=..., output=...) in dollars a million tokens, "
                f'or add ["{model.name}"] with input = and output = to {home.prices}.'
            )


def prices_for(agent: AgentConfig, prices: Prices) -> Prices:
    own = agent.price or agent.endpoint.price
    return Prices(prices.own | {agent.endpoint.name: own}) if own else prices


class Spending:
    def __init__(self, home: Home, prices: Prices, tags: Mapping[str, str]) -> None:
        self.tags, self._home, self._prices = tags, home, prices
        self._reserved: dict[str, tuple[ModelRequested, str, float]] = {}  # by attempt: its day, and the estimate

    @classmethod
    async def of_agent(
        cls, agent: AgentConfig, limits: Limits, home: Home, prices: Prices, tags: Mapping[str, str]
    ) -> Spending:
        for member in agent.family():
            prices = prices_for(member, prices)
        spending = cls(home, prices, {**current_scope().tags, **tags})
        for each in (limits, *(member.limits for member in agent.family()[1:])):
            if each.daily_per:
                require_identifying(each.daily_per, spending.tags.get(each.daily_per, ""))
            if each.daily_usd is not None:  # a long ledger is first read here, and not on the event loop
                await in_a_thread(partial(spending.spent_today, each.daily_per))
        return spending

    def note(self, event: Event) -> None:
        """Raises OSError if the ledger cannot be written."""
        if isinstance(event, ModelRequested) and not event.copied:
            day, estimate = ledger.today(), self.estimate(event, None).cost_usd
            self._reserved[event.id] = event, day, estimate
            self._add(day, estimate)
        elif isinstance(event, ModelFinished) and event.id in self._reserved:
            request, day, reserved = self._reserved.pop(event.id)
            spent = 0.0 if event.copied else (event.cost_usd or 0.0) + self.estimate(request, event).cost_usd
            self._add(day, spent - reserved)

    def spent_today(self, per: str | None) -> float:
        name = None if per is None else fingerprint(per)
        value = identity(self.tags[per], self._home) if per is not None and per in self.tags else ""
        return ledger.spent_today(self._home, name, value)

    def estimate(self, request: ModelRequested, result: ModelFinished | None) -> Estimate:
        """For an attempt that is in flight or was lost, broke off, or ended with no count."""
        known = result.tokens if result else Tokens()
        is_counted = result and not result.usage_incomplete and None not in (known.input, known.output)
        if is_counted or (isinstance(result, ModelFailed) and not result.failure.billed):
            return Estimate()
        sent = len(request.params.encoded) / BYTES_PER_TOKEN + estimate_history(request.history)
        received = estimate_tokens(result.message) if result else 0
        output = max(known.output or 0, round(received)) + UNSEEN_OUTPUT_TOKENS
        whole = Charge(round(sent) if known.input is None else known.input, known.cache_read, known.cache_write, output)
        models = (result.model if result else "", request.model)
        price = self._prices.find(request.provider, *models, when=request.time, charge=whole)
        costs = replace(whole, price=price).costs() or {}
        return Estimate(
            whole.total - known.total, max(0.0, sum(costs.values()) - ((result and result.cost_usd) or 0.0))
        )

    @cached_property
    def _pairs(self) -> str:
        return "".join(f" {fingerprint(name)}:{identity(value, self._home)}" for name, value in self.tags.items())

    def _add(self, day: str, cost_usd: float) -> None:
        if cost_usd:
            ledger.add(self._home, day, cost_usd, self._pairs)
