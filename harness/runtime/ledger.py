"""What all the processes of one home folder have spent today: a file for each UTC day, with an amount a line."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from harness.core.home import Home


class Ledger:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._folder = str(home.ledger)
        self._read_file, self._offset, self._total = "", 0, 0.0

    def add(self, cost_usd: float) -> None:
        """One small append, which the OS keeps whole. It starts a line, so that a torn one spoils no other."""
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
        try:
            descriptor = os.open(self._today(), flags, 0o666)
        except FileNotFoundError:
            self._home.prepare(self._home.ledger)
            descriptor = os.open(self._today(), flags, 0o666)
        try:
            os.write(descriptor, b"\n%.9f\n" % cost_usd)
        finally:
            os.close(descriptor)

    def spent_today(self) -> float:
        """Reads only what is new since the last time."""
        if (today := self._today()) != self._read_file:
            self._read_file, self._offset, self._total = today, 0, 0.0
        with suppress(FileNotFoundError), open(today, "rb") as file:  # noqa: PTH123
            file.seek(self._offset)
            whole_lines = file.read().rpartition(b"\n")[0]
            self._offset += len(whole_lines)
            for amount in whole_lines.split():
                with suppress(ValueError):
                    self._total += float(amount)
        return self._total

    def _today(self) -> str:
        return time.strftime(f"{self._folder.replace('%', '%%')}/%Y-%m-%d.txt", time.gmtime())
