"""The tables, as `sql/schema.sql` defines and describes them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

from harness.core.files import sql_of

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_TABLE = re.compile(r"^CREATE TABLE ([\w.]+) \((.*?)^\);", re.MULTILINE | re.DOTALL)
_COLUMN = re.compile(r"^ +(\w+) (.+?), +-- (.+)$", re.MULTILINE)
_VIEW = re.compile(r"^CREATE VIEW (\w+) AS SELECT$(.*?)^FROM", re.MULTILINE | re.DOTALL)
_VIEW_COLUMN = re.compile(r"::(\w+) AS (\w+), +-- (.+)$", re.MULTILINE)


class Column(NamedTuple):
    name: str
    type: str
    comment: str


sql = partial(sql_of, __package__)


def tables() -> dict[str, list[Column]]:
    """The public tables, `runs` first."""
    return {name: columns for name, columns in tables_of_runs().items() if not name.startswith("internal.")}


def tables_and_views() -> dict[str, list[Column]]:
    """All that a user's query may read."""
    return tables() | {
        view: [Column(name, kind, comment) for kind, name, comment in _VIEW_COLUMN.findall(body)]
        for view, body in _VIEW.findall(sql("schema"))
    }


@cache
def tables_of_runs() -> dict[str, list[Column]]:
    """Every table whose rows each belong to a `run_id`."""
    return {name: [Column(*parts) for parts in _COLUMN.findall(body)] for name, body in _TABLE.findall(sql("schema"))}


def definitions() -> list[str]:
    """The SQL that makes an empty index."""
    return [sql(name) for name in ("bookkeeping", "schema", "cost_macros", "quality_macros")]


def create(db: DuckDBPyConnection) -> None:
    comments = (
        f"COMMENT ON COLUMN {table}.{column.name} IS {literal(column.comment)};"
        for table, columns in tables_and_views().items()
        for column in columns
    )
    db.execute("\n".join([*definitions(), *comments]))


def literal(text: object) -> str:
    """For the few places where DuckDB takes no parameter."""
    return "'" + str(text).replace("'", "''") + "'"


def delete(db: DuckDBPyConnection, table: str, column: str, values: Iterable[str]) -> None:
    if doomed := list(values):
        db.execute(f"DELETE FROM {table} WHERE {column} IN (SELECT unnest(?))", [doomed])
