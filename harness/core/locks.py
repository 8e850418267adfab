"""Locks on the files that hold data, such as a cassette. A file that is only a lock is a `filelock.FileLock`.

filelock has no shared lock, which `is_locked` needs so that two readers never take each other for a writer. Importing
it would also add some 14 ms to every replay. Earlier releases `flock` the same files, and must still be kept out.
"""

from __future__ import annotations

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

OpenFile = IO[Any] | int


def lock(file: OpenFile, patience: float | None = None) -> None:
    """Raises BlockingIOError if another holder keeps it for `patience` seconds. With None, it waits for ever."""
    if patience is None:
        return fcntl.flock(file, fcntl.LOCK_EX)
    give_up = time.monotonic() + patience
    while time.monotonic() < give_up:
        with suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.005)
    return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def unlock(file: OpenFile) -> None:
    """Closing the file is not enough, since a forked child may share the descriptor."""
    fcntl.flock(file, fcntl.LOCK_UN)


@contextmanager
def locked(file: OpenFile, patience: float | None = None) -> Iterator[None]:
    lock(file, patience)
    try:
        yield
    finally:
        unlock(file)


def is_locked(file: OpenFile) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    unlock(file)
    return False
