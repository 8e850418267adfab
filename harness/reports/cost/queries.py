"""The SQL files beside this one, and the runs that they work on."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from harness.core.files import sql_of
from harness.store.filters import RunFilter

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


sql = partial(sql_of, __package__)


@dataclass
class ChosenRuns:
    """The runs that a report covers: those that match `where`, and are among `run_ids` if that is given."""

    db: DuckDBPyConnection
    zone: str
    where: RunFilter
    run_ids: list[str] | None = None

    def query(self, name: str, **parameters: object) -> list[tuple[Any, ...]]:
        """Runs an SQL file that reads from `chosen`."""
        query = sql("chosen").format(matching=self.where.sql()) + sql(name)
        return self.db.execute(query, self.where.parameters() | {"run_ids": self.run_ids} | parameters).fetchall()

    def macro(self, name: str, *arguments: object) -> list[tuple[Any, ...]]:
        """Calls a macro of cost_macros.sql. Those apply the period themselves, to each call's own time."""
        timeless = replace(self, where=replace(self.where, since=None, until=None))
        [(run_ids,)] = [(None,)] if timeless.where == RunFilter() else timeless.query("chosen_ids")
        values = [*arguments, self.zone, run_ids]
        return self.db.execute(f"FROM {name}({', '.join('?' * len(values))})", values).fetchall()
