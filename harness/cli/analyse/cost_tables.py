"""The tables, figures and notes that all of `harness cost` prints."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

from harness.analysis.cost.items import CostItem
from harness.cli.output import err, out, print_json, print_rows, table, text
from harness.core.formatting import count, dollars
from harness.reports.cost.periods import SpendRow

MOST_ROWS = 30  # of one run's items, calls or misses


def export(whole: object, kind: type[Any], rows: Iterable[Any], style: str, key: str = "key") -> None:
    """JSON is the whole answer, and CSV its main rows."""
    if style == "json":
        print_json(whole)
    else:
        names = [field.name for field in fields(kind) if field.name != "commands"]
        cells = ([getattr(row, name) for name in names] for row in rows)
        print_rows([key if name == "key" else name for name in names], cells, style)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]], labels: int = 1) -> None:
    grid = table(columns, rows)
    for column in grid.columns[labels:]:
        column.justify = "right"
    out().print(grid, soft_wrap=False)


def say(line: str, style: str = "") -> None:
    out().print(text(line, style))


def hint_at_prices(unpriced_calls: int) -> None:
    if unpriced_calls:
        left_out = count(unpriced_calls, "call")
        advice = 'For a missing price, add ["MODEL"] with input = and output = to prices.toml.'
        err().print(
            f"Left out, wholly or in part: {left_out} with no known price or no final usage. {advice}", style="yellow"
        )


def paid_cells(row: SpendRow | CostItem, total: float | None) -> list[str]:
    return [dollars(row.cost_usd), share(row.cost_usd, total), thousands(row.unpriced_calls)]


def thousands(amount: int | None) -> str:
    return "" if amount is None else f"{amount:,}"


def share(part: float | None, whole: float | None) -> str:
    return f"{part / whole:.0%}" if part is not None and whole else ""
