"""The SQL files beside this one, and the runs that they work on."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@cache
def sql(name: str) -> str:
    return (Path(__file__).parent / "sql" / f"{name}.sql").read_text(encoding="utf-8")


@dataclass
class ChosenRuns:
    """The runs that began in a period, or one run."""

    db: DuckDBPyConnection
    since: datetime | None = None
    until: datetime | None = None
    run_id: str | None = None

    def query(self, name: str, **parameters: object) -> list[tuple[Any, ...]]:
        chosen = {"since": self.since, "until": self.until, "run_id": self.run_id}
        return self.db.execute(sql("chosen") + sql(name), chosen | parameters).fetchall()
