"""Cache misses with their cause and price, and what a run would cost under another caching policy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from harness.analysis.changes import changes
from harness.analysis.cost.calls import Node, TracedCall
from harness.core import address
from harness.core.formatting import duration
from harness.core.values import Charge, Price
from harness.providers.catalogue import LARGEST_MINIMUM, smallest_cacheable_prefix

Cause = Literal["changed", "expired", "too_short", "off", "unknown"]
Policy = Literal["off", "5m", "1h"]
_Input = tuple[int, int, int, int]  # tokens: fresh, read, written, and of those written for an hour

FIVE_MINUTES, ONE_HOUR = 300, 3600
LIFETIMES: dict[Policy, int] = {"off": 0, "5m": FIVE_MINUTES, "1h": ONE_HOUR}
_SLACK = 256  # tokens; automatic caches work in blocks, and leave the end of a request out


@dataclass(slots=True)
class Reuse:
    """What a call could have read from the prompt cache, beside what it did read."""

    call: TracedCall
    usage: Charge
    sent: int  # the request's tokens, without what a server's tools added
    read: int
    cached: int  # read or written
    minimum: int
    needs_markers: bool  # its provider caches only on request
    before: Reuse | None = None  # the call whose cache it could have used
    wait: float = 0.0  # seconds since that call
    changed: str | None = None  # the first field that differs from that call
    shared: int = 0  # the tokens at its start that the call before had sent alike

    @property
    def cacheable(self) -> bool:
        if self.cached:
            return True
        return self.sent >= self.minimum and not self.call.settings.auto_cache_seconds


def reuses(calls: list[TracedCall]) -> list[Reuse]:
    """One Reuse for each call that the run paid for, and that reported its usage."""
    found: dict[TracedCall | None, Reuse] = {}
    for call in calls:
        if usage := call.usage:
            model, read = call.attempt.model, usage.cache_read or 0
            needs_markers = call.request.api == "anthropic" or "claude" in model or bool(call.marker)
            cached = read + (usage.cache_write or 0)
            found[call] = Reuse(
                call, usage, round(call.sent), read, cached, smallest_cacheable_prefix(model), needs_markers
            )
            if before := found.get(call.previous or call.sibling):
                _compare(found[call], before)
    return [reuse for reuse in found.values() if reuse.call.spent]


def _compare(reuse: Reuse, before: Reuse) -> None:
    call = reuse.call
    changed = _changed_field(call, before.call)
    if changed and not call.previous:
        return  # two conversations that only have their head in common
    reuse.before, reuse.wait, reuse.changed = before, max(0.0, call.request.time - before.call.request.time), changed
    if not call.previous:
        known = next((node.parent for node in call.new if node.message >= 0), None) or call.tail
        reuse.shared = min(round(call.head.end + known.end), reuse.sent)
    elif not changed:
        reuse.shared = min(before.sent, reuse.sent)


def _changed_field(call: TracedCall, before: TracedCall) -> str | None:
    """The first difference, in the order that a prefix is built."""
    now, old = call.settings, before.settings
    if now is not old:
        if now.model != old.model:
            return "model"
        if call.head is not before.head:
            first = min(_parting(call.head, before.head), key=lambda node: node.piece.kind != "tool schema")
            return f"tools[{first.piece.name}]" if first.piece.kind == "tool schema" else "system"
        if changed := changes(old.in_cache_key, now.in_cache_key):
            return changed[0].field
    if call.previous and not call.extends:
        if call.compacted:
            return "compaction"
        first = _parting(call.tail, before.tail)[0]
        index = first.message + now.leading
        return "system" if first.piece.kind == "system" else f"messages[{index}]"
    return None


def _parting(one: Node, other: Node) -> list[Node]:
    """The first node of each path that the other lacks."""
    firsts: list[Node | None] = [None, None]
    while one is not other:
        if one.depth >= other.depth:
            firsts[0], one = one, one.parent or other
        else:
            firsts[1], other = other, other.parent or one
    return [node for node in firsts if node]


@dataclass(slots=True)
class CacheMiss:
    """Tokens that a call paid for in full, though an earlier call had sent them."""

    run_id: str
    agent: str
    step: int
    at: str
    span_id: str
    model: str
    cause: Cause
    field: str | None  # what changed
    detail: str
    tokens: int
    cost_usd: float | None  # beyond what reading them from the cache would have cost


class _Miss(NamedTuple):
    cause: Cause
    tokens: int
    detail: str


def cache_misses(reuses: list[Reuse]) -> Iterator[CacheMiss]:
    for reuse in reuses:
        before, price, request = reuse.before, reuse.usage.price, reuse.call.request
        has_cache = (price or reuse.usage).cache_read is not None  # it has a rate for one, or else reports one
        if not (before and has_cache):
            continue
        if miss := _marked_miss(reuse, before) if reuse.needs_markers else _automatic_miss(reuse, before):
            place = reuse.call.agent, address.step_number(request.at or "0"), request.at, request.span_id
            cost = _price_of_miss(miss, reuse, before, price) if price else None
            field = reuse.changed if miss.cause == "changed" else None
            model = reuse.call.attempt.model
            yield CacheMiss(request.run_id, *place, model, miss.cause, field, miss.detail, miss.tokens, cost)


def _marked_miss(now: Reuse, before: Reuse) -> _Miss | None:
    call, continues = now.call, now.call.previous is not None
    if call.marker and (continues or (before.call.settings.cache_seconds and not now.read)):
        lost = min(before.cached, now.sent if continues else now.shared) - now.read
        if lost > 0 and ((miss := _lost(now, before, lost)).cause != "unknown" or lost > _SLACK):
            return miss
    unread = now.shared - now.read
    if unread <= 0 or now.wait > (before.call.marker or FIVE_MINUTES):
        return None
    refused = continues and before.call.marker and not before.cached
    if refused and (before.call.settings.cache_seconds or now.shared < LARGEST_MINIMUM):
        return _Miss("too_short", unread, "Caching was asked for, but the marked prefix was too short to be stored.")
    if unread < now.minimum:
        return None
    if not (call.marker and before.call.marker):
        return _Miss("off", unread, "The request, or the one before it, has no cache marker.")
    if refused:
        return _Miss("unknown", unread, "Caching was asked for, but the provider stored nothing.")
    if continues:
        return _Miss("off", unread, "The last cache marker comes before the history that is sent again.")
    return None


def _automatic_miss(now: Reuse, before: Reuse) -> _Miss | None:
    lost = min(before.sent, now.sent) - now.read
    reports_reads = now.usage.cache_read is not None or now.call.request.api == "gemini"  # which leaves a zero out
    could_hit = now.call.previous and reports_reads and before.sent >= now.minimum
    return _lost(now, before, lost) if could_hit and lost > _SLACK else None


def _lost(now: Reuse, before: Reuse, tokens: int) -> _Miss:
    earlier = (
        "the run before" if before.call.request.run_id != now.call.request.run_id else f"step {before.call.request.at}"
    )
    if now.changed == "compaction":
        return _Miss("changed", tokens, "The history was compacted, so the cache ends at the first change.")
    if now.changed:
        return _Miss("changed", tokens, f"{now.changed} differs from {earlier}, so the cache ends there.")
    if now.wait > (lifetime := before.call.marker or FIVE_MINUTES):
        waited = duration(now.wait * 1e3)
        return _Miss("expired", tokens, f"It came {waited} after {earlier}, and the cache lasts {lifetime // 60} min.")
    return _Miss("unknown", tokens, "The prefix was unchanged and recent, but the provider did not serve it.")


def _price_of_miss(miss: _Miss, now: Reuse, before: Reuse, price: Price) -> float:
    written = min(miss.tokens, now.cached - now.read)
    paid = _input_cost(price, miss.tokens - written, 0, written, min(written, now.usage.cache_write_1h))
    saving = paid - _input_cost(price, 0, miss.tokens, 0, 0)
    if miss.cause in ("off", "too_short"):  # the call before would have had to write what was new in it
        new = min(miss.tokens, before.sent - before.shared)
        saving -= _input_cost(price, 0, 0, new, 0) - _input_cost(price, new, 0, 0, 0)
    return max(0.0, saving)


def policy_savings(reuses: list[Reuse]) -> dict[Policy, float]:
    """What the priced calls would save with no cache, or with a marker of one lifetime at the end of each request."""
    # Cost is linear in tokens, so the tokens of all calls at one price are added up first.
    recorded: dict[tuple[Hashable, Policy], list[_Input]] = defaultdict(list)
    imagined: dict[tuple[Hashable, Policy], list[_Input]] = defaultdict(list)
    prices: dict[Hashable, Price] = {}
    for reuse in reuses:
        usage, price, before = reuse.usage, reuse.usage.price, reuse.before
        if not (price and reuse.call.attempt.cost_usd):
            continue
        prices[rates := (price.input, price.cache_read, price.cache_write, price.cache_write_1h)] = price
        paid = usage.input or 0, reuse.read, reuse.cached - reuse.read, usage.cache_write_1h
        has_lifetimes, is_cacheable = reuse.needs_markers and price.cache_write is not None, reuse.cacheable
        reusable = max(reuse.shared if before and reuse.call.previous and before.cacheable else 0, reuse.read)
        tokens, marked = reuse.call.tokens, max(reuse.sent, reuse.cached)
        for policy, lifetime in LIFETIMES.items():
            other = tokens, 0, 0, 0
            if lifetime and is_cacheable:
                read = reusable if reuse.wait <= lifetime else 0
                other = tokens - marked, read, marked - read, marked - read if policy == "1h" else 0
            if other != paid and (has_lifetimes or not lifetime):
                recorded[rates, policy].append(paid)
                imagined[rates, policy].append(other)
    savings = dict.fromkeys(LIFETIMES, 0.0)
    for key, policy in recorded:
        was, would_be = (map(sum, zip(*each[key, policy], strict=True)) for each in (recorded, imagined))
        savings[policy] += _input_cost(prices[key], *was) - _input_cost(prices[key], *would_be)
    return savings


def _input_cost(price: Price, fresh: int, read: int, written: int, for_an_hour: int) -> float:
    return sum((Charge(fresh, read, written, 0, for_an_hour, price=price).costs() or {}).values())
