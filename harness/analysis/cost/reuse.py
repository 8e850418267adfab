"""What each call could have read from the prompt cache, beside what it did read."""

from __future__ import annotations

from dataclasses import dataclass

from harness.analysis.changes import changes
from harness.analysis.cost.calls import Call, Node
from harness.core.values import Charge
from harness.providers.caching import smallest_cacheable_prefix


@dataclass(slots=True)
class Reuse:
    call: Call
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


def reuses(calls: list[Call]) -> list[Reuse]:
    """For the calls that the run paid for, and that reported their usage."""
    found: dict[Call | None, Reuse] = {}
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


def _changed_field(call: Call, before: Call) -> str | None:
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
