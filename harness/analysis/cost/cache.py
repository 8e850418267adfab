"""Cache misses with their cause and price, and what a run would cost under another caching policy."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from msgspec import structs

from harness import address
from harness.analysis.cost.calls import Call, Node
from harness.analysis.cost.pieces import FIVE_MINUTES, ONE_HOUR
from harness.formatting import duration
from harness.values import Charge

Cause = Literal["changed", "expired", "too_short", "off", "unknown"]
Policy = Literal["off", "5m", "1h"]

LIFETIMES: dict[Policy, int] = {"off": 0, "5m": FIVE_MINUTES, "1h": ONE_HOUR}
_MINIMUMS = ((r"opus-4[-.][56]|haiku-4[-.]5|4\.[56]-opus|4\.5-haiku", 4096), ("haiku", 2048), ("", 1024))
_SLACK = 256  # tokens; automatic caches work in blocks, and leave the end of a request out
_SETTINGS = ("tool_choice", "thinking", "output_config", "response_format", "speed")  # these are part of the prefix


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


def cache_misses(calls: list[Call]) -> list[CacheMiss]:
    return [miss for call in calls if call.spent and (miss := _miss(call))]


def cost_under(policy: Policy, calls: list[Call]) -> float:
    """The dollars that the priced calls would cost more, or less, with a marker at the end of every request."""
    return sum(
        _change(policy, call, call.usage) for call in calls if call.spent and call.usage and call.attempt.cost_usd
    )


def _miss(call: Call) -> CacheMiss | None:
    before, usage = call.previous or call.sibling, call.usage
    if not (before and before.usage and usage) or (usage.price and usage.price.cache_read is None):
        return None
    found = _marked_miss(call, before) if _needs_markers(call) else _automatic_miss(call, before)
    if not found:
        return None
    cause, field, detail, tokens = found
    request, cost = call.request, _price_of_miss(call, before, cause, tokens)
    place = call.agent, address.step_number(request.at or "0"), request.at, request.span_id
    return CacheMiss(request.run_id, *place, call.attempt.model, cause, field, detail, tokens, cost)


_Found = tuple[Cause, str | None, str, int]


def _marked_miss(call: Call, before: Call) -> _Found | None:
    shared, cached, read = _shared(call), _cached(before), _read(call)
    if cached and call.marker and (call.previous or (before.head_marker and not read)):
        lost = min(cached, _sent(call) if call.previous else shared) - read
        found = _lost(call, before, lost)
        if lost > (_SLACK if found[0] == "unknown" else 0):
            return found
    if _wait(call) > (before.marker or FIVE_MINUTES) or shared <= read:
        return None
    if call.previous and before.marker and not cached and (before.head_marker or shared < _MINIMUMS[0][1]):
        return "too_short", None, "Caching was asked for, but the marked prefix was too short to be stored.", shared
    if shared - read < _minimum(call):
        return None
    if not (call.marker and before.marker):
        return "off", None, "The request, or the one before it, has no cache marker.", shared - read
    if call.previous and not cached:
        return "unknown", None, "Caching was asked for, but the provider stored nothing.", shared - read
    if call.previous:
        return "off", None, "The last cache marker comes before the history that is sent again.", shared - read
    return None


def _automatic_miss(call: Call, before: Call) -> _Found | None:
    lost = min(_sent(before), _sent(call)) - _read(call)
    reported = call.usage is not None and call.usage.cache_read is not None
    if call.previous and reported and _sent(before) >= _minimum(call) and lost > _SLACK:
        return _lost(call, before, lost)
    return None


def _lost(call: Call, before: Call, tokens: int) -> _Found:
    if field := _changed_field(call, before):
        return "changed", field, f"{field} differs from step {before.request.at}, so the cache ends there.", tokens
    if (wait := _wait(call)) > (lifetime := before.marker or FIVE_MINUTES):
        waited = f"It came {duration(wait * 1e3)} after the last call, and the cache lasts {lifetime // 60} min."
        return "expired", None, waited, tokens
    return "unknown", None, "The prefix was unchanged and recent, but the provider did not serve it.", tokens


def _changed_field(call: Call, before: Call) -> str | None:
    """The first difference, in the order that a prefix is built."""
    params, old_params = call.request.params.value, before.request.params.value
    if call.request.model != before.request.model:
        return "model"
    if call.head is not before.head:
        first = min(_parting(call.head, before.head), key=lambda node: node.piece.kind != "tool schema")
        return f"tools[{first.piece.name}]" if first.piece.kind == "tool schema" else "system"
    if setting := next((name for name in _SETTINGS if params.get(name) != old_params.get(name)), None):
        return setting
    if call.previous and not call.extends:
        first = _parting(call.tail, before.tail)[0]
        return (
            "system" if first.piece.kind == "system" else f"messages[{first.message + len(params.get('messages', ()))}]"
        )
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


def _price_of_miss(call: Call, before: Call, cause: Cause, tokens: int) -> float | None:
    usage = call.usage
    if not usage or call.attempt.cost_usd is None:
        return None
    written = min(tokens, usage.cache_write or 0)
    hit = structs.replace(
        usage,
        cache_read=_read(call) + tokens,
        cache_write=(usage.cache_write or 0) - written,
        cache_write_1h=max(0, usage.cache_write_1h - written),
        input=(usage.input or 0) - (tokens - written),
    )
    saving = _dollars(usage) - _dollars(hit)
    if cause in ("off", "too_short"):  # the call before would have had to write what was new in it
        new = min(tokens, max(0, _sent(before) - _shared(before)))
        saving -= _dollars(Charge(-new, 0, new, 0, price=usage.price))
    return max(0.0, saving)


def _change(policy: Policy, call: Call, usage: Charge) -> float:
    lifetime, price = LIFETIMES[policy], usage.price
    if not price or (lifetime and not (_needs_markers(call) and price.cache_write is not None)):
        return 0.0  # this provider's cache has no lifetime to choose
    read = written = 0
    if lifetime and _can_be_cached(call):
        before, fresh = call.previous, _wait(call) <= lifetime
        reusable = _shared(call) if before and fresh and _can_be_cached(before) else 0
        read = max(reusable, _read(call) if fresh else 0)
        written = max(0, max(_sent(call), _cached(call)) - read)
    hourly = written if policy == "1h" else 0
    other = structs.replace(
        usage, input=usage.all_input - read - written, cache_read=read, cache_write=written, cache_write_1h=hourly
    )
    return _dollars(other) - _dollars(usage)


def _shared(call: Call) -> int:
    """The tokens at its start that an earlier call had sent alike."""
    before = call.previous or call.sibling
    if not before or call.request.model != before.request.model or call.head is not before.head:
        return 0
    if call.previous:
        return 0 if _changed_field(call, before) else min(_sent(before), _sent(call))
    known = next((node.parent for node in call.new if node.message >= 0), None) or call.tail
    return min(round(call.head.end + known.end), _sent(call))


def _sent(call: Call) -> int:
    return min(call.tokens, round(call.head.end + call.tail.end)) if call.inflated else call.tokens


def _read(call: Call) -> int:
    return (call.usage and call.usage.cache_read) or 0


def _cached(call: Call) -> int:
    return _read(call) + ((call.usage and call.usage.cache_write) or 0)


def _wait(call: Call) -> float:
    before = call.previous or call.sibling
    return call.request.time - before.request.time if before else 0.0


def _needs_markers(call: Call) -> bool:
    return call.request.api == "anthropic" or "claude" in call.attempt.model or bool(call.marker)


def _can_be_cached(call: Call) -> bool:
    refused = call.request.params.value.get("cache_control") and not _cached(call)
    return bool(_cached(call)) or (_sent(call) >= _minimum(call) and not refused)


def _minimum(call: Call) -> int:
    return next(tokens for pattern, tokens in _MINIMUMS if re.search(pattern, call.attempt.model))


def _dollars(charge: Charge) -> float:
    return sum((charge.costs() or {}).values())
