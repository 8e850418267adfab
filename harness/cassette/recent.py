"""The conversations that this process continued lately, kept parsed, so that a turn reads only what is new."""

from __future__ import annotations

import os
import threading
from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache

from harness.cassette import reader
from harness.cassette.reader import Cassette

_MAX_BYTES = 32 * 2**20  # of the files; parsed, they take a few times that
_MAX_FILES = 256
_TAIL_BYTES = 128  # enough to hold the last event's time, by which a replaced file is noticed


class _Parsed(NamedTuple):
    cassette: Cassette
    tail: bytes

    def weight(self) -> int:
        """A small file counts as more, which caps their number. The longest conversation must still fit, alone."""
        return min(max(self.cassette.size, _MAX_BYTES // _MAX_FILES), _MAX_BYTES)


_parsed: LRUCache[Path, _Parsed] = LRUCache(_MAX_BYTES, _Parsed.weight)
_mutex = threading.Lock()


def read(path: Path) -> Cassette:
    """Read a cassette, parsing only its new lines. Other readers get the same objects, so change nothing in them."""
    cassette = reader.read(path, lambda file: take(path, file.fileno()))
    snapshot = Cassette(path, dict(cassette.by_id))
    with path.open("rb") as file:
        keep(cassette, file.fileno())
    return snapshot


def take(path: Path, descriptor: int) -> Cassette | None:
    """What was parsed of this file so far. The caller has it alone, until it gives it back with `keep`."""
    with _mutex:
        known = _parsed.pop(path, None)
    return known.cassette if known and known.tail == _tail(known.cassette, descriptor) else None


def keep(cassette: Cassette, descriptor: int) -> None:
    tail = _tail(cassette, descriptor)
    with _mutex:
        _parsed[cassette.path] = _Parsed(cassette, tail)


def _tail(cassette: Cassette, descriptor: int) -> bytes:
    size = min(cassette.size, _TAIL_BYTES)
    return os.pread(descriptor, size, cassette.size - size)


def _forget_after_fork() -> None:
    global _mutex
    _mutex = threading.Lock()
    _parsed.clear()


os.register_at_fork(after_in_child=_forget_after_fork)
