"""What pruned runs cost, so that past totals stay. It keeps amounts, models and agents, and no text, tag or id."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from harness.core.files import replacing
from harness.core.home import Home
from harness.core.ids import new_id
from harness.store import schema

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def save(db: DuckDBPyConnection, home: Home, run_ids: list[str]) -> None:
    """Call this before the runs are removed. A run that stays after all is not counted twice."""
    with replacing(home.prepare(_folder(home)) / f"{new_id()}.parquet") as draft:
        db.execute(schema.sql("save_pruned_calls").format(file=schema.literal(draft)), {"run_ids": run_ids})


def load(db: DuckDBPyConnection, home: Home) -> None:
    if files := [str(path) for path in _folder(home).glob("[!.]*.parquet")]:
        db.execute("INSERT INTO internal.pruned_calls BY NAME SELECT DISTINCT * FROM read_parquet(?)", [files])


def revision(home: Home) -> int:
    """The index is built anew when this changes, since a deleted row's text would stay in the file's bytes."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return _folder(home).stat().st_mtime_ns
    return 0


def revise(home: Home) -> None:
    _folder(home).touch()


def _folder(home: Home) -> Path:
    return home.runs / "pruned"
