"""Upload finished cassettes to HARNESS_SHIP_TO in the background."""

from __future__ import annotations

import atexit
import logging
import os
import threading
import time
from pathlib import Path

from harness.core.errors import HarnessError
from harness.core.formatting import count
from harness.core.home import Home
from harness.shipping import outbox
from harness.shipping.destination import open_destination

FLUSH_SECONDS = 10.0
_LONGEST_PAUSE = 60.0

log = logging.getLogger("harness")


class _Shipper:
    """A thread that empties one home's outbox, and tries again for as long as the process lives."""

    def __init__(self, home: Home, url: str) -> None:
        self.home, self.url = home, url
        self._changed = threading.Condition()
        self._asked = self._sent = 0
        self._hurry = threading.Event()
        threading.Thread(target=self._work, name="harness-shipper", daemon=True).start()

    def ask(self) -> None:
        with self._changed:
            self._asked += 1
            self._changed.notify_all()

    def wait(self, seconds: float) -> bool:
        with self._changed:
            asked = self._asked
            self._hurry.set()
            try:
                return self._changed.wait_for(lambda: self._sent >= asked, seconds)
            finally:
                self._hurry.clear()

    def _work(self) -> None:
        pause, destination = 0.0, None
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._asked > self._sent)
                asked = self._asked
            try:
                destination = destination or open_destination(self.url)
                outbox.send(self.home, destination)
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


_shippers: dict[tuple[Home, str], _Shipper] = {}
_mutex = threading.Lock()


def ship(home: Home, cassette_path: Path) -> None:
    """Returns at once. Whatever earlier processes left unsent goes too."""
    if not (url := os.environ.get("HARNESS_SHIP_TO")) or cassette_path.parent.resolve() != home.runs.resolve():
        return
    try:
        outbox.add(home, cassette_path.name)
    except OSError as error:
        log.warning(f"{cassette_path} will not be shipped: {error}")
    else:
        _shipper(home, url).ask()


def flush(timeout: float = FLUSH_SECONDS) -> bool:
    """Wait up to `timeout` seconds until every finished cassette is uploaded, and say whether all are.

    This runs by itself when Python exits. A server that ends by a signal, as uvicorn does, should call it on shutdown.
    """
    home, url = Home.find(), os.environ.get("HARNESS_SHIP_TO")
    if url and outbox.unsent(home):
        _shipper(home, url).ask()
    return _wait_for_all(timeout)


def _wait_for_all(timeout: float) -> bool:
    give_up = time.monotonic() + timeout
    late = [shipper for shipper in list(_shippers.values()) if not shipper.wait(give_up - time.monotonic())]
    for shipper in late:
        waiting = count(len(outbox.unsent(shipper.home)), "cassette")
        log.warning(f"Not yet shipped to {shipper.url}: {waiting}. The next run in {shipper.home.root} tries again.")
    return not late


def _shipper(home: Home, url: str) -> _Shipper:
    with _mutex:
        if not _shippers:
            atexit.register(_wait_for_all, FLUSH_SECONDS)
            os.register_at_fork(after_in_child=_forget_threads)
        if (home, url) not in _shippers:
            _shippers[home, url] = _Shipper(home, url)
        return _shippers[home, url]


def _forget_threads() -> None:
    global _mutex
    _mutex = threading.Lock()
    _shippers.clear()
    atexit.unregister(_wait_for_all)
