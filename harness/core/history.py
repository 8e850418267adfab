"""The two parts of a request, each encoded and hashed once however often it is sent."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from functools import cached_property

from harness.core.jsonio import Json, canonical, encode


class History:
    """An immutable list of messages that shares its start with the histories it grew from."""

    def __init__(self, parent: History | None = None, message: Json | None = None) -> None:
        self.parent = parent
        self.message: Json = message or {}
        self.length: int = 0 if parent is None else parent.length + 1
        self.tokens: float | None = 0.0 if parent is None else None  # an estimate, kept here once it is made
        self._digest: bytes | None = b"" if parent is None else None
        self._encoded: list[bytes] = []

    @classmethod
    def of(cls, messages: Iterable[Json]) -> History:
        return EMPTY.extend(messages)

    def extend(self, messages: Iterable[Json]) -> History:
        history = self
        for message in messages:
            history = History(history, message)
        return history

    def nodes(self, skip: int = 0) -> list[History]:
        """One history for each message after the first `skip`, oldest first."""
        nodes, node = [], self
        while node.parent is not None and node.length > skip:
            nodes.append(node)
            node = node.parent
        nodes.reverse()
        return nodes

    def messages(self, skip: int = 0) -> list[Json]:
        return [node.message for node in self.nodes(skip)]

    def encoded(self) -> list[bytes]:
        """Each message as JSON. The list moves here from the history that this one grew from, so only one is kept."""
        known = self
        while not (earlier := known._encoded) and known.parent is not None:
            known = known.parent
        encoded = [*earlier, *map(encode, self.messages(skip=known.length))]
        known._encoded, self._encoded = [], encoded
        return encoded

    @property
    def digest(self) -> bytes:
        """A hash of all the messages, whatever the order of their keys."""
        unhashed, node = [], self
        while node._digest is None and node.parent is not None:
            unhashed.append(node)
            node = node.parent
        digest = node._digest or b""
        for node in reversed(unhashed):
            digest = node._digest = hashlib.blake2b(digest + canonical(node.message), digest_size=16).digest()
        return digest

    def __eq__(self, other: object) -> bool:
        return isinstance(other, History) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<History of {self.length} messages>"


EMPTY = History()


class Shared:
    """A JSON object that many events carry, and that a cassette stores the first time only."""

    def __init__(self, value: Json) -> None:
        self.value = value

    @cached_property
    def encoded(self) -> bytes:
        return encode(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shared) and self.value == other.value

    def __repr__(self) -> str:
        return f"Shared({self.value!r})"
