"""The conversations that this process continued lately, kept parsed, so that a turn reads only what is new."""

from __future__ import annotations

import os
import threading
from dataclasses import dataclass
from pathlib import Path

from harness.cassette import reader
from harness.cassette.reader import Cassette

_MAX_BYTES = 32 * 2**20  # of the files; parsed, they take a few times that
_MAX_FILES = 256
_TAIL_BYTES = 128  # enough to hold the last event's time, by which a replaced file is noticed


@dataclass
class _Entry:
    cassette: Cassette
    tail: bytes


_entries: dict[Path, _Entry] = {}  # the least recently used first
_mutex = threading.Lock()


def read(path: Path) -> Cassette:
    """Like `reader.read`. Others may go on to use the same objects, so change nothing in them."""
    cassette = reader.read(path, lambda file: take(path, file.fileno()))
    snapshot = Cassette(path, dict(cassette.by_id))
    with path.open("rb") as file:
        keep(cassette, file.fileno())
    return snapshot


def take(path: Path, descriptor: int) -> Cassette | None:
    """It is the taker's alone until it is given back with `keep`."""
    with _mutex:
        entry = _entries.pop(path, None)
    return entry.cassette if entry and entry.tail == _tail(entry.cassette, descriptor) else None


def keep(cassette: Cassette, descriptor: int) -> None:
    entry = _Entry(cassette, _tail(cassette, descriptor))
    with _mutex:
        _entries[cassette.path] = entry
        excess = sum(each.cassette.size for each in _entries.values()) - max(_MAX_BYTES, cassette.size)
        while excess > 0 or len(_entries) > _MAX_FILES:
            excess -= _entries.pop(next(iter(_entries))).cassette.size


def _tail(cassette: Cassette, descriptor: int) -> bytes:
    size = min(cassette.size, _TAIL_BYTES)
    return os.pread(descriptor, size, cassette.size - size)


def _forget_after_fork() -> None:
    global _mutex
    _mutex = threading.Lock()
    _entries.clear()


os.register_at_fork(after_in_child=_forget_after_fork)
