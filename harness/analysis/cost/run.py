"""All the cost analysis of one run. It takes time in proportion to the cassette's size."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from harness.analysis.cost.cache import CacheMiss, Policy, cache_misses, policy_savings, reuses
from harness.analysis.cost.items import CostItem, cost_items
from harness.analysis.cost.tree import trace_calls
from harness.analysis.timeline import overview
from harness.analysis.transcript import is_incomplete, is_stated
from harness.cassette.locate import captured_before
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.values import Tokens, sum_known

Part = TypeVar("Part", CostItem, CacheMiss)


@dataclass(slots=True)
class CachePolicyCost:
    """What a run would have cost with caching off, or on at one lifetime."""

    run_id: str
    policy: Policy
    cost_usd: float
    saving_usd: float


@dataclass(slots=True)
class CostAnalysis:
    items: list[CostItem]
    misses: list[CacheMiss]
    policies: list[CachePolicyCost]  # none for a run with no priced call


@dataclass(frozen=True, slots=True)
class CallCost:
    at: str
    agent: str
    model: str
    tokens: Tokens
    growth: int | None  # of the input, since the same agent's call before
    cost_usd: float | None
    usage_incomplete: bool  # its stream ended early, so it cost more than that
    stated: bool  # the cost is the provider's own figure
    run_id: str


@dataclass(frozen=True, slots=True)
class RunCost:
    run_id: str
    cost_usd: float | None
    unpriced_calls: int
    items: list[CostItem]  # the dearest first
    calls: list[CallCost]
    cache_misses: list[CacheMiss]


@dataclass(frozen=True, slots=True)
class TurnCost:
    run_id: str
    cost_usd: float | None
    unpriced_calls: int


@dataclass(frozen=True, slots=True)
class ConversationCost(RunCost):
    """An item's cost is what it came to over all later turns. `run_id` is the last turn's."""

    conversation_id: str
    turns: list[TurnCost]


@dataclass(frozen=True, slots=True)
class Subtotal(Generic[Part]):
    parts: list[Part]  # the dearest first
    cost_usd: float | None
    unpriced: int  # the parts that have no cost


def subtotals(parts: Iterable[Part], key: Callable[[Part], object] = lambda _: None) -> list[Subtotal[Part]]:
    """One for each key, with the dearest first."""
    groups: dict[object, list[Part]] = {}
    for part in sorted(parts, key=lambda part: -(part.cost_usd or 0)):
        groups.setdefault(key(part), []).append(part)
    totals = [
        Subtotal(group, sum_known(part.cost_usd for part in group), sum(part.cost_usd is None for part in group))
        for group in groups.values()
    ]
    return sorted(totals, key=lambda total: -(total.cost_usd or 0))


def run_cost(run: Recording, earlier: Recording | None) -> RunCost:
    """`earlier` is the run that this one continues, without which its first call is compared with nothing."""
    return RunCost(run.id, run.cost_usd, run.unpriced_calls, *_breakdown([run], earlier or captured_before(run)))


def conversation_cost(turns: Sequence[Recording]) -> ConversationCost:
    total, by_turn = overview(*turns), [TurnCost(turn.id, turn.cost_usd, turn.unpriced_calls) for turn in turns]
    parts = _breakdown(turns, None)
    return ConversationCost(
        total.run_id, total.cost_usd, total.unpriced_calls, *parts, turns[0].conversation_id, by_turn
    )


def analyse_cost(run: Recording, earlier: Recording | None = None) -> CostAnalysis:
    """What the index holds of a run."""
    calls = trace_calls([run], earlier)
    reused, policies = reuses(calls), []
    if cost := run.cost_usd:
        for policy, saving in policy_savings(reused).items():
            policies.append(CachePolicyCost(run.id, policy, round(cost - saving, 12), round(saving, 12) or 0.0))
    return CostAnalysis(cost_items(calls), list(cache_misses(reused)), policies)


def _breakdown(
    turns: Sequence[Recording], earlier: Recording | None
) -> tuple[list[CostItem], list[CallCost], list[CacheMiss]]:
    calls = trace_calls(turns, earlier)
    items = sorted(cost_items(calls), key=lambda item: (-(item.cost_usd or 0), -item.tokens * max(item.calls, 1)))
    return items, list(_call_costs(turns)), list(cache_misses(reuses(calls)))


def _call_costs(turns: Sequence[Recording]) -> Iterator[CallCost]:
    sizes: dict[str, int] = {}  # of each agent's latest input
    for turn in turns:
        sizes = {agent: size for agent, size in sizes.items() if not agent}
        for attempt in turn.model_attempts:
            at, tokens, growth = attempt.request.at, attempt.tokens, None
            if tokens.input is not None and attempt.request.purpose == "turn":
                agent = address.agent_of(at)
                growth = tokens.all_input - sizes[agent] if agent in sizes else None
                sizes[agent] = tokens.all_input
            if not attempt.request.copied:
                cost = attempt.cost_usd, is_incomplete(attempt), is_stated(attempt)
                yield CallCost(at, turn.agent_name(at), attempt.model, tokens, growth, *cost, turn.id)
