"""Questions that the command line and the viewer ask of the index."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from duckdb import DuckDBPyConnection

from harness.store import schema
from harness.store.filters import RunFilter
from harness.store.rows.cells import Row

Order = Literal["newest", "oldest", "cost", "duration", "steps"]

_ORDERS: dict[Order, str] = {
    "newest": "started_at DESC",
    "oldest": "started_at",
    "cost": "cost_usd DESC NULLS LAST",
    "duration": "duration_ms DESC",
    "steps": "steps DESC",
}


def find_runs(db: DuckDBPyConnection, where: RunFilter, order: Order = "newest") -> list[str]:
    """The ids of all that match."""
    query = f"SELECT run_id FROM ({where.sql()}) ORDER BY {_ORDERS[order]}, run_id DESC"
    return [run_id for (run_id,) in db.execute(query, where.parameters()).fetchall()]


@dataclass
class Listing:
    total: int  # how many match
    columns: list[str]
    rows: list[Row]  # those asked for, each with its `scores`: a list of name, value, passed and model_labelled


def list_runs(
    db: DuckDBPyConnection, where: RunFilter, order: Order = "newest", limit: int | None = None, offset: int = 0
) -> Listing:
    """Whole rows of `runs`."""
    columns = "run_id, started_at, cost_usd, duration_ms, steps"
    db.execute(f"CREATE OR REPLACE TEMP TABLE listed AS SELECT {columns} FROM ({where.sql()})", where.parameters())
    return _page(db, "listed_runs", order, limit, offset)


def list_conversations(
    db: DuckDBPyConnection, where: RunFilter, order: Order = "newest", limit: int | None = None, offset: int = 0
) -> Listing:
    """A row for each conversation that has a matching turn, with the totals of all its turns."""
    db.execute(schema.sql("matching_conversations").format(matching_runs=where.sql()), where.parameters())
    return _page(db, "listed_conversations", order, limit, offset)


def _page(db: DuckDBPyConnection, rows_query: str, order: Order, limit: int | None, offset: int) -> Listing:
    """The temporary table `listed` holds every match, so that a search is made once for both the count and the page."""
    [(total,)] = db.execute("SELECT count(*) FROM listed").fetchall()
    query = schema.sql(rows_query).format(order=f"{_ORDERS[order]}, run_id DESC")
    rows = db.execute(query, {"limit": limit, "offset": offset}).fetchall()
    names = [column[0] for column in db.description]
    return Listing(total, names, [dict(zip(names, row, strict=True)) for row in rows])


def problems(db: DuckDBPyConnection) -> list[str]:
    """Why each cassette that is left out could not be read."""
    rows = db.execute("SELECT problem FROM internal.files WHERE problem IS NOT NULL ORDER BY name").fetchall()
    return [problem for (problem,) in rows]
