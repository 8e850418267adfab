"""The SQL files beside this one, and the runs that they work on."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from harness.core.files import sql_of

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


sql = partial(sql_of, __package__)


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
