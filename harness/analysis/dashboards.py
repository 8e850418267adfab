"""Dashboards: plain SQL files, in which comments give each query a title and a chart."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, cast, get_args

import duckdb

from harness.core.errors import SetupError
from harness.core.home import Home

Chart = Literal["table", "stats", "bar", "hbar", "line"]

MAX_ROWS = 1000
_MAX_BYTES = 2**20
_HINT = re.compile(r"\s*--\s*(title|panel|chart)\s*:(.*)", re.IGNORECASE)
_PACKAGE = Path(__file__).parent.parent


@dataclass(slots=True)
class Panel:
    title: str
    chart: Chart = "table"
    description: str = ""
    sql: str = ""


@dataclass(slots=True)
class Dashboard:
    name: str
    title: str
    description: str
    panels: list[Panel]


@dataclass(slots=True)
class PanelData:
    panel: Panel
    columns: list[str] = field(default_factory=list)
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    error: str | None = None
    cut: bool = False  # there were more than MAX_ROWS


def find_dashboards(home: Home) -> dict[str, Path]:
    """By name: spend, the rest of ours, then the user's own. One of theirs replaces ours of the same name."""
    in_wheel = _PACKAGE / "dashboards"
    folders = (in_wheel if in_wheel.is_dir() else _PACKAGE.parent / "dashboards", home.dashboards)
    files = (path for folder in folders for path in sorted(folder.glob("*")) if path.suffix.lower() == ".sql")
    found = {path.stem: path for path in files if not path.name.startswith(".")}
    return dict(sorted(found.items(), key=lambda entry: entry[0] != "spend"))


def load_dashboard(path: Path) -> Dashboard:
    heading = Panel(path.stem)
    panels = [heading]
    for number, line in enumerate(_read(path).split("\n"), 1):
        current = panels[-1]
        hint = _HINT.fullmatch(line)
        word, value = (hint[1].lower(), hint[2].strip()) if hint else ("", "")
        if word == "panel":
            panels.append(Panel(value))
        elif word == "title":
            heading.title = value
        elif word == "chart":
            if value.lower() not in get_args(Chart):
                raise SetupError(f"{path}, line {number}: a chart is {', '.join(get_args(Chart))}; not {value!r}.")
            current.chart = cast(Chart, value.lower())
        elif not current.sql.strip() and line.lstrip().startswith("--"):
            current.description = f"{current.description} {line.strip(' -')}".strip()
        else:
            current.sql += line + "\n"
    if not heading.sql.strip():  # a query with no `-- panel:` line before it is a panel too
        panels.remove(heading)
    if not panels:
        raise SetupError(f"{path} holds no query. Write `-- panel: TITLE`, and then one SELECT.")
    return Dashboard(path.stem, heading.title, heading.description, panels)


def run_panel(connection: duckdb.DuckDBPyConnection, panel: Panel) -> PanelData:
    """A panel that fails says so, and spoils no other."""
    try:
        statements = connection.extract_statements(panel.sql)
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            return PanelData(
                panel,
                error="A panel is one SELECT. Start each with a `-- panel: TITLE` line, and give a PIVOT its IN list.",
            )
        cursor = connection.execute(statements[0])
        columns, rows = [column[0] for column in cursor.description], cursor.fetchmany(MAX_ROWS + 1)
    except duckdb.Error as error:
        return PanelData(panel, error=str(error))
    return PanelData(panel, columns, rows[:MAX_ROWS], cut=len(rows) > MAX_ROWS)


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise SetupError(f"{path} is larger than 1 MiB, which is the most that a dashboard may be.")
        return path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise SetupError(f"Cannot read {path} as UTF-8 text: {error}") from None
