"""All the cost analysis of one run. It takes time in proportion to the cassette's size."""

from __future__ import annotations

from dataclasses import dataclass

from harness.analysis.cost.cache import LIFETIMES, CacheMiss, Policy, cache_misses, cost_under
from harness.analysis.cost.calls import trace_calls
from harness.analysis.cost.items import CostItem, cost_items
from harness.analysis.cost.sizes import size_pieces
from harness.cassette.recording import Recording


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


def analyse_cost(recording: Recording, earlier: Recording | None = None) -> CostAnalysis:
    """`earlier` is the run that this one continues, without which its first call is compared with nothing."""
    calls = trace_calls(recording, earlier)
    size_pieces(calls)
    policies = []
    if cost := recording.cost_usd:
        changes = {policy: round(cost_under(policy, calls), 12) for policy in LIFETIMES}
        policies = [CachePolicyCost(recording.id, name, cost + change, 0 - change) for name, change in changes.items()]
    return CostAnalysis(cost_items(calls), cache_misses(calls), policies)
