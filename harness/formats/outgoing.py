"""A history as one provider will accept it, worked out once for each message however often that is sent."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable
from weakref import WeakKeyDictionary

from harness.core.history import EMPTY, History
from harness.core.jsonio import Json
from harness.formats import caching
from harness.formats.request import Quirks

Fit = Callable[[Json, "Outgoing"], list[Json]]


class CallIds:
    """Gives each tool call an id that matches a pattern and that no earlier call has, and its result the same."""

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern)
        self._taken: set[str] = set()
        self._open: dict[str, list[str]] = {}

    def of_call(self, given: str) -> str:
        sent = given
        while sent in self._taken or not self._pattern.fullmatch(sent):
            # Nine letters and digits suit every provider, so a second round is needed only after a collision.
            sent = hashlib.blake2b(f"{len(self._taken)} {sent}".encode()).hexdigest()[:9]
            if sent not in self._taken:
                break
        self._taken.add(sent)
        self._open.setdefault(given, []).append(sent)
        return sent

    def of_result(self, given: str) -> str:
        waiting = self._open.get(given)
        return waiting.pop(0) if waiting else given


class Outgoing:
    def __init__(self, fit: Fit, quirks: Quirks, call_ids: str) -> None:
        self.fit, self.quirks = fit, quirks
        self.ids = CallIds(quirks.call_ids or call_ids)
        self.sent = EMPTY  # the messages as they go on the wire
        self.markers: list[Json] = []  # the cache markers among them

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


_LATEST: WeakKeyDictionary[History, Outgoing] = WeakKeyDictionary()
