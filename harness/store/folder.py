"""The cassettes of a home folder, as the index sees them."""

from __future__ import annotations

import logging
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from harness.cassette.reader import is_being_written, read
from harness.cassette.recording import Recording
from harness.cassette.scores_file import scores_path
from harness.core.errors import CassetteError
from harness.core.home import Home


@dataclass
class File:
    name: str
    stamp: int
    runs: list[Recording] = field(default_factory=list)
    problem: str | None = None

    def ids(self) -> list[tuple[str, bool]]:
        """Of its runs and the attempts that they sent, each with whether it is a run's."""
        return [(run.id, True) for run in self.runs] + [(a.request.id, False) for run in self.runs for a in run.spent]


def stamps(home: Home) -> dict[str, int]:
    """For each cassette, a number that changes when it does."""
    found: dict[str, int] = {}
    try:
        folder = os.open(home.runs, os.O_RDONLY | os.O_DIRECTORY)
    except (FileNotFoundError, NotADirectoryError):
        return found
    except OSError as error:
        raise CassetteError(f"Cannot read {home.runs}: {error.strerror}.") from None
    try:
        for name in os.listdir(folder):  # noqa: PTH208 (this loop is most of the cost of a query)
            if not name.endswith(".jsonl") or name[0] == ".":
                continue
            if not name.isprintable():
                logging.getLogger("harness").warning(f"Left out of the index until it is renamed: {name!r}")
                continue
            try:
                found[name] = stamp_of(home.runs / name)
            except OSError:
                continue  # pruned just now
    finally:
        os.close(folder)
    return found


def in_groups(home: Home, names: list[str], group_bytes: int) -> list[list[str]]:
    groups: list[list[str]] = []
    room = 0
    for name in names:
        if room <= 0:
            groups.append([])
            room = group_bytes
        groups[-1].append(name)
        with suppress(OSError):
            room -= (home.runs / name).stat().st_size
    return groups


def load(home: Home, name: str) -> File | None:
    """None if it is gone."""
    path = home.runs / name
    try:
        stamp = stamp_of(path)  # first, so that whatever is appended from now on counts as a change
    except OSError:
        return None
    file = File(name, stamp)
    try:
        file.runs = read(path).runs
    except CassetteError as error:
        file.problem = str(error)
    return file


def is_live(path: Path) -> bool:
    with suppress(OSError):
        return is_being_written(path)
    return False


def stamp_of(cassette: Path) -> int:
    statuses = [cassette.stat()]
    with suppress(OSError):
        statuses.append(scores_path(cassette).stat())
    return sum(status.st_ctime_ns + status.st_size for status in statuses)  # both only grow; the clock may be coarse
