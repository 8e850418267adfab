"""A panel's data as people read it: cells, and charts as SVG with no script or style (see templates/charts.css).

A chart's first column is its axis. Each number column is a series, unless the second column is text: then that names
the series, and the third holds the values. A column's name gives its unit: `_usd`, `_ms` or `_pct`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from datetime import datetime
from decimal import Decimal
from typing import Any
from xml.etree import ElementTree

from harness.analysis.dashboards import PanelData
from harness.core.formatting import dollars, duration, printable, shorten

_MAX_SERIES = 8  # the colours in charts.css
_MAX_BARS = 15
_SVG = "{http://www.w3.org/2000/svg}"

Series = dict[str, dict[str, float]]  # by name, then by label on the axis


def heading(column: str) -> str:
    return column.removesuffix("_usd").removesuffix("_ms").removesuffix("_pct").replace("_", " ")


def is_number(value: Any) -> bool:
    """Finite, and small enough for the arithmetic of an axis."""
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool) and -1e100 < value < 1e100


def numeric_columns(data: PanelData) -> list[bool]:
    return [any(is_number(row[index]) for row in data.rows) for index in range(len(data.columns))]


def value_columns(data: PanelData) -> list[int]:
    """Those that a chart draws."""
    return [i for i, found in enumerate(numeric_columns(data)) if i and found and data.columns[i] != "unpriced_calls"]


def cell(column: str, value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    if not is_number(value):
        return _plain(str(value))
    if column.endswith("_usd"):
        return dollars(float(value))
    if column.endswith("_ms"):
        return duration(float(value))
    if column.endswith("_pct"):
        return f"{value:.1f}%"
    return f"{value:,.0f}" if value == int(value) or abs(value) >= 100 else f"{value:.3g}"


def chart_svg(data: PanelData) -> str | None:
    """None where the panel is no chart, or has nothing to draw."""
    labels, series, unit = _series(data)
    if data.panel.chart not in ("bar", "hbar", "line") or not series:
        return None
    import pygal

    across = data.panel.chart == "hbar"
    labels = labels[:_MAX_BARS][::-1] if across else labels
    values = [value for points in series.values() for value in points.values()]
    chart = {"bar": pygal.StackedBar, "hbar": pygal.HorizontalBar, "line": pygal.Line}[data.panel.chart](
        js=[],
        css=[],
        width=560,
        height=60 + len(labels) * (14 + 10 * len(series)) + 20 * (len(series) > 1) if across else 260,
        margin=8,
        margin_right=32,
        style=pygal.style.Style(label_font_size=11, major_label_font_size=11, legend_font_size=11),
        show_legend=len(series) > 1,
        legend_at_bottom=True,
        legend_at_bottom_columns=min(len(series), 3),
        legend_box_size=9,
        truncate_legend=26,
        truncate_label=28,
        include_x_axis=True,
        min_scale=2,
        max_scale=5,
        order_min=0 if all(value.is_integer() for value in values) else None,
        dots_size=2.5 if len(labels) <= 60 else 1,
        x_labels=labels,
        x_labels_major=labels if across else labels[:: math.ceil(len(labels) * (max(map(len, labels)) + 3) / 66)],
        show_minor_x_labels=across,
        value_formatter=lambda value: _tick(unit, value),
        range=None if any(values) else (0, 1),
    )
    for name, points in series.items():
        tips = {label: f"{label} · {name}: {cell(unit, value)}" for label, value in points.items()}
        chart.add(name, [{"value": points[at], "tooltip": tips[at]} if at in points else None for at in labels])
    return _bare(chart.render(is_unicode=True), data.panel.title)


def _plain(text: str) -> str:
    """XML cannot hold the two code points that Unicode ends its first plane with."""
    return printable(shorten(text, 200)).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")


def _series(data: PanelData) -> tuple[list[str], Series, str]:
    columns, rows = data.columns, data.rows
    numeric = value_columns(data)
    is_long = len(columns) > 2 and any(isinstance(row[1], str) for row in rows)
    series: Series = defaultdict(lambda: defaultdict(float))
    for row in rows:
        for index in numeric[:1] if is_long else numeric:
            if is_number(row[index]):
                name = cell(columns[1], row[1]) if is_long else _plain(heading(columns[index]))
                series[name][cell(columns[0], row[0])] += float(row[index])
    labels = list(dict.fromkeys(cell(columns[0], row[0]) for row in rows))
    return labels, _largest(series, stacked=data.panel.chart == "bar"), columns[numeric[0]] if numeric else ""


def _largest(series: Series, *, stacked: bool) -> Series:
    if len(series) <= _MAX_SERIES:
        return series
    names = sorted(series, key=lambda name: -sum(series[name].values()))
    kept = {name: series[name] for name in names[: _MAX_SERIES - stacked]}
    if stacked:
        others = kept[f"{len(series) - len(kept)} others"] = defaultdict(float)
        for name in names[_MAX_SERIES - 1 :]:
            for label, value in series[name].items():
                others[label] += value
    return kept


def _tick(unit: str, value: float) -> str:
    if unit.endswith("_ms"):
        return f"{value / 1000:g} s" if value >= 1000 else f"{value:g} ms"
    size, suffix = next((pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if abs(value) >= pair[0]), (1, ""))
    number = f"{value / size:.6f}".rstrip("0").rstrip(".") + suffix
    return f"${number}" if unit.endswith("_usd") else f"{number}%" if unit.endswith("_pct") else number


def _bare(svg: str, title: str) -> str:
    """Without what pygal adds for its script. Each mark's <title> is its tooltip."""
    root = ElementTree.fromstring(svg)
    for parent in root.iter():
        parent.tag = parent.tag.removeprefix(_SVG)
        parent.attrib.pop("id", None)
        for child in list(parent):
            if child.tag.removeprefix(_SVG) == "desc" or "tooltip-overlay" in child.get("class", ""):
                parent.remove(child)
    root[:] = root.findall("g")
    root.attrib = {"class": "chart", "role": "img", "aria-label": _plain(title), "viewBox": root.attrib["viewBox"]}
    return ElementTree.tostring(root, encoding="unicode")
