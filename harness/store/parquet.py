"""Export the tables as Parquet: DEST/TABLE/day=2026-03-01/14.parquet, by the UTC hour at which each run began.

A run's rows can only be in one file of each table, and a file is replaced only if nobody changed it meanwhile. So no
repeat, crash or race between machines duplicates a row. `runs` is written last, and so says what has been exported.

DuckDB refuses a table's files if one lacks a column of the first, so those of an earlier release are given ours.
"""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from harness.core.files import write_whole
from harness.core.home import Home
from harness.core.jsonio import encode, fingerprint
from harness.shipping.destination import Destination, DestinationError, open_destination
from harness.store import schema
from harness.store.progress import counted


@dataclass
class Exported:
    runs: int = 0  # new at the destination, or newer than they were
    files: int = 0


def export(db: DuckDBPyConnection, home: Home, url: str) -> Exported:
    destination, exported = open_destination(url), Exported()
    # The memo only saves downloads: an hour is skipped if neither side has changed since it was last in step.
    memo_file = home.traces / "exports" / f"{fingerprint(ascii(url))}.json"
    memo, before = _read_memo(memo_file), _versions(destination)
    ours = dict(db.execute(schema.sql("export_hours")).fetchall())
    due = [part for part in ours if memo.get(part) != [ours[part], before.get(part, "absent")]]
    # The destination lists the hours that have all our columns, so that each is looked at once, by one machine.
    list_key = f"runs/.columns-{fingerprint({table: _columns(table) for table in schema.tables()})}"
    listed = _lines(destination.get(list_key))
    unlisted = sorted(before.keys() - listed, reverse=True)  # the first file last, so that readers never fail
    with tempfile.TemporaryDirectory() as scratch:
        for part in counted(unlisted, "Adding new columns to hours"):
            with _explaining(part, url):
                _Hour(db, destination, Path(scratch), part).add_columns(exported)
        for part in counted(due, "Exporting hours"):
            with _explaining(part, url):
                _Hour(db, destination, Path(scratch), part).export(exported, is_there=part in before)
    if done := {*unlisted, *due} - listed:
        destination.merge(list_key, lambda there: "\n".join(sorted(_lines(there) | done)).encode())
    after = _versions(destination) if due or unlisted else before
    with suppress(OSError):
        write_whole(memo_file, encode({part: [ours[part], after.get(part)] for part in ours}))
    return exported


@dataclass
class _Hour:
    db: DuckDBPyConnection
    destination: Destination
    scratch: Path
    name: str

    def export(self, exported: Exported, *, is_there: bool) -> None:
        theirs = self._as_relation(self.destination.get(f"runs/{self.name}") if is_there else None)
        self.db.execute("DELETE FROM fresh")
        [(fresh,)] = self.db.execute(schema.sql("export_fresh").format(theirs=theirs), {"part": self.name}).fetchall()
        exported.runs += fresh
        for table in reversed(schema.tables()):
            if fresh or table == "scores":
                exported.files += self.destination.merge(f"{table}/{self.name}", partial(self._merged, table))

    def add_columns(self, exported: Exported) -> None:
        for table in schema.tables():
            exported.files += self.destination.merge(f"{table}/{self.name}", partial(self._widened, table))

    def _widened(self, table: str, there: bytes | None) -> bytes | None:
        theirs, widened = self._as_relation(there), self.scratch / "widened.parquet"
        if there is None or set(_columns(table)) <= set(self.db.sql(f"FROM {theirs}").columns):
            return None
        self.db.execute(schema.sql("export_widen").format(table=table, theirs=theirs, widened=schema.literal(widened)))
        return widened.read_bytes()

    def _merged(self, table: str, there: bytes | None) -> bytes | None:
        merged = self.scratch / "merged.parquet"
        names = {"theirs": self._as_relation(there), "merged": schema.literal(merged)}
        if table == "scores":
            query = schema.sql("export_scores").format(part=schema.literal(self.name), **names)
            [(is_changed,)] = self.db.execute(query).fetchall()
        else:
            [(rows,)] = self.db.execute(schema.sql("export_merge").format(table=table, **names)).fetchall()
            is_changed = rows or there
        return merged.read_bytes() if is_changed else None

    def _as_relation(self, parquet: bytes | None) -> str:
        if parquet is None:
            return "(FROM fresh LIMIT 0)"
        (self.scratch / "theirs.parquet").write_bytes(parquet)
        return f"read_parquet({schema.literal(self.scratch / 'theirs.parquet')}, hive_partitioning = false)"


@contextmanager
def _explaining(part: str, url: str) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise DestinationError(f"Cannot merge into the files {part} in {url}: {error}") from None


def _columns(table: str) -> list[str]:
    return [column.name for column in schema.tables()[table]]


def _lines(data: bytes | None) -> set[str]:
    return set((data or b"").decode(errors="replace").splitlines())


def _versions(destination: Destination) -> dict[str, str]:
    files = (entry for entry in destination.entries("runs") if entry.key.endswith(".parquet"))
    return {entry.key.removeprefix("runs/"): entry.version for entry in files}


def _read_memo(path: Path) -> dict[str, object]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}
