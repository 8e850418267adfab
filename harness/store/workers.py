"""Read batches in child processes, a few ahead of the indexer. They only save time: the caller can read any batch."""

from __future__ import annotations

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from itertools import islice, repeat
from logging.handlers import BufferingHandler
from pathlib import Path

from harness.store.batch import Batch, BatchReader

MAX_WORKERS = 4

log = logging.getLogger("harness")


def read_ahead(reader: BatchReader, groups: list[list[str]]) -> Generator[Batch | None, None, None]:
    """A batch for each group of names, or None where the caller should read it."""
    workers = min(os.cpu_count() or 1, MAX_WORKERS, len(groups) // 2)
    if workers > 1 and _is_safe_to_spawn():
        with suppress(BrokenExecutor, OSError, NotImplementedError):  # a child died, or this system has no semaphores
            yield from _read_in_children(reader, groups, workers)
    yield from repeat(None)


def _read_in_children(reader: BatchReader, groups: list[list[str]], workers: int) -> Generator[Batch, None, None]:
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker) as pool:
        jobs = (pool.submit(_read, reader, names) for names in groups)
        under_way = deque(islice(jobs, workers + 1))
        while under_way:
            batch, warnings = under_way.popleft().result()
            under_way += islice(jobs, 1)
            for warning in warnings:
                log.warning(warning)
            yield batch


def _is_safe_to_spawn() -> bool:
    """A child imports the main script again, which would run the agent of a user who has no `__main__` guard."""
    main = sys.modules["__main__"]
    script = getattr(main, "__file__", None)
    is_package = getattr(main.__spec__, "name", "").endswith(".__main__")  # multiprocessing leaves those alone
    # In a frozen program, or a server that embeds Python, sys.executable would start that program again.
    is_python = Path(sys.executable or "").name.lower().startswith("python") and not hasattr(sys, "frozen")
    is_ours = script is None or is_package or Path(script).name == "harness"
    return is_python and is_ours and not multiprocessing.current_process().daemon


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops them
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.set_threshold(100_000)  # or it would walk the growing batch again and again


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _read(reader: BatchReader, names: list[str]) -> tuple[Batch, list[str]]:
    """With its warnings, which belong to the parent's logger."""
    log.handlers = [held := BufferingHandler(sys.maxsize)]
    return reader.read(names), [record.getMessage() for record in held.buffer]
