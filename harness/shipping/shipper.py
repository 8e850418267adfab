"""Upload finished cassettes and their scores to HARNESS_SHIP_TO in the background."""

from __future__ import annotations

import atexit
import logging
import os
import threading
import time
from functools import cached_property
from pathlib import Path

from harness.core.errors import HarnessError
from harness.core.formatting import count
from harness.core.home import Home
from harness.shipping import outbox
from harness.shipping.destination import Destination, open_destination

FLUSH_SECONDS = 10.0
_LONGEST_PAUSE = 60.0
_TIDY_SECONDS = 300.0

log = logging.getLogger("harness")


class _Shipper:
    """A thread that empties one home's outbox, and tries again for as long as the process lives."""

    def __init__(self, home: Home, url: str) -> None:
        self.home, self.url = home, url
        self._changed = threading.Condition()
        self._asked = self._sent = self._flushing = 0  # numbers of requests
        self._hurry = threading.Event()
        self._tidy_at = 0.0
        threading.Thread(target=self._work, name="harness-shipper", daemon=True).start()

    def ask(self) -> None:
        with self._changed:
            self._asked += 1
            self._changed.notify_all()

    def flush(self, seconds: float) -> bool:
        with self._changed:
            self.ask()
            asked = self._flushing = self._asked
            self._hurry.set()
            try:
                return self._changed.wait_for(lambda: self._sent >= asked, seconds)
            finally:
                self._hurry.clear()

    @cached_property
    def _destination(self) -> Destination:
        return open_destination(self.url)

    def _work(self) -> None:
        pause = 0.0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._asked > self._sent, _TIDY_SECONDS)
                asked, flush = self._asked, self._flushing > self._sent
            try:
                self._send(flush)
            except (HarnessError, OSError) as error:
                if not pause:
                    log.warning(f"Cassettes wait in {self.home.runs} until they can be shipped. {error}")
                pause = min(2 * pause or 1.0, _LONGEST_PAUSE)
                time.sleep(0.2)
                self._hurry.wait(pause)
            else:
                pause = 0.0
                with self._changed:
                    self._sent = asked
                    self._changed.notify_all()

    def _send(self, flush: bool) -> None:
        if not self.home.runs.is_dir():
            return  # the home was removed, and must not come back as an empty outbox
        outbox.send(self.home, self._destination, self.url, flush=flush)
        if time.monotonic() >= self._tidy_at:
            outbox.tidy(self.home, self._destination, self.url)
            self._tidy_at = time.monotonic() + _TIDY_SECONDS


_shippers: dict[tuple[Home, str], _Shipper] = {}
_mutex = threading.Lock()


def ship(home: Home, path: Path, *, is_open: bool = False, change: outbox.Change = "grown") -> None:
    """Takes a cassette or a scores file, and returns at once. Whatever earlier processes left unsent goes too."""
    if not (url := os.environ.get("HARNESS_SHIP_TO")):
        return
    if path.parent != home.runs and path.parent.resolve() != home.runs.resolve():
        return
    try:
        outbox.add(home, path.name, is_open=is_open, change=change)
    except OSError as error:
        log.warning(f"{path} will not be shipped: {error}")
    else:
        if not is_open:
            _shipper(home, url).ask()


def not_shipped(home: Home, names: set[str], *, send: bool) -> set[str]:
    """The files that have not arrived whole. Some of `names` may have been written where shipping was off."""
    url = os.environ.get("HARNESS_SHIP_TO")
    missing = {name for name in names if url and not outbox.has_arrived(home, name, url)}
    if url and missing and send:
        for name in missing:
            outbox.add(home, name)
        _shipper(home, url).flush(FLUSH_SECONDS)
        return outbox.unfinished(home)
    return missing | outbox.unfinished(home)


def flush(timeout: float = FLUSH_SECONDS) -> bool:
    """Wait up to `timeout` seconds until every finished cassette is uploaded whole, and say whether all are.

    This runs by itself when Python exits. A server that ends by a signal, as uvicorn does, should call it on shutdown.
    """
    home, url = Home.find(), os.environ.get("HARNESS_SHIP_TO")
    if url and outbox.unfinished(home):
        _shipper(home, url)
    return _flush_all(timeout)


def _flush_all(timeout: float) -> bool:
    give_up = time.monotonic() + timeout
    busy = (shipper for shipper in list(_shippers.values()) if outbox.unfinished(shipper.home))
    late = [shipper for shipper in busy if not shipper.flush(give_up - time.monotonic())]
    for shipper in late:
        waiting = count(len({Path(name).stem for name in outbox.unfinished(shipper.home)}), "cassette")
        log.warning(f"Not yet shipped to {shipper.url}: {waiting}. The next run in {shipper.home.root} tries again.")
    return not late


def _shipper(home: Home, url: str) -> _Shipper:
    with _mutex:
        if not _shippers:
            atexit.register(_flush_all, FLUSH_SECONDS)
            os.register_at_fork(after_in_child=_forget_threads)
        if (home, url) not in _shippers:
            _shippers[home, url] = _Shipper(home, url)
        return _shippers[home, url]


def _forget_threads() -> None:
    global _mutex
    _mutex = threading.Lock()
    _shippers.clear()
    atexit.unregister(_flush_all)
