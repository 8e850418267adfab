"""Bring the tables up to date with the cassettes, reading only what is new.

- A file's rows are replaced as a whole, in one transaction with the note that it was read. So indexing may die at any
  moment, and the next one carries on from there.
- Files that share a run or an attempt are always indexed together, so the result is the same as that of a rebuild.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from operator import itemgetter

import duckdb
from duckdb import DuckDBPyConnection
from msgspec import structs

from harness.cassette.recording import Recording
from harness.events import Event, ModelFinished, ModelRequested
from harness.home import Home
from harness.jsonio import fingerprint
from harness.pricing.prices import Prices
from harness.store import folder, schema
from harness.store.folder import File
from harness.store.progress import counted
from harness.store.rows import Rows, tabulate

BATCH_BYTES = 32 * 2**20

_UNFIT_VALUE = (duckdb.DataError, duckdb.InvalidInputException, ValueError, TypeError, OverflowError)


@dataclass
class Indexer:
    home: Home
    prices: Prices
    analyse: Callable[[Recording, Recording | None], Rows]  # takes a run and the one that it continues
    macros: str = ""  # SQL that is run after the schema

    @cached_property
    def layout(self) -> str:
        """An index with another layout is rebuilt. The rows hold paths, and the analyses change with a release."""
        definitions = schema.sql("schema"), schema.sql("bookkeeping"), self.macros
        return fingerprint([definitions, version("replay-harness"), ascii(self.home.root.resolve())])

    @cached_property
    def _price_list(self) -> str:
        return fingerprint([self.prices.own, version("genai-prices")])

    def fits(self, db: DuckDBPyConnection) -> bool:
        with suppress(duckdb.CatalogException, duckdb.BinderException):
            return db.execute("SELECT layout FROM internal.state").fetchall() == [(self.layout,)]
        return False

    def create(self, db: DuckDBPyConnection) -> None:
        db.begin()
        schema.create(db)
        db.execute(self.macros)
        db.execute("INSERT INTO internal.state (layout) VALUES (?)", [self.layout])
        db.commit()

    def stale(self, db: DuckDBPyConnection) -> list[str]:
        """The files that are new, changed or gone, whose writer has died, or that may have a price by now."""
        on_disk = folder.stamps(self.home)
        known = dict(db.execute("SELECT name, stamp FROM internal.files").fetchall())
        names = set() if known == on_disk else {name for name, _ in known.items() ^ on_disk.items()}
        live = db.execute("SELECT name FROM internal.files WHERE live").fetchall()
        names.update(name for (name,) in live if not folder.is_live(self.home.runs / name))
        repriced = db.execute("SELECT name FROM internal.files WHERE priced_with <> ?", [self._price_list])
        return sorted(names.union(name for (name,) in repriced.fetchall()))

    def update(self, db: DuckDBPyConnection, names: list[str]) -> None:
        batch, size = [], 0
        for name in counted(names, "Indexing cassettes"):
            batch.append(folder.load(self.home, name))
            if (size := size + batch[-1].size) >= BATCH_BYTES:
                self._commit(db, batch)
                batch, size = [], 0
        if batch:
            self._commit(db, batch)

    def _commit(self, db: DuckDBPyConnection, batch: list[File]) -> None:
        files = self._with_sharers(db, batch)
        db.begin()
        try:
            self._forget(db, [file.name for file in files])
            self._insert(db, [file for file in files if file.stamp is not None])
        except _UNFIT_VALUE as error:
            db.rollback()
            if len(batch) > 1:
                self._commit(db, batch[: len(batch) // 2])
                self._commit(db, batch[len(batch) // 2 :])
            elif batch[0].runs:
                problem = f"{self.home.runs / batch[0].name} holds a value that fits no column: {error}"
                self._commit(db, [replace(batch[0], runs=[], problem=problem)])
            else:
                raise
        else:
            db.commit()

    def _with_sharers(self, db: DuckDBPyConnection, batch: list[File]) -> list[File]:
        files, latest = {file.name: file for file in batch}, batch
        while latest:
            given = {"files": [file.name for file in latest], "ids": [key for f in latest for key, _ in f.ids()]}
            sharers = db.execute(schema.sql("sharing_files"), given).fetchall()
            latest = [folder.load(self.home, name) for (name,) in sharers if name not in files]
            files |= {file.name: file for file in latest}
        return list(files.values())

    def _forget(self, db: DuckDBPyConnection, names: list[str]) -> None:
        run_ids = [run_id for (run_id,) in db.execute(schema.sql("runs_of_files"), {"files": names}).fetchall()]
        for table in schema.tables():
            schema.delete(db, table, "run_id", run_ids)
        schema.delete(db, "internal.ids", "file", names)
        schema.delete(db, "internal.files", "name", names)

    def _insert(self, db: DuckDBPyConnection, files: list[File]) -> None:
        values = {table: itemgetter(*(c.name for c in columns)) for table, columns in schema.tables().items()}
        rows: dict[str, list[tuple[object, ...]]] = {table: [] for table in values}
        latest: dict[tuple[object, str], Recording] = {}
        for recorded in _counted_once(run for file in files for run in file.runs):
            run = priced(recorded, self.prices)
            conversation = run.path, run.started.conversation_id or run.id
            earlier = latest.get(conversation) if run.started.history.length else None
            latest[conversation] = run
            for table, new in (tabulate(run) | self.analyse(run, earlier)).items():
                rows[table] += map(values[table], new)
        for table in rows:
            _append(db, table, rows[table])
        _append(db, "internal.ids", [(file.name, *key) for file in files for key in file.ids()])
        _append(db, "internal.files", [self._note(file) for file in files])

    def _note(self, file: File) -> tuple[object, ...]:
        live = any(run.status == "running" for run in file.runs)
        priced_with = self._price_list if any(run.unpriced_calls for run in file.runs) else None
        return file.name, file.stamp, live, priced_with, file.problem


def priced(run: Recording, prices: Prices) -> Recording:
    """With today's prices for the calls that were recorded without a cost."""
    billed = {a.request.id: prices.bill(a.request, a.result) for a in run.spent if a.result and a.cost_usd is None}
    if not billed:
        return run
    return replace(run, events=[billed.get(e.id, e) if isinstance(e, ModelFinished) else e for e in run.events])


def _counted_once(runs: Iterable[Recording]) -> Iterator[Recording]:
    """The fullest copy of each run. An attempt belongs to the first run that has it, and is a copy in any other."""
    run_ids: set[str] = set()
    attempt_ids: set[str] = set()
    for run in sorted(runs, key=lambda run: (run.started.time, run.id, -len(run.events), str(run.path))):
        if run.id not in run_ids:
            run_ids.add(run.id)
            sent = {attempt.request.id for attempt in run.spent}
            taken = sent & attempt_ids
            attempt_ids |= sent
            yield replace(run, events=[_as_copy(event, taken) for event in run.events]) if taken else run


def _as_copy(event: Event, attempt_ids: set[str]) -> Event:
    is_taken = isinstance(event, ModelRequested | ModelFinished) and event.id in attempt_ids
    return structs.replace(event, copied=True) if is_taken else event


def _append(db: DuckDBPyConnection, table: str, rows: list[tuple[object, ...]]) -> None:
    if rows:
        with db.appender(table) as appender:
            appender.append_rows(rows)
