"""Questions that the command line and the viewer ask of the index."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from duckdb import DuckDBPyConnection

from harness.jsonio import well_formed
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


def list_runs(
    db: DuckDBPyConnection, where: RunFilter, order: Order = "newest", limit: int | None = None, offset: int = 0
) -> list[Row]:
    """Whole rows of `runs`."""
    query = f"{schema.sql('matching_runs')} ORDER BY {_ORDERS[order]}, run_id DESC LIMIT $limit OFFSET $offset"
    rows = db.execute(query, where.parameters() | {"limit": limit, "offset": offset}).fetchall()
    names = [column.name for column in schema.tables()["runs"]]
    return [dict(zip(names, row, strict=True)) for row in rows]


def count_runs(db: DuckDBPyConnection, where: RunFilter) -> int:
    [(number,)] = db.execute(f"SELECT count(*) FROM ({schema.sql('matching_runs')})", where.parameters()).fetchall()
    return int(number)


def problems(db: DuckDBPyConnection) -> list[str]:
    """Why each cassette that is left out could not be read."""
    rows = db.execute("SELECT problem FROM internal.files WHERE problem IS NOT NULL ORDER BY name").fetchall()
    return [problem for (problem,) in rows]
