"""Printing. Data goes to stdout and the rest to stderr, and recorded text never acts on the terminal."""

from __future__ import annotations

import csv
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from harness.core.errors import Divergence, HarnessError
from harness.core.formatting import printable, shorten

STATUS_STYLES = {
    "completed": "green",
    "running": "cyan",
    "waiting": "cyan",
    "stopped": "yellow",
    "interrupted": "yellow",
    "failed": "red",
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def out() -> Console:
    return _console(stderr=False)


def err() -> Console:
    return _console(stderr=True)


def _console(*, stderr: bool) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = max(console.width, 200)  # a pipe has no edge to squeeze tables against
    return console


def text(value: object, style: str = "") -> Text:
    """Use this for whatever a user, model or tool wrote."""
    return Text(printable(str(value)), style)


def score_text(name: str, value: float | None, passed: bool | None, model_labelled: bool = False) -> Text:
    """Such as `resolved failed`, `tone 0.8` or `polite unscored`."""
    verdict = {True: "passed", False: "failed", None: ""}[passed]
    figure = "unscored" if value is None else "" if value == passed else f"{value:.4g}"
    return text(
        " ".join(filter(None, (name, figure, verdict, "(model-labelled)" * model_labelled))),
        {True: "green", False: "red", None: ""}[passed],
    )


def diff_text(diff: str) -> Text:
    return Text("\n").join(text(line, _DIFF_STYLES.get(line[:1], "")) for line in diff.split("\n"))


def complain(error: HarnessError) -> None:
    if isinstance(error, Divergence):
        headline, _, diff = str(error).partition("\n")
        err().print(text(headline, "bold red"), diff_text(diff), sep="\n")
    else:
        err().print(Text.assemble(("Error: ", "bold red"), text(error)))


def print_json(value: Any) -> None:
    """Takes dataclasses, Structs, times and decimals too."""
    encoded = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode(value)
    print(printable(msgspec.json.format(encoded, indent=2).decode(), as_json=True))


def print_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]], style: str = "table", title: str = "") -> None:
    """`style` is a value of --format."""
    if style == "json":
        print_json([dict(zip(columns, row, strict=True)) for row in rows])
    elif style == "csv":
        csv.writer(sys.stdout, lineterminator="\n").writerows(
            [_csv_cell(cell) for cell in row] for row in (columns, *rows)
        )
    else:
        out().print(table(columns, rows, title), soft_wrap=False)


def table(columns: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> Table:
    """A cell may be a `Text`, and is otherwise made safe."""
    rows = list(rows)
    heading = text(title, "bold") if title else None
    grid = Table(title=heading, title_justify="left", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, column in enumerate(columns):
        numeric = any(_is_number(row[position]) for row in rows)
        grid.add_column(text(column), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        grid.add_row(*map(_table_cell, row))
    return grid


def _is_number(cell: Any) -> bool:
    return isinstance(cell, int | float | Decimal) and not isinstance(cell, bool)


def _table_cell(cell: Any) -> Text:
    match cell:
        case Text():
            return cell
        case None:
            return Text("NULL", "dim")
        case float():
            return Text(f"{cell:.6f}".rstrip("0").rstrip(".") if abs(cell) >= 1e-6 else f"{cell:.2g}")
        case datetime():
            return Text(f"{cell:%Y-%m-%d %H:%M:%S}")
    return text(shorten(str(cell), 200))


def _csv_cell(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if cell is None or _is_number(cell):
        return cell
    shown = str(cell)
    return ("'" if shown.lstrip(" ").startswith(_FORMULA_STARTS) else "") + printable(shown)
