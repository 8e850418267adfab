"""A counter on stderr for a job that turns out to be long.

It runs inside users' programs, and must reach logs too. rich draws no bar into a log until the job has ended. tqdm
settles multiprocessing's start method, so that the program's own `set_start_method` then raises.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

QUIET_SECONDS = 2.0


def counted(items: Sequence[T], doing: str, weight: Callable[[T], int] = lambda _: 1) -> Iterator[T]:
    """A terminal gets one line that is redrawn, and a log gets a new one now and then."""
    in_terminal = sys.stderr.isatty()
    due, drawn = time.monotonic() + QUIET_SECONDS, False
    done, total = 0, sum(map(weight, items))
    try:
        for item in items:
            if time.monotonic() >= due:
                line = f"{doing}: {done:,} of {total:,}. It is safe to stop with Ctrl-C."
                print(line, end="\r" if in_terminal else "\n", file=sys.stderr, flush=True)
                due, drawn = time.monotonic() + (0.2 if in_terminal else 10), True
            yield item
            done += weight(item)
    finally:
        if drawn and in_terminal:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
