"""The process that builds runs beside a collector, which then has a core to itself for answering exporters."""

from __future__ import annotations

import asyncio
import gc
import logging
import select
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from harness.core.errors import HarnessError
from harness.core.formatting import printable
from harness.core.home import Home
from harness.traffic.otlp.assembly import catch_up

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 10.0  # seconds between builds
_CHECK_SECONDS = 10.0

log = logging.getLogger("harness")


async def keep_up(home: Home, stop: asyncio.Event) -> None:
    """Keep that process alive until `stop`. It ends when its stdin closes, so it does not outlive a killed parent."""
    command = [sys.executable, "-P", "-m", __name__, str(home.root)]
    while not stop.is_set():
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sys.__stderr__, start_new_session=True) as child:
            while child.poll() is None and not stop.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), _CHECK_SECONDS)
            if not stop.is_set():
                log.warning(f"The process that builds runs ended with status {child.returncode}, and starts again.")


def _build_until_stdin_closes(home: Home) -> None:
    gc.set_threshold(100_000)  # or it would walk each growing conversation again and again
    pause = 0.0
    while not select.select([sys.stdin], [], [], pause)[0]:
        began = time.monotonic()
        try:
            catch_up(home)
        except HarnessError as error:
            log.warning(printable(str(error)))
        pause = min(max(_SHORTEST_PAUSE, (time.monotonic() - began) / 10), _LONGEST_PAUSE)


if __name__ == "__main__":
    _build_until_stdin_closes(Home(Path(sys.argv[1])))
