"""Cassettes to rows, a batch at a time. This needs no database, so child processes can do it ahead of the indexer."""

from __future__ import annotations

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice, repeat
from logging.handlers import BufferingHandler
from operator import itemgetter
from pathlib import Path

from msgspec import structs

from harness.analysis.loading import priced
from harness.cassette.branches import fullness, joined
from harness.cassette.recording import Recording
from harness.core.home import Home
from harness.events import Event, ModelFinished, ModelRequested
from harness.providers.prices import Prices
from harness.store import folder, schema
from harness.store.rows import tabulate

MAX_WORKERS = 4

log = logging.getLogger("harness")


@dataclass
class Batch:
    names: list[str]
    ids: list[str]  # of their runs and attempts
    rows: dict[str, list[tuple[object, ...]]]  # by table


@dataclass
class BatchReader:
    home: Home
    prices: Prices
    price_list: str  # changes when a price may have

    def read(self, names: list[str]) -> Batch:
        files = [file for name in names if (file := folder.load(self.home, name))]
        values = {table: itemgetter(*(c.name for c in columns)) for table, columns in schema.tables_of_runs().items()}
        rows: dict[str, list[tuple[object, ...]]] = {table: [] for table in values}
        done: dict[str, Recording] = {}
        latest: dict[str, Recording] = {}  # of each capture, whose conversations may share a prompt cache
        for recorded in _counted_once(run for file in files for run in file.runs):
            run = priced(recorded, self.prices)
            earlier = done.get(run.earlier.id) if run.earlier else latest.get(run.started.capture_id)
            done[run.id] = latest[run.started.capture_id or run.id] = run
            for table, new in tabulate(run, earlier).items():
                rows[table] += map(values[table], new)
        ids = [(file.name, *key) for file in files for key in file.ids()]
        notes = [self._note(file) for file in files]
        return Batch(names, [key for _, key, _ in ids], rows | {"internal.ids": [*ids], "internal.files": notes})

    def refuse(self, name: str, why: str) -> Batch:
        file = folder.load(self.home, name)
        notes = [self._note(replace(file, runs=[], problem=f"{self.home.runs / name} {why}"))] if file else []
        return Batch([name], [], {"internal.files": notes})

    def _note(self, file: folder.File) -> tuple[object, ...]:
        live = any(run.status == "running" for run in file.runs)
        priced_with = self.price_list if any(run.unpriced_calls for run in file.runs) else None
        return file.name, file.stamp, live, priced_with, file.problem


def _counted_once(runs: Iterable[Recording]) -> Iterator[Recording]:
    """Each run once, with its branches. An attempt belongs to the first run that has it, and is a copy in others."""
    copies: dict[str, list[Recording]] = {}
    for run in sorted(runs, key=lambda run: (len(str(run.path)), str(run.path))):  # an original before its backup
        copies.setdefault(run.id, []).append(run)
    whole = [reduce(joined, sorted(its, key=fullness, reverse=True)) for its in copies.values()]
    calls_in = Counter(run.path for run in whole for _ in run.model_attempts)
    attempt_ids: set[str] = set()
    for run in sorted(whole, key=lambda run: _precedence(run, calls_in[run.path])):
        sent = {attempt.request.id for attempt in run.spent}
        taken = sent & attempt_ids
        attempt_ids |= sent
        yield replace(run, events=[_as_copy(event, taken) for event in run.events]) if taken else run


def _precedence(run: Recording, calls_in_its_file: int) -> tuple[object, ...]:
    """An agent's own run comes before a proxy's record of it.

    A vcrpy file's times are coarse. It comes after the run that it was exported from, and after its shorter self.
    """
    imported_calls = calls_in_its_file if run.started.origin == "import" else 0
    return imported_calls, run.started.foreign, run.started.time, run.id


def _as_copy(event: Event, attempt_ids: set[str]) -> Event:
    is_taken = isinstance(event, ModelRequested | ModelFinished) and event.id in attempt_ids
    return structs.replace(event, copied=True) if is_taken else event


def read_ahead(reader: BatchReader, groups: list[list[str]]) -> Generator[Batch | None, None, None]:
    """A batch for each group of names, or None where the caller should read it. Child processes only save time."""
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
    """In a child process: the batch, and its warnings for the parent to log."""
    log.handlers = [held := BufferingHandler(sys.maxsize)]
    return reader.read(names), [record.getMessage() for record in held.buffer]
