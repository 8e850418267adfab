"""Many runs' failures, grouped by cause."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.core.files import sql_of

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@dataclass(frozen=True)
class CauseGroup:
    cause: str
    subject: str
    runs: int
    not_completed: int
    cost_usd: float | None
    unpriced_calls: int
    latest_run_id: str
    latest_summary: str


def causes(database: DuckDBPyConnection) -> list[CauseGroup]:
    """The commonest first. Each run counts once."""
    query = sql_of(__package__, "causes")
    return [CauseGroup(*row) for row in database.execute(query).fetchall()]
