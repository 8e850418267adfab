"""Bring the tables up to date with the cassettes, reading only what is new.

- A file's rows are replaced as a whole, in one transaction with the note that it was read. So indexing may die at any
  moment, and the next one carries on from there.
- Files that share a run or an attempt are always indexed together, so the result is the same as that of a rebuild.
"""

from __future__ import annotations

from contextlib import closing, suppress
from importlib.metadata import version

import duckdb
from duckdb import DuckDBPyConnection

from harness.cassette.reader import is_being_written
from harness.core.home import Home
from harness.core.jsonio import fingerprint
from harness.providers.prices import Prices
from harness.store import folder, pruned_spend, schema
from harness.store.batch import Batch, BatchReader, read_ahead
from harness.store.progress import counted

BATCH_BYTES = 8 * 2**20

_UNFIT_VALUE = (duckdb.DataError, duckdb.InvalidInputException, ValueError, TypeError, OverflowError)


class Indexer:
    def __init__(self, home: Home, prices: Prices) -> None:
        self.home = home
        self._reader = BatchReader(home, prices, fingerprint([prices.own, version("genai-prices")]))
        # An index with another layout is rebuilt. The rows hold paths, and the analyses change with a release.
        self._layout = fingerprint([schema.definitions(), version("replay-harness"), ascii(home.root.resolve())])

    def fits(self, db: DuckDBPyConnection) -> bool:
        with suppress(duckdb.CatalogException, duckdb.BinderException):
            return db.execute("SELECT layout FROM internal.state").fetchall() == [(self._layout_now(),)]
        return False

    def create(self, db: DuckDBPyConnection) -> None:
        db.begin()
        schema.create(db)
        db.execute("INSERT INTO internal.state (layout) VALUES (?)", [self._layout_now()])
        pruned_spend.load(db, self.home)
        db.commit()

    def _layout_now(self) -> str:
        return f"{self._layout} {pruned_spend.revision(self.home)}"

    def stale(self, db: DuckDBPyConnection) -> list[str]:
        """The files that are new, changed or gone, whose writer has died, or that may have a price by now."""
        on_disk, known = folder.stamps(self.home), db.execute("SELECT name, stamp FROM internal.files").fetchall()
        names = {name for name, stamp in known if on_disk.pop(name, None) != stamp} | on_disk.keys()
        live = db.execute("SELECT name FROM internal.files WHERE live").fetchall()
        names.update(name for (name,) in live if not is_being_written(self.home.runs / name))
        repriced = db.execute("SELECT name FROM internal.files WHERE priced_with <> ?", [self._reader.price_list])
        return sorted(names.union(name for (name,) in repriced.fetchall()))

    def update(self, db: DuckDBPyConnection, names: list[str]) -> None:
        groups = folder.in_groups(self.home, names, BATCH_BYTES)
        with closing(read_ahead(self._reader, groups)) as batches:
            for group in counted(groups, "Indexing cassettes", len):
                self._index(db, group, next(batches))

    def _index(self, db: DuckDBPyConnection, names: list[str], batch: Batch | None = None) -> None:
        try:
            self._commit(db, self._with_sharers(db, batch or self._reader.read(names)))
        except _UNFIT_VALUE as error:
            if len(names) > 1:
                self._index(db, names[: len(names) // 2])
                self._index(db, names[len(names) // 2 :])
            else:
                refused = self._reader.refuse(names[0], f"holds a value that fits no column: {error}")
                sharers = self._sharers(db, refused)
                self._commit(db, refused)
                if sharers:
                    self._index(db, sharers)

    def _with_sharers(self, db: DuckDBPyConnection, batch: Batch) -> Batch:
        while sharers := self._sharers(db, batch):
            batch = self._reader.read(batch.names + sharers)
        return batch

    def _sharers(self, db: DuckDBPyConnection, batch: Batch) -> list[str]:
        given = {"files": batch.names, "ids": batch.ids}
        return sorted({name for (name,) in db.execute(schema.sql("sharing_files"), given).fetchall()} - {*batch.names})

    def _commit(self, db: DuckDBPyConnection, batch: Batch) -> None:
        old_runs = db.execute(schema.sql("runs_of_files"), {"files": batch.names}).fetchall()
        db.begin()
        try:
            for table in schema.tables_of_runs():
                schema.delete(db, table, "run_id", (run_id for (run_id,) in old_runs))
            schema.delete(db, "internal.ids", "file", batch.names)
            schema.delete(db, "internal.files", "name", batch.names)
            for table, rows in batch.rows.items():
                if rows:
                    with db.appender(table) as appender:
                        appender.append_rows(rows)
        except _UNFIT_VALUE:
            db.rollback()
            raise
        db.commit()
