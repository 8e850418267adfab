"""All the cost analysis of one run. It takes time in proportion to the cassette's size."""

from __future__ import annotations

from dataclasses import dataclass

from harness.analysis.cost.cache import CacheMiss, Policy, cache_misses, policy_savings
from harness.analysis.cost.calls import trace_calls
from harness.analysis.cost.items import CostItem, cost_items
from harness.analysis.cost.reuse import reuses
from harness.analysis.cost.sizes import size_pieces
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.values import Tokens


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


@dataclass(frozen=True, slots=True)
class RunCost:
    run_id: str
    cost_usd: float | None
    unpriced_calls: int
    items: list[CostItem]  # the dearest first
    calls: list[CallCost]
    cache_misses: list[CacheMiss]


def run_cost(recording: Recording, earlier: Recording | None = None) -> RunCost:
    analysis = analyse_cost(recording, earlier)
    items = sorted(analysis.items, key=lambda item: (-(item.cost_usd or 0), -item.tokens * max(item.calls, 1)))
    calls, sizes = [], dict[str, int]()
    for attempt in recording.model_attempts:
        at, tokens, growth = attempt.request.at, attempt.tokens, None
        if tokens.input is not None and attempt.request.purpose == "turn":
            agent = address.agent_of(at)
            growth = tokens.all_input - sizes[agent] if agent in sizes else None
            sizes[agent] = tokens.all_input
        if not attempt.request.copied:
            calls.append(CallCost(at, recording.agent_name(at), attempt.model, tokens, growth, attempt.cost_usd))
    return RunCost(recording.id, recording.cost_usd, recording.unpriced_calls, items, calls, analysis.misses)


def analyse_cost(recording: Recording, earlier: Recording | None = None) -> CostAnalysis:
    """`earlier` is the run that this one continues, without which its first call is compared with nothing."""
    calls = trace_calls(recording, earlier)
    size_pieces(calls)
    reused, policies = reuses(calls), []
    if cost := recording.cost_usd:
        for policy, saving in policy_savings(reused).items():
            policies.append(CachePolicyCost(recording.id, policy, round(cost - saving, 12), round(saving, 12) or 0.0))
    return CostAnalysis(cost_items(calls), list(cache_misses(reused)), policies)
