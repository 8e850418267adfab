"""Write a cassette: one writer at a time, under an OS lock, and each event in the file before `write` returns."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from pathlib import Path
from types import TracebackType
from typing import Self
from weakref import WeakSet

from harness.cassette import recent
from harness.cassette.codec import HEADER
from harness.cassette.reader import parse
from harness.core.errors import CassetteError
from harness.core.files import replacing, sync
from harness.core.locks import lock, unlock
from harness.events import Event

_LOCK_PATIENCE = 0.25  # seconds; a reader holds the lock for an instant, to see whether anyone writes


class CassetteBusy(CassetteError):
    """Another writer has it."""


class Writer:
    """Appends to a new or existing cassette. `before` is what it held when the lock was won.

    A conversation's file is remembered when it is closed, so that the next turn need not read it again.
    """

    def __init__(self, path: Path, *, is_conversation: bool = False) -> None:
        self.path, self._fd, self._remembers, self._is_listed = path, -1, False, False
        self._mutex = threading.Lock()  # spans end on tools' threads
        self._broken: CassetteError | None = None
        try:
            self._fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
        except OSError as error:
            raise self._cannot_write(error) from None
        _open_writers.add(self)
        try:
            self._lock()
            if not os.fstat(self._fd).st_nlink:
                raise CassetteError(f"{path} was removed just now.")
            self._catch_up()
            self._remembers = is_conversation
        except BaseException as error:
            self.close()
            raise self._cannot_write(error) if isinstance(error, OSError) else error from None

    def write(self, event: Event) -> None:
        with self._mutex:
            if self._broken:
                raise self._broken
            try:
                self._append(self.before.codec.encode(event))
                if self._remembers:
                    self.before.add(event)
            except (OSError, ValueError, TypeError) as error:
                # Later lines would refer to the one that failed, so nothing more may be written.
                self._broken = self._cannot_write(error)
                raise self._broken from None

    def sync(self) -> None:
        """Make what is written so far outlast a loss of power."""
        try:
            os.fsync(self._fd)
            if not self._is_listed:
                sync(self.path.parent)
                self._is_listed = True
        except OSError as error:
            raise self._cannot_write(error) from None

    def close(self) -> None:
        with self._mutex:
            if self._fd >= 0:
                if self._remembers and not self._broken:
                    recent.keep(self.before.hand_out(), self._fd)
                unlock(self._fd)
                self._drop_descriptor()

    def __del__(self) -> None:
        """A run that is cancelled while a thread opens its cassette never gets to close it."""
        if self._fd >= 0:
            self._drop_descriptor()

    def _drop_descriptor(self) -> None:
        descriptor, self._fd, self._broken = self._fd, -1, CassetteError(f"{self.path} is closed.")
        os.close(descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def _lock(self) -> None:
        try:
            lock(self._fd, _LOCK_PATIENCE)
        except BlockingIOError:
            raise CassetteBusy(f"Another run is writing {self.path}. Wait for it to end.") from None

    def _catch_up(self) -> None:
        with os.fdopen(self._fd, "rb", closefd=False) as file:
            self.before = before = parse(file, self.path, recent.take(self.path, self._fd)).hand_out()
        os.ftruncate(self._fd, before.size)  # a torn last line goes
        if not before.size:
            self._append(HEADER)
        elif os.pread(self._fd, 1, before.size - 1) != b"\n":
            self._append(b"\n")
            before.lines -= 1  # the newline ended the last line, and began no new one

    def _append(self, data: bytes) -> None:
        self.before.size, self.before.lines = self.before.size + len(data), self.before.lines + 1
        while data:
            data = data[os.write(self._fd, data) :]

    def _cannot_write(self, error: Exception) -> CassetteError:
        return CassetteError(f"Cannot write {self.path}: {getattr(error, 'strerror', None) or error}.")


_open_writers: WeakSet[Writer] = WeakSet()


def _let_go_after_fork() -> None:
    """A lock lasts as long as any copy of its descriptor, and a pool's worker can outlive a killed run."""
    for writer in list(_open_writers):
        writer._mutex = threading.Lock()
        if writer._fd >= 0:
            writer._drop_descriptor()


os.register_at_fork(after_in_child=_let_go_after_fork)


def save(path: Path, events: Iterable[Event]) -> None:
    """Write a whole cassette. Whatever was at `path` stays until the new one is complete."""
    try:
        with replacing(path) as draft, Writer(draft) as writer:
            for event in events:
                writer.write(event)
    except OSError as error:
        raise CassetteError(f"Cannot write {path}: {error.strerror}.") from None
