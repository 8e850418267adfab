"""Copies of one run that come from several homes.

A copy that only lacks some of another's events is stale. If each has events of its own, the run went on twice: both
were paid for, so both stay, the later arrival as `NAME~2.jsonl`. The run's id then finds the fuller one.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from pathlib import Path

from harness.cassette import scores_file
from harness.cassette.locate import cassette_of, note_later_run
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.cassette.scores import Annotation
from harness.cassette.writer import save
from harness.core.errors import CassetteError
from harness.core.files import write_whole
from harness.core.home import Home
from harness.core.locks import lock
from harness.events import Event, Warned


@dataclass
class Received:
    path: Path | None = None  # where it was stored, unless all of it was here already
    warnings: list[str] = field(default_factory=list)


def fullness(run: Recording) -> tuple[object, ...]:
    """A sort key for the copies of a run. The run's id finds the copy that sorts last."""
    return run.status == "completed", len(run.events), run.events[-1].time


def joined(run: Recording, other: Recording) -> Recording:
    """`run` with the events that only `other` has, put in where the two part, so that totals count both."""
    if not _went_on_twice(run, other):
        return run
    ours, theirs = _keys([run]), _keys([other])
    parting = next(position for position, event in enumerate(run.events) if _key(event) not in theirs)
    added = [event for event in other.events if _key(event) not in ours]
    warned = Warned("went_on_twice", _warning(run.id), run_id=run.id, time=added[0].time)
    return replace(run, events=[*run.events[:parting], warned, *added, *run.events[parting:]])


def receive(home: Home, runs: Sequence[Recording], data: bytes | None = None) -> Received:
    """Store runs from elsewhere as one cassette, losing nothing that is here. `data` is their encoding, if at hand."""
    loaded_from = {run.id: path for run in runs if (path := cassette_of(run.id, home))}
    related = list(dict.fromkeys(branch for path in loaded_from.values() for branch in _branches(path)))
    here = {path: {copy.id: copy for copy in read(path).runs} for path in related}
    copies = {run.id: [held[run.id] for held in here.values() if run.id in held] for run in runs}
    twice = [run.id for run in runs if any(_went_on_twice(run, copy) for copy in copies[run.id])]
    received = Received(warnings=[_warning(run_id) for run_id in twice])
    if all(any(_keys([run]) <= _keys([copy]) for copy in copies[run.id]) for run in runs):
        return received
    arriving = _keys(runs)
    stale = next((path for path, held in here.items() if _keys(list(held.values())) <= arriving), None)
    path = received.path = stale or _unused_branch(related[0] if related else home.cassette(runs[0].id))
    with _unless_changed(path, arriving):
        write_whole(path, data) if data else save(path, (event for run in runs for event in run.events))
    for run in runs:
        before = loaded_from.get(run.id, home.cassette(run.id))
        if before != path and all(fullness(run) > fullness(copy) for copy in copies[run.id]):
            scores_file.merge(path, scores_file.records_beside(before).get(run.id, ()))
            note_later_run(home, run.id, path)
    return received


def receive_scores(home: Home, records: Sequence[Annotation]) -> int:
    """Store scores and tags, and return how many were new. Those of an absent run are left out, with a warning."""
    cassettes = {run_id: cassette_of(run_id, home) for run_id in {record.run_id for record in records}}
    by_cassette: dict[Path | None, list[Annotation]] = {}
    for record in records:
        by_cassette.setdefault(cassettes[record.run_id], []).append(record)
    if strays := by_cassette.get(None):
        logging.getLogger("harness").warning(f"Left out the scores of run {strays[0].run_id}, which is not here.")
    return sum(scores_file.merge(cassette, its) for cassette, its in by_cassette.items() if cassette)


def _key(event: Event) -> tuple[object, ...]:
    """Identifies an event in every copy of its run, whatever was masked in one."""
    return event.run_id, event.type, event.at, getattr(event, "id", None) or event.time


def _keys(runs: Sequence[Recording]) -> set[tuple[object, ...]]:
    return {_key(event) for run in runs for event in run.events}


def _went_on_twice(one: Recording, other: Recording) -> bool:
    ours, theirs = _keys([one]), _keys([other])
    return _key(one.started) == _key(other.started) and not (ours <= theirs or theirs <= ours)


def _warning(run_id: str) -> str:
    return f"Run {run_id} went on twice, in two homes, so a tool may have run twice. Totals count the calls of both."


def _branch_names(cassette: Path) -> Iterator[Path]:
    trunk = scores_file.trunk_name(cassette.stem)
    return (cassette.with_stem(trunk if number == 1 else f"{trunk}~{number}") for number in count(1))


def _branches(cassette: Path) -> list[Path]:
    return [*takewhile(Path.exists, _branch_names(cassette)), cassette]


def _unused_branch(cassette: Path) -> Path:
    return next(path for path in _branch_names(cassette) if not path.exists())


@contextmanager
def _unless_changed(path: Path, arriving: set[tuple[object, ...]]) -> Iterator[None]:
    """Keeps writers out of a cassette that is being replaced."""
    if not path.exists():
        yield
        return
    with path.open("rb") as file:
        try:
            lock(file, patience=0)
            if not _keys(read(path).runs) <= arriving:
                raise BlockingIOError
        except BlockingIOError:
            raise CassetteError(f"A run is writing {path}. Import it again when that has ended.") from None
        yield
