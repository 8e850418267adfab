"""Lifetime cost: each piece is charged its share of every request that carried it.

A request is read from the cache up to one point, written to it up to a second, and plain input after that. So a call
is three rates, each laid on a start of its path, and one pass from the leaves adds them all up.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from harness.analysis.cost.calls import Kind, Node, TracedCall
from harness.core import address
from harness.core.values import Charge, sum_known

_INPUT_BUCKETS = ("cache_read", "cache_write", "input")


@dataclass(slots=True)
class CostItem:
    """One thing that a run paid for, with all that it cost over the run."""

    run_id: str
    kind: Kind
    name: str
    agent: str
    step: int | None  # where it arose; None if in an earlier run of the conversation
    at: str | None  # that step's dotted address
    call_id: str | None  # of a tool result
    tokens: int = 0
    calls: int = 0  # the requests that carried it
    cost_usd: float | None = None
    unpriced_calls: int = 0
    estimated: bool = False


@dataclass(slots=True)
class _PathCost:
    """What is charged at a node. `dollars` is for that node alone, and the rest for all before it too."""

    rate: float = 0.0
    calls: int = 0
    unpriced: int = 0
    stretched: bool = False  # a call's reported size was not the sum of its pieces
    dollars: float = 0.0


def cost_items(calls: list[TracedCall]) -> list[CostItem]:
    bill = _Bill(calls)
    for call in calls:
        if call.spent:
            bill.charge(call)
    return bill.items()


class _Bill:
    def __init__(self, calls: list[TracedCall]) -> None:
        self._first_run_id = next((call.request.run_id for call in calls if not call.earlier), "")
        self._path_costs: dict[Node, _PathCost] = defaultdict(_PathCost)
        self._items: dict[Hashable, CostItem] = {}
        self._jumps: dict[Node, Node] = {}  # skew-binary pointers, to find a place on a path in logarithmic time
        self._nodes = {node: self._item_of(node) for call in calls for node in call.new}
        for node in self._nodes:
            parent = node.parent or node
            near = self._jumps.get(parent, parent)
            far = self._jumps.get(near, near)
            self._jumps[node] = far if parent.depth - near.depth == near.depth - far.depth else parent

    def charge(self, call: TracedCall) -> None:
        charges = call.attempt.result.charges if call.attempt.result else []
        priced, is_cut = call.attempt.cost_usd is not None, call.attempt.is_unpriced
        size, sent = call.head.end + call.tail.end, call.sent
        for node in (call.head, call.tail):
            cost = self._path_costs[node]
            cost.calls += 1
            cost.unpriced += not priced
            cost.stretched |= abs(sent - size) > size / 100
        for charge in charges or [Charge()]:
            costs = (charge.costs() or _stated_costs(charge)) if call.attempt.cost_usd else {}
            dollars = sum([costs.get(bucket, 0) for bucket in _INPUT_BUCKETS])
            if charge is call.usage:
                dollars -= self._charge_input(call, charge, costs, sent)
                if call.tokens > sent:
                    first = next(iter(call.server_tools), None)
                    name, call_id = (first.name, first.id or None) if first else (None, None)
                    item = self._item("tool result", name or "unknown", call, call, call_id)
                    item.estimated = True
                    _add(item, call.tokens - round(sent), dollars, priced)
            elif charge.all_input:
                name = f"server iterations: {charge.model or call.attempt.model}"
                _add(self._item("fee", name, call, call), charge.all_input, dollars, priced)
            output = self._output_item(call, call)
            _add(output, charge.output or 0, costs.get("output", 0), priced)
            output.unpriced_calls = int(is_cut)  # the output of a stream that broke off was not all counted
            for name, fee in _fees(charge, costs):
                _add(self._item("fee", name, call, call), 0, fee, priced)

    def _charge_input(self, call: TracedCall, usage: Charge, costs: dict[str, float], sent: float) -> float:
        """Returns the dollars that it laid on the first `sent` tokens."""
        if not (stretch := sent and (call.head.end + call.tail.end) / sent):
            return 0.0
        start, total, rate_before = 0.0, 0.0, 0.0
        plain = (usage.input or 0) - usage.free_input
        for bucket, tokens in zip(_INPUT_BUCKETS, (usage.cache_read, usage.cache_write, plain), strict=True):
            if tokens and (end := min(start + tokens, sent)) > start:
                rate = costs.get(bucket, 0) / tokens
                self._lay(call, start * stretch, (rate_before - rate) / stretch)
                start, total, rate_before = end, total + rate * (end - start), rate
        self._lay(call, start * stretch, rate_before / stretch)
        return total

    def _lay(self, call: TracedCall, tokens: float, rate: float) -> None:
        """Charge `rate` for the first `tokens` of a request."""
        if tokens <= 0:
            return
        node = call.head
        if tokens > node.end:
            self._path_costs[node].rate += rate
            node, tokens = call.tail, tokens - node.end
        while node.parent and node.parent.end >= tokens:
            node = self._jumps[node] if self._jumps[node].end >= tokens else node.parent
        if node.parent:
            self._path_costs[node].dollars += (min(tokens, node.end) - node.parent.end) * rate
            self._path_costs[node.parent].rate += rate

    def items(self) -> list[CostItem]:
        for node, item in reversed(self._nodes.items()):
            cost, above = self._path_costs[node], self._path_costs[node.parent or node]
            above.rate += cost.rate
            above.calls += cost.calls
            above.unpriced += cost.unpriced
            above.stretched |= cost.stretched
            if cost.calls:
                item.tokens = max(item.tokens, round(node.tokens))
                item.calls += cost.calls
                item.unpriced_calls += cost.unpriced
                item.estimated |= cost.stretched or not node.measured
            if cost.calls > cost.unpriced:
                item.cost_usd = (item.cost_usd or 0) + cost.dollars + cost.rate * node.tokens
        paid = [item for item in self._items.values() if item.cost_usd is not None or item.unpriced_calls]
        return _merge_earlier_turns(paid)

    def _item_of(self, node: Node) -> CostItem:
        piece, origin, first = node.piece, node.origin, node.first
        assert first is not None
        if piece.kind == "output" and origin:
            return self._output_item(origin, first)
        arose = None if node.before_prompt else first
        if piece.kind == "tool result":
            return self._item(
                piece.kind, piece.name, origin or arose, first, piece.call_id, (origin, piece.call_id or piece.content)
            )
        name = piece.name if first.request.purpose == "turn" else "summary request"
        return self._item(piece.kind, name, arose, first, key=(origin, piece.content))

    def _output_item(self, origin: TracedCall, payer: TracedCall) -> CostItem:
        name = "reply" if origin.request.purpose == "turn" else "summary"
        return self._item("output", name if origin.attempt.reply else "failed attempt", origin, payer)

    def _item(
        self,
        kind: Kind,
        name: str,
        arose: TracedCall | None,
        payer: TracedCall,
        call_id: str | None = None,
        key: Hashable = None,
    ) -> CostItem:
        key = (kind, name, payer.agent, key or arose)
        if not (item := self._items.get(key)):
            at = arose.request.at if arose and not arose.earlier else None
            step = address.step_number(at) if at else None
            run_id = arose.request.run_id if arose and at else self._first_run_id
            item = self._items[key] = CostItem(run_id, kind, name, payer.agent, step, at, call_id)
        return item


def _stated_costs(charge: Charge) -> dict[str, float]:
    """A provider's own figure for a model with no known rates, shared out as if all tokens cost alike."""
    if not charge.stated_usd:
        return {}
    if not charge.total:
        return {"stated": charge.stated_usd}
    rate = charge.stated_usd / charge.total
    return {bucket: rate * (getattr(charge, bucket) or 0) for bucket in (*_INPUT_BUCKETS, "output")}


