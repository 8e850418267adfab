"""What all the processes of one home folder have spent today: a file for each UTC day, which only grows.

A line is an amount, and then a `NAME:VALUE` pair of digests for each tag of its run. An attempt adds an estimate
before it is sent and a correction when it ends, so one that is lost in a crash still counts.
"""

from __future__ import annotations

import os
import threading
import time
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache

from harness.core.home import Home


def today() -> str:
    return time.strftime("%Y-%m-%d", time.gmtime())


def add(home: Home, day: str, cost_usd: float, pairs: str = "") -> None:
    """One small append, which the OS keeps whole. It starts a line, so that a torn one spoils no other."""
    path, flags = f"{home.ledger}/{day}.txt", os.O_WRONLY | os.O_APPEND | os.O_CREAT
    try:
        descriptor = os.open(path, flags, 0o666)
    except FileNotFoundError:
        home.prepare(home.ledger)
        descriptor = os.open(path, flags, 0o666)
    try:
        os.write(descriptor, b"\n%.9f%b\n" % (cost_usd, pairs.encode()))
    finally:
        os.close(descriptor)


def spent_today(home: Home, name: str | None = None, value: str = "") -> float:
    """By all runs, or by those with this pair of digests. An empty `value` stands for the runs that lack the tag."""
    return _totals(home, today(), name).of(value.encode())


class _DayTotals:
    """One day's spend by the values of one tag. All runs of a process share it, so that each line is read once."""

    def __init__(self, path: str, name: str | None) -> None:
        self._path, self._marker = path, f" {name}:".encode() if name else None
        self._totals: dict[bytes, float] = defaultdict(float)
        self._offset = 0
        self._mutex = threading.Lock()

    def of(self, value: bytes) -> float:
        with self._mutex:
            self._catch_up()
            return self._totals.get(value, 0.0)

    def _catch_up(self) -> None:
        try:
            with open(self._path, "rb") as file:  # noqa: PTH123
                if os.fstat(file.fileno()).st_size < self._offset:
                    self._start_over()
                file.seek(self._offset)
                whole_lines = file.read().rpartition(b"\n")[0]
        except FileNotFoundError:
            return self._start_over()
        self._offset += len(whole_lines)
        for line in filter(None, whole_lines.split(b"\n")):
            value = line.partition(self._marker)[2].partition(b" ")[0] if self._marker else b""
            with suppress(ValueError):
                self._totals[value] += float(line.partition(b" ")[0])
        return None

    def _start_over(self) -> None:
        """Someone removed the file, to lift the cap."""
        self._totals.clear()
        self._offset = 0


@lru_cache(maxsize=16)
def _totals(home: Home, day: str, name: str | None) -> _DayTotals:
    return _DayTotals(f"{home.ledger}/{day}.txt", name)


os.register_at_fork(after_in_child=_totals.cache_clear)
