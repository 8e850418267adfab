"""Read batches in child processes, a few ahead of the indexer.

These are plain subprocesses because multiprocessing would import the user's script again, and so run their agent.
They only save time: whatever goes wrong in one, the caller reads its batch instead.
"""

from __future__ import annotations

import gc
import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from harness.store.batch import Batch, BatchReader

MAX_WORKERS = 4


def read_ahead(reader: BatchReader, groups: list[list[str]]) -> Generator[Batch | None, None, None]:
    """A batch for each group of names, or None where the caller should read it: a child failed, or would not pay."""
    workers = min(os.cpu_count() or 1, MAX_WORKERS, len(groups))
    if workers < 2 or not _can_start_python():
        yield from (None for _ in groups)
        return
    with ThreadPoolExecutor(workers) as pool:
        jobs = (pool.submit(_in_a_child, reader, names) for names in groups)
        under_way = deque(islice(jobs, workers))
        while under_way:
            batch = under_way.popleft().result()
            under_way += islice(jobs, 1)
            yield batch


def _can_start_python() -> bool:
    """In a frozen program, or a server that embeds Python, sys.executable would start that program again."""
    return Path(sys.executable or "").name.lower().startswith("python") and not hasattr(sys, "frozen")


def _in_a_child(reader: BatchReader, names: list[str]) -> Batch | None:
    command = [sys.executable, "-P", "-m", __name__, __file__]
    try:
        child = subprocess.run(command, input=pickle.dumps((reader, names)), capture_output=True, check=True)
        batch: Batch = pickle.loads(child.stdout)
    except Exception:  # unpickling stray output raises all sorts
        return None
    return None if child.stderr else batch  # read again by the caller, a warning reaches its logger


def _work(parents_file: str) -> None:
    if not Path(__file__).samefile(parents_file):
        sys.exit("The parent process has another installation of harness.")
    gc.disable()  # it would only walk the growing batch again and again
    reader, names = pickle.load(sys.stdin.buffer)
    pickle.dump(reader.read(names), sys.stdout.buffer)
    sys.stdout.flush()
    os._exit(0)  # freeing the batch object by object takes a while


if __name__ == "__main__":
    _work(sys.argv[1])
