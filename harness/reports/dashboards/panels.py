"""Dashboards: plain SQL files, in which comments give each query a title and a chart."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, cast, get_args

import duckdb

from harness.core.errors import SetupError
from harness.core.home import Home
from harness.reports.dashboards.cells import has_unpriced_calls, unit

ChartKind = Literal["table", "stats", "bar", "hbar", "line", "scatter"]

MAX_ROWS = 1000
MAX_CHART_ROWS = 10_000  # a year of days for each of 25 agents
_MAX_BYTES = 2**20
_HINT = re.compile(r"\s*--\s*(title|panel|chart)\s*:(.*)", re.IGNORECASE)
_QUERY_START = re.compile(rb"pivot|select|from|with|\(", re.IGNORECASE)
_LINE_IN_ERROR = re.compile(r"^LINE (\d+):", re.MULTILINE)
_PACKAGE = Path(__file__).parents[2]


@dataclass(slots=True)
class Panel:
    title: str
    chart: ChartKind = "table"
    description: str = ""
    sql: str = ""
    line: int = 1  # where it begins in its file
    error: str | None = None  # a mistake in its comments

    @property
    def is_chart(self) -> bool:
        return self.chart not in ("table", "stats")


@dataclass(slots=True)
class Dashboard:
    path: Path
    title: str
    description: str = ""
    panels: list[Panel] = field(default_factory=list)
    error: str | None = None  # why it has no panels

    @property
    def name(self) -> str:
        return self.path.stem


@dataclass(slots=True)
class PanelData:
    panel: Panel
    columns: list[str] = field(default_factory=list)
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    error: str | None = None  # names the file and the panel
    cut: bool = False  # the query gave more rows than these


def find_dashboards(home: Home) -> dict[str, Path]:
    """By name: spend, the rest of ours, then the user's own. One of theirs replaces ours of the same name."""
    in_wheel = _PACKAGE / "dashboards"
    folders = (in_wheel if in_wheel.is_dir() else _PACKAGE.parent / "dashboards", home.dashboards)
    files = (path for folder in folders for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() == ".sql")
    return dict(sorted({path.stem: path for path in files}.items(), key=lambda entry: entry[0] != "spend"))


def overlooked_files(home: Home) -> list[str]:
    """A sentence for each of the user's files that looks meant as a dashboard, but is not read as one."""
    found = set(find_dashboards(home).values())
    files = [*home.dashboards.glob("[!.]*"), *home.dashboards.glob("[!.]*/[!.]*")]
    return [
        f"{path} is left out: a dashboard is a file NAME.sql that lies directly in {home.dashboards}."
        for path in sorted(files)
        if path not in found and path.is_file() and path.suffix.lower() in (".sql", ".txt", "")
    ]


def load_dashboard(path: Path) -> Dashboard:
    """A mistake becomes the `error` of its panel, or else of the dashboard."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            return Dashboard(path, path.stem, error=f"{path} is larger than 1 MiB, the most that a dashboard may be.")
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, ValueError) as error:
        return Dashboard(path, path.stem, error=f"Cannot read {path} as UTF-8 text: {error}")
    heading, *panels = _sections(path.stem, lines)
    if heading.sql.strip():  # a query with no `-- panel:` line before it is a panel too
        panels.insert(0, heading)
    problem = None if panels else f"{path} holds no query. Write `-- panel: TITLE`, and then one SELECT."
    return Dashboard(path, heading.title, heading.description, panels, problem)


def run_dashboard(db: duckdb.DuckDBPyConnection, dashboard: Dashboard) -> list[PanelData]:
    """A panel that fails says so, and spoils no other."""
    results = []
    for panel in dashboard.panels:
        try:
            results.append(_run_panel(db, panel))
        except (duckdb.Error, SetupError, ValueError, OverflowError) as error:
            named = _LINE_IN_ERROR.search(str(error))
            place = f"{dashboard.path}, panel {panel.title!r} at line {named[1] if named else panel.line}"
            results.append(PanelData(panel, error=f"{place}: {error}"))
    return results


def only_select(db: duckdb.DuckDBPyConnection, sql: str) -> duckdb.Statement | None:
    """The statement, if the text is exactly one query."""
    statements = db.extract_statements(sql)
    if len(statements) != 1:
        return None
    # DuckDB turns a PIVOT into several statements, the first of which finds its columns.
    start = next(offset for offset, kind in duckdb.tokenize(sql) if kind.name != "comment")
    is_pivot = statements[0].type.name == "MULTI" and _QUERY_START.match(sql.encode(), start)
    return statements[0] if is_pivot or statements[0].type == duckdb.StatementType.SELECT else None


def _sections(title: str, lines: list[str]) -> list[Panel]:
    """What stands before the first `-- panel:` line, and then each panel."""
    panels = [Panel(title)]
    for number, line in enumerate(lines, 1):
        current = panels[-1]
        hint = _HINT.fullmatch(line)
        word, value = (hint[1].lower(), hint[2].strip()) if hint else ("", "")
        if word == "panel":
            panels.append(Panel(value, line=number))
        elif word == "title":
            panels[0].title = value
        elif word == "chart" and value.lower() in get_args(ChartKind):
            current.chart = cast(ChartKind, value.lower())
        elif word == "chart":
            current.error = f"line {number} asks for the chart {value!r}. Choose {', '.join(get_args(ChartKind))}."
        elif not current.sql.strip() and line.lstrip().startswith("--"):
            current.description = f"{current.description} {line.strip(' -')}".strip()
        else:
            current.sql += line
        panels[-1].sql += "\n"  # for a hint too, so that the lines can be counted
    return panels


def _run_panel(db: duckdb.DuckDBPyConnection, panel: Panel) -> PanelData:
    if panel.error:
        raise SetupError(panel.error)
    as_in_file = "\n" * (panel.line - 1) + panel.sql  # so that DuckDB names a mistake's line in the file
    if (statement := only_select(db, as_in_file)) is None:
        raise SetupError("A panel is one SELECT. Start each with a `-- panel: TITLE` line.")
    most = MAX_CHART_ROWS if panel.is_chart else MAX_ROWS
    cursor = db.execute(statement)
    columns, rows = [column[0] for column in cursor.description], cursor.fetchmany(most + 1)
    return PanelData(panel, columns, [_without_false_zeros(columns, row) for row in rows[:most]], cut=len(rows) > most)


def _without_false_zeros(columns: list[str], row: tuple[Any, ...]) -> tuple[Any, ...]:
    """A rejected call costs $0, so a sum of it and of unpriced calls is $0 too. But that cost is unknown."""
    if not has_unpriced_calls(columns, row):
        return row
    return tuple(
        None if unit(name) == "usd" and value == 0 else value for name, value in zip(columns, row, strict=True)
    )
