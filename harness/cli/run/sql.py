"""harness sql"""

from __future__ import annotations

import json
import sys
from typing import Annotated, Any

import duckdb
import typer

from harness.cli.options import HomeOption, TabularFormatOption, use_home
from harness.cli.output import err, print_rows
from harness.core.errors import SetupError
from harness.core.jsonio import well_formed
from harness.store import schema
from harness.store.database import connect

TABLE_ROWS = 1000


def command(
    query: Annotated[
        str | None, typer.Argument(help="DuckDB SQL, or - to read it from stdin. Leave it out to list the columns.")
    ] = None,
    style: TabularFormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Query all runs with SQL. The database is opened read-only."""
    if query is None:
        described = [(table, *column) for table, columns in schema.tables_and_views().items() for column in columns]
        return print_rows(("table", "column", "type", "meaning"), described, style)
    query = well_formed(sys.stdin.read() if query == "-" else query).removeprefix("\ufeff")
    with connect(use_home(home)) as db:
        try:
            if not db.extract_statements(query):
                raise SetupError('The query is empty. Try: harness sql "SELECT * FROM runs"')
            db.execute("SET python_enable_replacements = false").execute(query)
            columns = db.description
            rows = db.fetchmany(TABLE_ROWS + 1) if style == "table" else db.fetchall()
        except duckdb.Error as error:
            raise SetupError(f"{error}\n`harness sql` with no query lists the tables and their columns.") from None
    if style == "json":
        rows = [tuple(_nested(cell, str(column[1])) for cell, column in zip(row, columns, strict=True)) for row in rows]
    print_rows(_distinct([column[0] for column in columns]), rows[:TABLE_ROWS] if style == "table" else rows, style)
    if style == "table" and len(rows) > TABLE_ROWS:
        err().print(f"These are the first {TABLE_ROWS:,} rows. --format csv or json prints all.", style="dim")
    return None


def _nested(cell: Any, column_type: str) -> Any:
    return json.loads(cell) if column_type == "JSON" and cell is not None else cell


def _distinct(names: list[str]) -> list[str]:
    """A join may repeat a name, and a JSON object would keep only the last."""
    distinct: list[str] = []
    for name in names:
        candidates = (f"{name}_{number}" for number in range(1, len(names) + 1))
        distinct.append(next(c for c in candidates if c not in names + distinct) if name in distinct else name)
    return distinct
