"""harness dashboard"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import FormatOption, HomeOption, use_home
from harness.cli.output import complain, err, out, print_json, print_rows, table, text
from harness.core.errors import SetupError
from harness.core.files import write_output
from harness.reports.dashboards.cells import cell, heading, is_number, labels, numeric_columns
from harness.reports.dashboards.charts import value_columns
from harness.reports.dashboards.panels import (
    Dashboard,
    PanelData,
    find_dashboards,
    load_dashboard,
    overlooked_files,
    run_dashboard,
)
from harness.store.database import connect

_MOST_ROWS = 40
_BAR_WIDTH = 24


def command(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Without one, list the dashboards.")] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write one self-contained page: of NAME, or of them all.")
    ] = None,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Print a dashboard, or write it as a page."""
    folder = use_home(home)
    paths = find_dashboards(folder)
    for sentence in () if name in paths else overlooked_files(folder):
        err().print(text(sentence, "yellow"))
    if name is not None and name not in paths:
        raise SetupError(
            f"There is no dashboard {name!r}. Choose {', '.join(paths)}, or add one in {folder.dashboards}."
        )
    dashboards = [load_dashboard(path) for each, path in paths.items() if name in (None, each)]
    errors = [dashboard.error for dashboard in dashboards]
    if name or html:
        with connect(folder) as db:
            pages = [(dashboard, run_dashboard(db, dashboard)) for dashboard in dashboards]
        errors += [data.error for _, panels in pages for data in panels]
        _present(pages, html, style)
    else:
        print_rows(["name", "title", "description"], [(d.name, d.title, d.description) for d in dashboards], style)
    for error in filter(None, errors):
        complain(SetupError(error))
    if any(errors) and (name or html):
        raise typer.Exit(2)


def _present(pages: list[tuple[Dashboard, list[PanelData]]], html: Path | None, style: str) -> None:
    if html:
        from harness.reports.dashboards.page import dashboard_page  # Jinja is slow to import

        _write(html, dashboard_page(pages))
    elif style == "json":
        print_json([_as_json(data) for data in pages[0][1]])
    else:
        _show(*pages[0])


def _write(path: Path, page: str) -> None:
    write_output(path, page)
    err().print(text(f"Wrote {path}"))


def _as_json(data: PanelData) -> dict[str, object]:
    rows = [dict(zip(data.columns, row, strict=True)) for row in data.rows]
    return {"title": data.panel.title, "chart": data.panel.chart, "rows": rows, "cut": data.cut, "error": data.error}


def _show(dashboard: Dashboard, panels: list[PanelData]) -> None:
    out().print(text(dashboard.title, "bold underline"), text(dashboard.description, "dim"), sep="\n")
    for data in panels:
        if data.error:
            continue
        out().print(text(f"\n{data.panel.title}", "bold"))
        if data.panel.description:
            out().print(text(data.panel.description, "dim"))
        if data.rows:
            _show_rows(data)
        else:
            out().print("Nothing to show.")


def _show_rows(data: PanelData) -> None:
    """A long series over time shows its last rows, and any other panel its first."""
    rows = data.rows[-_MOST_ROWS:] if data.panel.chart in ("bar", "line") else data.rows[:_MOST_ROWS]
    columns, numeric = list(map(heading, data.columns)), numeric_columns(data.columns, data.rows)
    first = labels(data.columns[0], [row[0] for row in rows])
    cells = [[label, *map(cell, data.columns[1:], row[1:])] for label, row in zip(first, rows, strict=True)]
    drawn = next(iter(value_columns(data)), [])[: None if data.panel.chart == "bar" else 1]
    if drawn and data.panel.chart in ("bar", "hbar", "line"):
        sizes = [sum(float(row[index]) for index in drawn if is_number(row[index])) for row in rows]
        columns.append("")
        for line, size in zip(cells, sizes, strict=True):
            line.append("█" * round(_BAR_WIDTH * size / max(sizes)) if size > 0 else "")
    grid = table(columns, cells)
    for column, right in zip(grid.columns, numeric, strict=False):
        column.justify = "right" if right else "left"
    out().print(grid, soft_wrap=False)
    if data.cut:
        out().print(
            f"The query gives more than {len(data.rows):,} rows, and the later ones are left out.", style="yellow"
        )
    if len(data.rows) > len(rows):
        out().print(f"{len(rows)} of {len(data.rows):,} rows. --html shows more.", style="dim")
