"""A history as one provider will accept it, worked out once for each message however often that is sent."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from weakref import WeakKeyDictionary

from harness.core.history import EMPTY, History
from harness.core.jsonio import Json, fingerprint
from harness.formats import caching
from harness.formats.base import as_string, without
from harness.formats.request import Quirks

Fit = Callable[[Json, "Outgoing"], list[Json]]


def sendable_name(name: object) -> str:
    """A model may call a tool by a name that the provider then refuses in the history, such as "a.b" or none."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", as_string(name))[:128] or "unnamed"


class CallIds:
    """Gives each tool call an id that the provider takes, and its result the same."""

    def __init__(self, pattern: str, *, unique: bool) -> None:
        self._pattern, self._unique = re.compile(pattern), unique
        self._given: set[str] = set()
        self._open: dict[str, list[str]] = {}
        self._renamed = 0

    def of_call(self, given: str) -> str:
        sent = given
        if not self._pattern.fullmatch(given) or (self._unique and given in self._given):
            self._renamed += 1
            sent = fingerprint([self._renamed, given])[:9]  # nine letters and digits suit every provider
        self._given.add(given)
        self._open.setdefault(given, []).append(sent)
        return sent

    def of_result(self, given: str) -> str:
        waiting = self._open.get(given)
        return waiting.pop(0) if waiting else given


class Outgoing:
    def __init__(self, fit: Fit, quirks: Quirks, ids: CallIds) -> None:
        self.fit, self.quirks, self.ids = fit, quirks, ids
        self.sent = EMPTY  # the messages as they go on the wire
        self.markers: list[Json] = []  # the cache markers among them
        self.calls: dict[str, Json] = {}  # by id, in formats where a result must repeat something of its call

    def add(self, messages: Iterable[Json]) -> Outgoing:
        for message in messages:
            self.sent = self.sent.extend(self.fit(message, self))
            self.markers += caching.markers(message)
        return self

    def catch_up(self, history: History) -> Outgoing:
        """This one with the whole history added, or the one that has most of it from an earlier request."""
        outgoing, node = self, history
        while node.parent is not None:
            if (earlier := _LATEST.pop(node, None)) and (earlier.fit, earlier.quirks) == (self.fit, self.quirks):
                outgoing = earlier
                break
            node = node.parent
        return outgoing.add(history.messages(skip=node.length))

    def keep_for(self, history: History) -> None:
        _LATEST[history] = self

    def with_marker_placed(self, params: Json, reserved: Iterable[str]) -> tuple[Json, History]:
        """The marker on a whole request gives way to the user's own, and some providers want it on a block."""
        sent, marker = self.sent, params.get(caching.MARKER)
        if not marker:
            return params, sent
        others = [*caching.markers(*map(params.get, reserved)), *self.markers]
        # A marker may not outlive one that comes before it.
        if len(others) >= caching.MAX_MARKERS or any(caching.lifetime(m) < caching.lifetime(marker) for m in others):
            return without(params, caching.MARKER), sent
        if self.quirks.cache_markers == "block" and sent.parent is not None:
            marked = caching.with_last_block_marked(sent.message, marker)
            return without(params, caching.MARKER), History(sent.parent, marked)
        return params, sent


_LATEST: WeakKeyDictionary[History, Outgoing] = WeakKeyDictionary()
