"""The cassettes of a home folder, as the index sees them. A cassette and its scores count as one file."""

from __future__ import annotations

import logging
import os
from contextlib import suppress
from dataclasses import dataclass, field

from harness.cassette import scores_file
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.core.errors import CassetteError
from harness.core.home import Home


@dataclass
class File:
    name: str
    stamp: int
    runs: list[Recording] = field(default_factory=list)
    problem: str | None = None

    def ids(self) -> list[tuple[str, bool]]:
        """The ids of its runs and of the attempts that they sent, each with whether it is a run's id."""
        return [(run.id, True) for run in self.runs] + [(a.request.id, False) for run in self.runs for a in run.spent]


def stamps(home: Home) -> dict[str, int]:
    """For each cassette, a number that changes when it does. This takes a system call for each."""
    cassettes: dict[str, int] = {}
    scores: dict[str, int] = {}
    try:
        with os.scandir(home.runs) as entries:
            for entry in entries:
                try:
                    if (name := entry.name).endswith(".jsonl") and name[0] != ".":
                        cassettes[name] = _stamp(entry.stat())
                    elif name.endswith(scores_file.SUFFIX):
                        scores[name.removesuffix(scores_file.SUFFIX)] = _stamp(entry.stat())
                except OSError:
                    continue  # pruned just now
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise CassetteError(f"Cannot read {home.runs}: {error.strerror}.") from None
    for name in [name for name in cassettes if not name.isprintable()]:
        logging.getLogger("harness").warning(f"Left out of the index until it is renamed: {name!r}")
        del cassettes[name]
    for name in cassettes if scores else ():
        cassettes[name] += scores.get(scores_file.trunk_name(name.removesuffix(".jsonl")), 0)
    return cassettes


def change_token(home: Home) -> str:
    """Differs after any cassette or score has changed."""
    return str(sum(stamps(home).values()))


def look_at(home: Home, name: str) -> File | None:
    """The file's stamp, without its runs. None if the file is gone."""
    try:
        statuses = [(home.runs / name).stat()]
    except OSError:
        return None
    with suppress(OSError):
        statuses.append(scores_file.scores_path(home.runs / name).stat())
    return File(name, sum(map(_stamp, statuses)))


def load(home: Home, name: str) -> File | None:
    """The file is stamped before it is read, so that whatever is appended meanwhile counts as a change."""
    if file := look_at(home, name):
        try:
            scores_file.records_beside(home.runs / name)
            file.runs = read(home.runs / name).runs
        except CassetteError as error:
            file.problem = str(error)
    return file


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


def _stamp(status: os.stat_result) -> int:
    return status.st_ctime_ns + status.st_size  # both only grow, and the clock may be coarse
