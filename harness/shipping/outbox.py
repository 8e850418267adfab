"""What is yet to be shipped, kept in `traces/outbox/` so that it outlives the process.

A file that grew is not sent again, only its new lines. A folder gets them appended. An object store cannot append, so
it gets them as a part, and the whole file once more at a flush or when the file has been quiet for an hour.
"""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec

from harness.cassette.reader import is_being_written
from harness.core.home import Home
from harness.core.ids import new_id
from harness.core.locks import locked
from harness.shipping.destination import Destination, DestinationError, Folder
from harness.shipping.uploads import parts_prefix

QUIET_SECONDS = 3600.0
_OPEN = "open-"

# A trace's cassette is replaced as its spans arrive, and withdrawn if one of another name takes over its calls.
Change = Literal["grown", "replaced", "withdrawn"]


class _Arrival(msgspec.Struct):
    """How much of a file has arrived. The inode tells a file that grew from one that was replaced."""

    url: str
    inode: int
    length: int


def add(home: Home, name: str, *, is_open: bool = False, change: Change = "grown") -> None:
    """Mark a file as unsent. Each call makes a new mark, since an upload under way may have read the file already.

    The mark of an open cassette counts once its writer is gone, so that a killed run is shipped too.
    """
    (home.prepare(_folder(home)) / f"{name}.{_OPEN * is_open}{new_id()}-{change}.unsent").touch()


def unsent(home: Home) -> dict[str, list[Path]]:
    """The marks, by the name of the cassette or scores file."""
    marks: dict[str, list[Path]] = {}
    for mark in sorted(_folder(home).glob("*.unsent")):
        name, kind, _ = mark.name.rsplit(".", 2)
        if not (kind.startswith(_OPEN) and is_being_written(home.runs / name)):
            marks.setdefault(name, []).append(mark)
    return marks


def has_arrived(home: Home, name: str, url: str) -> bool:
    """Whether all of the file's lines are at `url`."""
    try:
        with (home.runs / name).open("rb") as file:
            length = _arrived(home, name, url, os.fstat(file.fileno()).st_ino)
            return not _lines_from(file, length)
    except FileNotFoundError:
        return True


def forget(home: Home, names: list[str]) -> None:
    for name in names:
        (_folder(home) / "progress" / name).unlink(missing_ok=True)


def unfinished(home: Home) -> set[str]:
    """The names of the files that have not arrived whole."""
    return {*unsent(home), *(mark.name for mark in (_folder(home) / "in-parts").glob("*"))}


def send(home: Home, destination: Destination, url: str, *, flush: bool) -> None:
    """After a `flush`, every file is whole under its own name."""
    with _only_sender(home) as prefix:
        uploader = _Uploader(home, destination, url, prefix)
        waiting = unsent(home).items()
        for name, marks in sorted(waiting, key=lambda each: _has_mark(each[1], "withdrawn")):  # after their successors
            if _has_mark(marks, "replaced"):  # the inode may not tell, since a file system uses it again
                forget(home, [name])
            if _has_mark(marks, "withdrawn"):
                uploader.withdraw(name)
            uploader.send(name, whole=flush)
            for mark in marks:
                mark.unlink(missing_ok=True)
        if flush:
            uploader.join_parts(quiet_seconds=-math.inf)


def tidy(home: Home, destination: Destination, url: str) -> None:
    """Replace the parts of each file that has been quiet for long with the whole file."""
    with _only_sender(home) as prefix:
        _Uploader(home, destination, url, prefix).join_parts(QUIET_SECONDS)


class _Uploader:
    def __init__(self, home: Home, destination: Destination, url: str, prefix: str) -> None:
        self.home, self.destination, self.url, self.prefix = home, destination, url, prefix
        self.progress = home.prepare(_folder(home) / "progress")
        self.in_parts = home.prepare(_folder(home) / "in-parts")

    def send(self, name: str, *, whole: bool) -> None:
        if not (self.home.runs / name).is_file():
            (self.in_parts / name).unlink(missing_ok=True)
            return
        with (self.home.runs / name).open("rb") as file:
            inode = os.fstat(file.fileno()).st_ino
            start = _arrived(self.home, name, self.url, inode)
            lines = _lines_from(file, start)
            if not (start and self._extend(name, start, lines, whole)):
                start, lines = 0, _lines_from(file, 0) if start else lines
                self._put_whole(name, lines)
        (self.progress / name).write_bytes(msgspec.json.encode(_Arrival(self.url, inode, start + len(lines))))

    def withdraw(self, name: str) -> None:
        forget(self.home, [name])
        with suppress(DestinationError):  # the credentials may only allow writing, and its calls count once anyway
            self.destination.remove(f"{self.prefix}/{name}")
            if (self.in_parts / name).exists():
                self.destination.remove_all(parts_prefix(self.prefix, name))

    def join_parts(self, quiet_seconds: float) -> None:
        for mark in _untouched(self.in_parts, quiet_seconds):
            self.send(mark.name, whole=True)

    def _extend(self, name: str, start: int, lines: bytes, whole: bool) -> bool:
        """False if the whole file must be sent instead."""
        if isinstance(self.destination, Folder):
            return self.destination.append(f"{self.prefix}/{name}", start, lines)
        if lines and not whole:
            (self.in_parts / name).touch()
            self.destination.put(f"{parts_prefix(self.prefix, name)}/{start}", lines)
        return not whole

    def _put_whole(self, name: str, lines: bytes) -> None:
        self.destination.put(f"{self.prefix}/{name}", lines)
        if (self.in_parts / name).exists():
            with suppress(DestinationError):  # the credentials may only allow writing, and parts do no harm
                self.destination.remove_all(parts_prefix(self.prefix, name))
            (self.in_parts / name).unlink()


@contextmanager
def _only_sender(home: Home) -> Iterator[str]:
    """Yields the home's own prefix, so that two homes which continue one conversation overwrite nothing."""
    # Without the lock, an older copy of a file could land after a newer one.
    with (home.prepare(_folder(home)) / "sender").open("a+") as sender, locked(sender):
        sender.seek(0)
        if not (prefix := sender.read().strip()):
            print(prefix := new_id(), file=sender, flush=True)
        yield prefix


def _has_mark(marks: list[Path], change: Change) -> bool:
    return any(mark.stem.endswith(change) for mark in marks)


def _arrived(home: Home, name: str, url: str, inode: int) -> int:
    with suppress(OSError, ValueError):
        arrival = msgspec.json.decode((_folder(home) / "progress" / name).read_bytes(), type=_Arrival)
        return arrival.length if (arrival.url, arrival.inode) == (url, inode) else 0
    return 0


def _lines_from(file: BinaryIO, start: int) -> bytes:
    """Without a last line that is still being written."""
    file.seek(start)
    data = file.read()
    return data[: data.rfind(b"\n") + 1]


def _untouched(folder: Path, seconds: float) -> list[Path]:
    return [path for path in folder.iterdir() if time.time() - path.stat().st_mtime >= seconds]


def _folder(home: Home) -> Path:
    return home.traces / "outbox"
