"""Remove runs. A cassette goes whole or not at all, since a later run in it may be built on an earlier one."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from duckdb import DuckDBPyConnection

from harness.cassette.reader import read
from harness.cassette.scores_file import scores_path
from harness.core.errors import CassetteError
from harness.core.home import Home
from harness.core.locks import locked
from harness.shipping import outbox
from harness.shipping.shipper import not_shipped
from harness.store import folder, pruned_spend, schema
from harness.store.filters import RunFilter
from harness.store.progress import counted
from harness.store.queries import settled_elsewhere


@dataclass
class Candidate:
    run_id: str
    status: str
    is_waiting: bool
    owner: str | None  # the run that it goes with, as a judge's run or one that a tool started
    spared: str | None = None  # why it stays


@dataclass
class PrunePlan:
    runs: dict[str, Candidate]
    files: list[tuple[str, int, list[str]]]  # those to remove: name, stamp and run ids


def plan(db: DuckDBPyConnection, home: Home, cutoff: datetime | None, tags: dict[str, str], *, ship: bool) -> PrunePlan:
    """Which runs go, and why the others stay. With `ship`, what has not reached the destination is sent first."""
    query = schema.sql("prunable").format(matching_runs=schema.sql("matching_runs"))
    rows = db.execute(query, RunFilter(tags=tags).parameters() | {"cutoff": cutoff}).fetchall()
    runs = {row[0]: Candidate(*row) for row in rows}
    files = db.execute(schema.sql("holdings")).fetchall()
    held = [name for name, _, run_ids in files if any(run_id in runs for run_id in run_ids)]
    names = {*held, *(scores_path(Path(name)).name for name in held)}
    kept, unsent = set(_kept_ids(home)), {scores_path(Path(name)) for name in not_shipped(home, names, send=ship)}
    unshipped = {run_id for name, _, run_ids in files if scores_path(Path(name)) in unsent for run_id in run_ids}
    for run in runs.values():
        still_waits = run.is_waiting and not settled_elsewhere([run.run_id], home)
        reasons = {"running": run.status == "running", "waiting": still_waits, "kept": run.run_id in kept}
        reasons["not yet shipped"] = run.run_id in unshipped
        run.spared = next((reason for reason, holds in reasons.items() if holds), None)
    while True:
        orphans = [run for run in runs.values() if run.owner and runs[run.owner].spared and not run.spared]
        for run in orphans:
            run.spared = "part of a run that stays"
        staying = {name: ids for name, _, ids in files if any(i not in runs or runs[i].spared for i in ids)}
        if not (staying or orphans):
            break
        files = [file for file in files if file[0] not in staying]
        for run in (runs[i] for ids in staying.values() for i in ids if i in runs):
            run.spared = run.spared or "in a cassette with a run that stays"
    return PrunePlan(runs, sorted(files, reverse=True))  # a branch before its trunk, whose scores it shares


def remove(db: DuckDBPyConnection, doomed: PrunePlan, home: Home) -> None:
    if doomed.files:
        pruned_spend.save(db, home, [run_id for _, _, run_ids in doomed.files for run_id in run_ids])
        try:
            _remove_all(doomed, home)
        finally:
            pruned_spend.revise(home)


def _remove_all(doomed: PrunePlan, home: Home) -> None:
    for name, stamp, run_ids in counted(doomed.files, "Removing cassettes"):
        try:
            if any(doomed.runs[run_id].spared for run_id in run_ids):  # another copy of it was in use
                raise BlockingIOError
            _remove_cassette(home, name, stamp, run_ids)
        except BlockingIOError:
            for run_id in run_ids:
                doomed.runs[run_id].spared = "in use"
        except FileNotFoundError:
            continue
        except OSError as error:
            raise CassetteError(f"Cannot remove {error.filename}: {error.strerror}.") from None


def _remove_cassette(home: Home, name: str, stamp: int, run_ids: list[str]) -> None:
    """The cassette goes last, so that pruning again finishes what was interrupted."""
    path = home.runs / name
    with path.open("rb") as file, locked(file, patience=0):
        if (now := folder.look_at(home, name)) and now.stamp != stamp:
            raise BlockingIOError
        for run_id in run_ids:
            (home.logs / f"{run_id}.jsonl").unlink(missing_ok=True)
            (home.runs / f"{run_id}.ref").unlink(missing_ok=True)
            (home.sealed / run_id).unlink(missing_ok=True)
        if (trunk := scores_path(path).with_suffix(".jsonl")) == path or not trunk.exists():
            scores_path(path).unlink(missing_ok=True)
        path.unlink()
        outbox.forget(home, [name, scores_path(path).name])


def _kept_ids(home: Home) -> Iterator[str]:
    beside_runs = (entry for entry in home.kept.glob("*") if entry != home.runs)
    for path in (path for entry in beside_runs for path in (entry, *entry.rglob("*")) if path.suffix == ".jsonl"):
        try:
            yield from (run.id for run in read(path).runs)
        except CassetteError as error:
            logging.getLogger("harness").warning(f"This kept cassette spares no run: {error}")
