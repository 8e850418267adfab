"""Find the run that a user means: by path, kept name, `last`, or part of a run or trace id.

A cassette in `cassettes/runs/` is named after its first run. Each later run in it has a small `ID.ref` file that
names the cassette, which saves a search. Where a home has two copies of a run, its `.ref` names the fuller one.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from harness.cassette.reader import Cassette, read
from harness.cassette.recording import Recording
from harness.core.errors import CassetteError
from harness.core.home import Home

_ID_PART = re.compile(r"[0-9A-Za-z_-]+")


def locate(reference: str | os.PathLike[str], home: Home) -> Recording:
    """Where a file holds several runs, its last."""
    return locate_all(reference, home)[-1]


def locate_all(reference: str | os.PathLike[str], home: Home) -> list[Recording]:
    """All the runs of a file or kept name, or the one run of an id. `FILE#N` is the Nth run of a file."""
    text = os.fspath(reference)
    name, _, ordinal = text.rpartition("#")
    if text == "last":
        return [_last(home)]
    if path := _file(text, home):
        return _runs_in(path)
    if ordinal.isdecimal() and (path := _file(name, home)):
        runs = _runs_in(path)
        if not 1 <= int(ordinal) <= len(runs):
            raise CassetteError(f"{path} holds {len(runs)} runs, so there is no #{ordinal}.")
        return [runs[int(ordinal) - 1]]
    if not _ID_PART.fullmatch(text):
        raise CassetteError(f"There is no cassette at {text!r}, and none kept under that name in {home.kept}.")
    return [_by_id(text, home)]


def cassette_of(run_id: str, home: Home) -> Path | None:
    """With no search, so it is quick in a home of any size."""
    if not (len(run_id) <= 64 and _ID_PART.fullmatch(run_id)):
        return None
    with suppress(OSError):
        if (named := home.runs / Path((home.runs / f"{run_id}.ref").read_text().strip()).name).is_file():
            return named
    return own if (own := home.cassette(run_id)).is_file() else None


def by_whole_id(run_id: str, home: Home, read: Callable[[Path], Cassette] = read) -> Recording | None:
    """If someone renamed a file, its new name stands for its last run."""
    runs = read(path).by_id if (path := cassette_of(run_id, home)) else {}
    return runs.get(run_id) or next(reversed(runs.values()), None)


def turn_before(run: Recording, home: Home) -> Recording | None:
    """Also where the conversation branched into another file."""
    return run.earlier or by_whole_id(run.started.after_run_id or "", home)


def turns_up_to(run: Recording, home: Home) -> list[Recording]:
    """A run and the turns that led to it, oldest first."""
    turns = {run.id: run}
    while (earlier := turn_before(run, home)) and earlier.id not in turns:
        run = turns[earlier.id] = earlier
    return list(reversed(turns.values()))


def captured_with(run: Recording) -> list[Recording]:
    """All the runs of the program's execution or the vcrpy file that a run is from. For any other run, itself."""
    capture_id = run.started.capture_id
    runs = read(run.path).runs if capture_id and run.path else []
    return [each for each in runs if each.started.capture_id == capture_id] or [run]


def captured_before(run: Recording) -> Recording | None:
    """The run that began before it in its capture, which may have left its system prompt in the provider's cache."""
    return next((before for before, each in pairwise(captured_with(run)) if each.id == run.id), None)


def last_to_end(runs: Sequence[Recording]) -> Recording:
    """Of a program's runs, it is the one that has the exit status."""
    return max(reversed(runs), key=lambda run: run.events[-1].time)


def note_later_run(home: Home, run_id: str, cassette: Path) -> None:
    with suppress(OSError):
        (home.runs / f"{run_id}.ref").write_text(cassette.name)


def _file(text: str, home: Home) -> Path | None:
    candidates = (Path(text).expanduser(), home.kept / f"{text}.jsonl")
    return next((path.absolute() for path in candidates if os.path.isfile(path)), None)  # noqa: PTH113 (never raises)


def _runs_in(path: Path) -> list[Recording]:
    if runs := read(path).runs:
        return runs
    raise CassetteError(f"{path} holds no run.")


def _ids(home: Home) -> list[str]:
    names = os.listdir(home.runs) if home.runs.is_dir() else []  # noqa: PTH208 (100,000 Paths are slow)
    return sorted({name.rpartition(".")[0] for name in names if name.endswith((".jsonl", ".ref"))})


def _named(name: str, home: Home) -> Recording | None:
    """Also for a file that someone copied in under a name that is no id."""
    runs = [] if _ID_PART.fullmatch(name) or not home.cassette(name).is_file() else read(home.cassette(name)).runs
    return (by_whole_id(runs[-1].id, home) or runs[-1]) if runs else by_whole_id(name, home)


def _last(home: Home) -> Recording:
    """A run that a tool started is newer than the run around it, which is the one that the user made."""
    for name in reversed(_ids(home)):
        if run := _named(name, home):
            while run.started.outer_run_id and (outer := _named(run.started.outer_run_id, home)):
                run = outer
            return last_to_end(captured_with(run))
    raise CassetteError(f"There are no runs in {home.runs} yet. Try `harness demo` or `harness run`.")


def _by_id(part: str, home: Home) -> Recording:
    if run := by_whole_id(part, home):
        return run
    names = _ids(home)
    by_name = [run for name in [name for name in names if part in name][-6:] if (run := _named(name, home))]
    matching = by_name or [by_whole_id(run.id, home) or run for run in _search(part, names, home)]
    found = list({run.id: run for run in matching}.values())
    if not found:
        raise CassetteError(f"No run in {home.runs} matches {part!r}. `harness runs` lists them.")
    if len(found) > 1:
        some = ", ".join(run.id for run in found[:5])
        raise CassetteError(f"{part!r} matches several runs, such as {some}. Give more of the id.")
    return found[0]


def _search(part: str, names: list[str], home: Home) -> list[Recording]:
    """Look inside the files, for a trace id or a run that has lost its .ref file."""
    mention = re.compile(rb'"(?:run|trace)_id": ?"[\w-]*' + re.escape(part.encode()))
    paths = filter(Path.is_file, map(home.cassette, names))
    runs = (run for path in paths if mention.search(path.read_bytes()) for run in read(path).runs)
    return [run for run in runs if part in run.id or part in run.started.trace_id]