def _fees(charge: Charge, costs: dict[str, float]) -> Iterator[tuple[str, float]]:
    left, rates = costs.get("searches", 0), (charge.price and charge.price.tool_fees) or {}
    for name, uses in charge.tool_uses.items():
        yield name, (fee := min(left, uses * rates.get(name, 0) / 1e3))
        left -= fee
    if charge.searches:
        yield "web_search", left
    if "stated" in costs:
        yield "stated by the provider", costs["stated"]


def _add(item: CostItem, tokens: int, dollars: float, priced: bool) -> None:
    item.tokens += tokens
    item.unpriced_calls = int(not priced)
    item.cost_usd = (item.cost_usd or 0) + dollars if priced else None


def _merge_earlier_turns(items: list[CostItem]) -> list[CostItem]:
    """A long conversation would otherwise list all its turns again in every run."""
    merged: dict[Hashable, CostItem] = {}
    for item in items:
        is_old_turn = item.at is None and item.kind in ("prompt", "output")
        key = (item.kind, item.name, item.agent) if is_old_turn else id(item)
        if other := merged.get(key):
            cost, estimated = sum_known([other.cost_usd, item.cost_usd]), other.estimated or item.estimated
            item = replace(other, tokens=other.tokens + item.tokens, cost_usd=cost, estimated=estimated)
        merged[key] = item
    return list(merged.values())
