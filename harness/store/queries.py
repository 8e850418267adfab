"""Questions that the command line and the viewer ask of the index."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from duckdb import DuckDBPyConnection

from harness.cassette.claims import is_settled_in_copies
from harness.cassette.locate import by_whole_id
from harness.core.home import Home
from harness.store import schema
from harness.store.filters import RunFilter
from harness.store.rows.cells import Row

Order = Literal["newest", "oldest", "cost", "duration", "steps"]

_ORDERS: dict[Order, str] = {
    "newest": "started_at DESC, run_id DESC",
    "oldest": "started_at, run_id",
    "cost": "cost_usd DESC NULLS LAST, run_id DESC",
    "duration": "duration_ms DESC, run_id DESC",
    "steps": "steps DESC, run_id DESC",
}


def find_runs(db: DuckDBPyConnection, where: RunFilter, order: Order = "newest") -> list[str]:
    """The ids of all that match."""
    query = f"SELECT run_id FROM ({where.sql()}) ORDER BY {_ORDERS[order]}"
    return [run_id for (run_id,) in db.execute(query, where.parameters()).fetchall()]


def settled_elsewhere(waiting: Iterable[str], home: Home) -> tuple[str, ...]:
    """Those of these runs whose calls a fork or a kept copy has settled, which the index does not know."""
    return tuple(each for each in waiting if (run := by_whole_id(each, home)) and is_settled_in_copies(run, home))


def without_settled(db: DuckDBPyConnection, where: RunFilter, home: Home) -> RunFilter:
    """Narrows a filter for waiting runs to those in which someone can still decide."""
    if where.status != "waiting":
        return where
    return replace(where, except_ids=settled_elsewhere(find_runs(db, RunFilter(status="waiting")), home))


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
    query = schema.sql(rows_query).format(order=_ORDERS[order])
    rows = db.execute(query, {"limit": limit, "offset": offset}).fetchall()
    names = [column[0] for column in db.description]
    return Listing(total, names, [dict(zip(names, row, strict=True)) for row in rows])


def problems(db: DuckDBPyConnection) -> list[str]:
    """Why each cassette that is left out could not be read."""
    rows = db.execute("SELECT problem FROM internal.files WHERE problem IS NOT NULL ORDER BY name").fetchall()
    return [problem for (problem,) in rows]
