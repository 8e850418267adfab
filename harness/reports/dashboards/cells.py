"""A panel's cells as people read them. A column's name gives its unit: `_usd`, `_ms`, `_pct` or `_tokens`."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from harness.core.formatting import dollars, duration, printable, shorten


def unit(column: str) -> str:
    """Empty for a plain number."""
    last_word = column.rpartition("_")[2]
    return last_word if last_word in ("usd", "ms", "pct", "tokens") else ""


def heading(column: str) -> str:
    return plain(column.removesuffix("_usd").removesuffix("_ms").removesuffix("_pct").replace("_", " "))


def is_number(value: Any) -> bool:
    """Finite, and small enough for the arithmetic of an axis."""
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool) and -1e100 < value < 1e100


def numeric_columns(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[bool]:
    return [any(is_number(row[index]) for row in rows) for index in range(len(columns))]


def has_unpriced_calls(columns: Sequence[str], row: Sequence[Any]) -> bool:
    return "unpriced_calls" in columns and bool(row[columns.index("unpriced_calls")])


def cell(column: str, value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    if not is_number(value):
        return plain(str(value))
    if abs(value) >= 1e20 and isinstance(value, float):
        return f"{value:.3g}"
    match unit(column):
        case "usd":
            return dollars(float(value))
        case "ms":
            return duration(float(value))
        case "pct":
            return f"{value:.1f}%"
    if value != int(value) and abs(value) < 100:
        return f"{value:.3g}"
    could_be_year_or_id = (abs(value) < 10_000 and not unit(column)) or column.rpartition("_")[2] == "id"
    return f"{value:.0f}" if could_be_year_or_id else f"{value:,.0f}"


def labels(column: str, values: Sequence[Any]) -> list[str]:
    """The cells of a chart's axis. Times get as many digits as it takes to tell them apart."""
    times = {value for value in values if isinstance(value, datetime)}
    widths = (len("2026-01-31 23:59"), len("2026-01-31 23:59:59"), len("2026-01-31 23:59:59.999"))
    written = {time: f"{time:%Y-%m-%d %H:%M:%S.%f}" for time in times}
    width = next((n for n in widths if len({text[:n] for text in written.values()}) == len(times)), None)
    if all(text.endswith("00:00:00.000000") for text in written.values()):
        width = len("2026-01-31")
    return [written[value][:width] if isinstance(value, datetime) else cell(column, value) for value in values]


def plain(text: str) -> str:
    """On one line, and without the two code points that XML cannot hold."""
    return printable(shorten(text, 200)).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
