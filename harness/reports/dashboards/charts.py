"""A panel's rows as charts, in SVG with no script or style (see templates/charts.css).

The first column is the axis. Each number column is a series, unless the second column is text: then that names the
series, and the next holds the values. A scatter chart's columns are a name, x and y.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

from harness.reports.dashboards.cells import cell, heading, is_number, labels, numeric_columns, plain, unit
from harness.reports.dashboards.panels import PanelData

_MAX_SERIES = 8  # the colours in charts.css
_MAX_BARS = 15
_SVG = "{http://www.w3.org/2000/svg}"

Series = dict[str, dict[int, float]]  # by name, then by position on the axis


@dataclass
class Drawing:
    charts: list[str] = field(default_factory=list)  # one for each unit, since two units cannot share an axis
    notes: list[str] = field(default_factory=list)  # what the charts leave out


def value_columns(data: PanelData) -> list[list[int]]:
    """The positions of the columns that are drawn, grouped by unit."""
    by_unit = defaultdict(list)
    for index, is_numeric in enumerate(numeric_columns(data.columns, data.rows)):
        if index and is_numeric and data.columns[index] != "unpriced_calls":
            by_unit[unit(data.columns[index])].append(index)
    return list(by_unit.values())


def draw(data: PanelData) -> Drawing:
    drawing, groups = Drawing(), value_columns(data)
    if not (data.panel.is_chart and data.rows):
        return drawing
    if data.panel.chart == "scatter":
        return _scatter(data, sorted(index for group in groups for index in group))
    if not groups:
        return Drawing(notes=["There is no chart, since no column after the first holds a number."])
    is_long = len(data.columns) > 2 and any(isinstance(row[1], str) for row in data.rows)
    axis, positions = _axis(data, is_long)
    if data.panel.chart == "hbar" and len(axis) > _MAX_BARS:
        drawing.notes.append(f"The chart shows the first {_MAX_BARS} of {len(axis):,}.")
        axis = axis[:_MAX_BARS]
    for group in groups:
        series = _series(data, group[:1] if is_long else group, positions, is_long)
        if len(series) > _MAX_SERIES and data.panel.chart != "bar":
            drawing.notes.append(f"The chart shows the {_MAX_SERIES} largest of {len(series):,} series.")
        shown = _largest(series, stacked=data.panel.chart == "bar")
        drawing.charts.append(_along_axis(data, axis, shown, data.columns[group[0]], is_alone=len(groups) == 1))
    return drawing


def _axis(data: PanelData, is_long: bool) -> tuple[list[str], list[int]]:
    """The axis's labels, and each row's position on it. Rows share a position only if they are of different series."""
    seen, places, positions = Counter[Any](), dict[Any, tuple[int, Any]](), []
    for row in data.rows:
        point = repr(row[0]), repr(row[1]) if is_long else None
        seen[point] += 1
        positions.append(places.setdefault((point[0], seen[point]), (len(places), row[0]))[0])
    return labels(data.columns[0], [value for _, value in places.values()]), positions


def _series(data: PanelData, drawn: list[int], positions: list[int], is_long: bool) -> Series:
    series: Series = defaultdict(dict)
    for row, position in zip(data.rows, positions, strict=True):
        for index in drawn:
            if is_number(row[index]):
                name = cell(data.columns[1], row[1]) if is_long else heading(data.columns[index])
                series[name][position] = float(row[index])
    return series


def _largest(series: Series, *, stacked: bool) -> Series:
    if len(series) <= _MAX_SERIES:
        return series
    names = sorted(series, key=lambda name: -sum(series[name].values()))
    kept = {name: series[name] for name in names[: _MAX_SERIES - stacked]}
    if stacked:
        others = kept[f"{len(series) - len(kept)} others"] = defaultdict(float)
        for name in names[_MAX_SERIES - 1 :]:
            for position, value in series[name].items():
                others[position] += value
    return kept


def _along_axis(data: PanelData, axis: list[str], series: Series, column: str, *, is_alone: bool) -> str:
    across = data.panel.chart == "hbar"
    order = range(len(axis))[:: -1 if across else 1]
    values = [value for points in series.values() for value in points.values()]
    has_legend = len(series) > 1 or not is_alone
    chart = _pygal(
        {"bar": "StackedBar", "hbar": "HorizontalBar", "line": "Line"}[data.panel.chart],
        height=60 + len(axis) * (14 + 10 * len(series)) + 20 * has_legend if across else 260,
        show_legend=has_legend,
        legend_at_bottom_columns=min(len(series), 3),
        order_min=0 if all(value.is_integer() for value in values) else None,
        dots_size=2.5 if len(axis) <= 60 else 1,
        x_labels=[axis[at] if not across or len(axis[at]) <= 32 else axis[at][:31] + "…" for at in order],
        x_labels_major_every=1 if across else math.ceil(len(axis) * (min(max(map(len, axis)), 28) + 3) / 66),
        show_minor_x_labels=across,
        value_formatter=lambda value: _tick(column, value),
        range=None if any(values) else (0, 1),
    )
    for name, points in series.items():
        tips = {at: f"{axis[at]} · {name}: {cell(column, points[at])}" for at in order if at in points}
        chart.add(name, [{"value": points[at], "tooltip": tips[at]} if at in tips else None for at in order])
    return _bare(chart, data.panel.title)


def _scatter(data: PanelData, numeric: list[int]) -> Drawing:
    if len(numeric) < 2:
        return Drawing(notes=["There is no chart, since fewer than two columns after the first hold a number."])
    (x, y), points = numeric[:2], defaultdict(list)
    for row in data.rows:
        if is_number(row[x]) and is_number(row[y]):
            name = cell(data.columns[0], row[0])
            figures = ", ".join(f"{heading(data.columns[at])}: {cell(data.columns[at], row[at])}" for at in (y, x))
            points[name].append({"value": (float(row[x]), float(row[y])), "tooltip": f"{name} · {figures}"})
    shown = list(points.items())[:_MAX_SERIES]
    xs, ys = zip((0, 0), *(point["value"] for _, of_name in shown for point in of_name), strict=True)
    chart = _pygal(
        "XY",
        height=280,
        margin_bottom=24,
        range=(0, 100) if unit(data.columns[y]) == "pct" and all(0 <= each <= 100 for each in ys) else None,
        stroke=False,
        dots_size=6,
        legend_at_bottom_columns=3,
        xrange=(min(xs) * 1.1, max(xs) * 1.1 or 1),
        x_title=heading(data.columns[x]),
        y_title=heading(data.columns[y]),
        x_value_formatter=lambda value: _tick(data.columns[x], value),
        value_formatter=lambda value: _tick(data.columns[y], value),
    )
    for name, of_name in shown:
        chart.add(name, of_name)
    drawn = len(xs) - 1
    notes = [f"The chart shows {drawn:,} of {len(data.rows):,} rows."] if drawn < len(data.rows) else []
    return Drawing([_bare(chart, data.panel.title)] if drawn else [], notes)


def _pygal(kind: str, **options: Any) -> Any:
    import pygal  # slow, and not needed in the terminal

    sizes = dict.fromkeys(("label_font_size", "major_label_font_size", "legend_font_size", "title_font_size"), 11)
    return getattr(pygal, kind)(
        js=[],
        css=[],
        width=560,
        margin=8,
        margin_right=32,
        style=pygal.style.Style(**sizes),
        legend_at_bottom=True,
        legend_box_size=9,
        truncate_legend=22,
        truncate_label=28,
        include_x_axis=True,
        min_scale=2,
        max_scale=5,
        **options,
    )


def _tick(column: str, value: float) -> str:
    if unit(column) == "ms":
        units = ((864e5, " days"), (36e5, " h"), (6e4, " min"), (1e3, " s"))
        size, suffix = next((pair for pair in units if abs(value) >= 2 * pair[0]), (1, " ms"))
        return f"{value / size:.4g}{suffix}"
    size, suffix = next((pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if abs(value) >= pair[0]), (1, ""))
    number = f"{abs(value) / size:.6f}".rstrip("0").rstrip(".") + suffix
    return "-" * (value < 0) + {"usd": f"${number}", "pct": f"{number}%"}.get(unit(column), number)


def _bare(chart: Any, title: str) -> str:
    """The SVG without what pygal adds for its script, and with tooltips on the marks only.

    pygal gives an axis's label a tooltip too, which is the label's position written as if it were a value.
    """
    root = ElementTree.fromstring(chart.render(is_unicode=True))
    for parent in root.iter():
        parent.tag = parent.tag.removeprefix(_SVG)
        parent.attrib.pop("id", None)
        unwanted = ("desc", "title") if "guides" in parent.get("class", "") else ("desc",)
        for child in list(parent):
            if child.tag.removeprefix(_SVG) in unwanted or "tooltip-overlay" in child.get("class", ""):
                parent.remove(child)
    root[:] = root.findall("g")
    root.attrib = {"class": "chart", "role": "img", "aria-label": plain(title), "viewBox": root.attrib["viewBox"]}
    return ElementTree.tostring(root, encoding="unicode")
