"""Questions that the command line and the viewer ask of the index."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from duckdb import DuckDBPyConnection

from harness.core.jsonio import well_formed
from harness.store import schema
from harness.store.rows import Row

Order = Literal["newest", "oldest", "cost", "duration", "steps"]

_ORDERS: dict[Order, str] = {
    "newest": "started_at DESC",
    "oldest": "started_at",
    "cost": "cost_usd DESC NULLS LAST",
    "duration": "duration_ms DESC",
    "steps": "steps DESC",
}


@dataclass(frozen=True)
class RunFilter:
    status: str | None = None
    agent: str | None = None
    model: str | None = None  # the start of the name of any model that it called
    origin: str | None = None
    conversation: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    since: datetime | None = None
    until: datetime | None = None
    search: str | None = None  # in prompts, answers and tool results, in any case

    def parameters(self) -> dict[str, Any]:
        tags = [{"key": key, "value": value} for key, value in self.tags.items()]
        return {name: well_formed(value) or None for name, value in (vars(self) | {"tags": tags}).items()}


def find_runs(db: DuckDBPyConnection, where: RunFilter, order: Order = "newest") -> list[str]:
    """The ids of all that match, so that a search is made once for both the count and a page."""
    query = f"SELECT run_id FROM ({schema.sql('matching_runs')}) ORDER BY {_ORDERS[order]}, run_id DESC"
    return [run_id for (run_id,) in db.execute(query, where.parameters()).fetchall()]


def rows_of(db: DuckDBPyConnection, run_ids: list[str]) -> list[Row]:
    """Whole rows of `runs`, in the same order."""
    rows = db.execute("FROM runs WHERE run_id IN (SELECT unnest(?::VARCHAR[]))", [run_ids]).fetchall()
    names, by_id = [column.name for column in schema.tables()["runs"]], {row[0]: row for row in rows}
    return [dict(zip(names, by_id[run_id], strict=True)) for run_id in run_ids]


def problems(db: DuckDBPyConnection) -> list[str]:
    """Why each cassette that is left out could not be read."""
    rows = db.execute("SELECT problem FROM internal.files WHERE problem IS NOT NULL ORDER BY name").fetchall()
    return [problem for (problem,) in rows]
