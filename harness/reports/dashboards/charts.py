"""A panel's rows as charts, in SVG with no script or style (see templates/charts.css).

The first column is the axis. Each number column is a series, unless the second column is text: then that names the
series, and each number column is a chart. A scatter chart's columns are a name, x and y.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any
from xml.etree import ElementTree

from harness.core.formatting import count, shorten
from harness.reports.dashboards.axis import LABEL_WIDTH, Axis, axis_of
from harness.reports.dashboards.cells import cell, has_unpriced_calls, heading, is_number, numeric_columns, plain, unit
from harness.reports.dashboards.panels import PanelData

_MAX_SERIES = 8  # the colours in charts.css
_MAX_BARS = 15
_SVG = "{http://www.w3.org/2000/svg}"

Series = dict[str, dict[int, float]]  # by name, then by point of the axis
Marks = dict[str, dict[int, dict[str, Any]]]  # the same, as pygal takes them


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
    if not (data.panel.is_chart and data.rows):
        return Drawing()
    groups = value_columns(data)
    drawing = _scatter(data, sorted(chain(*groups))) if data.panel.chart == "scatter" else _along_axis(data, groups)
    cells = (row[index] for index in chain(*groups) for row in data.rows)
    if left_out := sum(value is not None and not is_number(value) for value in cells):
        drawing.notes.append(f"The chart leaves out {count(left_out, 'value')} too large to draw, or not a number.")
    if unpriced := _unpriced(data):
        drawing.notes.append(f"The cost of {unpriced} is not shown in full, since some calls have no price.")
    return drawing


def _is_long(data: PanelData) -> bool:
    return len(data.columns) > 2 and any(isinstance(row[1], str | bool) for row in data.rows)


def _unpriced(data: PanelData) -> str:
    """The series or points whose cost is more than the chart shows."""
    at = int(_is_long(data) and data.panel.chart != "scatter")
    names = list({cell(data.columns[at], row[at]): None for row in data.rows if has_unpriced_calls(data.columns, row)})
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if names[5:] else "")


def _along_axis(data: PanelData, groups: list[list[int]]) -> Drawing:
    if not groups:
        return Drawing(notes=["There is no chart, since no column after the first holds a number."])
    is_long, kind = _is_long(data), data.panel.chart
    if is_long:  # the colours are taken, so each column needs a chart of its own
        groups = [[index] for index in sorted(chain(*groups))]
    axis = axis_of(data, is_long=is_long)
    drawing = Drawing(notes=list(_axis_notes(data, axis)))
    for group in groups:
        series, column = _series(data, group, axis, is_long), data.columns[group[0]]
        if len(series) > _MAX_SERIES and kind != "bar":
            drawing.notes.append(f"The chart shows the {_MAX_SERIES} largest of {len(series):,} series.")
        shown = _largest(series, stacked=kind == "bar")
        values = [value for points in shown.values() for value in points.values()]
        chart = _pygal(
            {"bar": "StackedBar", "hbar": "HorizontalBar", "line": "XY"}[kind],
            title=heading(column) if is_long and groups[1:] else None,
            show_legend=len(shown) > 1 or len(groups) > 1,
            legend_at_bottom_columns=min(len(shown), 3),
            order_min=0 if all(value.is_integer() for value in values) else None,
            value_formatter=partial(_tick, column),
            range=None if any(values) else (0, 1),
        )
        {"bar": _add_bars, "hbar": _add_horizontal_bars, "line": _add_lines}[kind](
            chart, axis, _marks(axis, shown, column)
        )
        drawing.charts += [_bare(chart, data.panel.title)] if values else []
    return drawing


def _axis_notes(data: PanelData, axis: Axis) -> Iterator[str]:
    if data.panel.chart == "hbar":
        if len(axis.labels) > _MAX_BARS:
            yield f"The chart shows the first {_MAX_BARS} of {len(axis.labels):,}."
    elif axis.has_names and len(axis.labelled) < len(axis.labels):
        yield f"The axis has room for {len(axis.labelled)} of the {len(axis.labels):,} names. The data has all."
    if missing := axis.points.count(None):
        yield f"The chart leaves out {count(missing, 'row')} with no {heading(data.columns[0])}."
    if axis.is_crowded:
        yield "Bars that would overlap are moved apart, so the axis is not to scale."


def _series(data: PanelData, drawn: list[int], axis: Axis, is_long: bool) -> Series:
    series: Series = defaultdict(dict)
    for row, point in zip(data.rows, axis.points, strict=True):
        for index in drawn:
            if point is not None and is_number(row[index]):
                name = cell(data.columns[1], row[1]) if is_long else heading(data.columns[index])
                series[name][point] = _drawable(row[index])
    return series


def _drawable(number: float) -> float:
    """pygal would divide by zero on the way to the tiniest."""
    return float(number) if abs(number) > 1e-100 else 0.0


def _largest(series: Series, *, stacked: bool) -> Series:
    if len(series) <= _MAX_SERIES:
        return series
    names = sorted(series, key=lambda name: -sum(map(abs, series[name].values())))
    kept = {name: series[name] for name in names[: _MAX_SERIES - stacked]}
    if stacked:
        others = kept[f"{len(series) - len(kept)} others"] = defaultdict(float)
        for name in names[_MAX_SERIES - 1 :]:
            for position, value in series[name].items():
                others[position] += value
    return kept


def _marks(axis: Axis, series: Series, column: str) -> Marks:
    return {
        name: {
            point: {"value": value, "tooltip": f"{axis.labels[point]} · {name}: {cell(column, value)}"}
            for point, value in sorted(values.items())
        }
        for name, values in series.items()
    }


def _add_horizontal_bars(chart: Any, axis: Axis, marks: Marks) -> None:
    upwards = range(min(len(axis.labels), _MAX_BARS))[::-1]
    chart.height = (
        60 + len(upwards) * (14 + 10 * len(marks)) + 20 * (chart.config.show_legend + bool(chart.config.title))
    )
    chart.x_labels = [shorten(axis.labels[point], 32) for point in upwards]
    for name, of_series in marks.items():
        chart.add(name, [of_series.get(point) for point in upwards])


def _add_bars(chart: Any, axis: Axis, marks: Marks) -> None:
    points, shown = {place: point for point, place in enumerate(axis.places)}, _axis_labels(chart, axis)
    slots = [points.get(slot, -1) for slot in range(int(axis.places[-1]) + 1)]
    chart.x_labels = [shown.get(point, "") for point in slots]
    chart.x_labels_major, chart.show_minor_x_labels = list(shown.values()), False
    for name, of_series in marks.items():
        chart.add(name, [of_series.get(point) for point in slots])


def _add_lines(chart: Any, axis: Axis, marks: Marks) -> None:
    first, length = axis.places[0], axis.places[-1] - axis.places[0]
    xs = [(place - first) / length if length else 0.5 for place in axis.places]
    chart.xrange, chart.dots_size = (0, 1), 2.5 if len(xs) <= 60 else 1
    chart.x_labels = [{"value": xs[point], "label": label} for point, label in _axis_labels(chart, axis).items()]
    for name, of_series in marks.items():
        chart.add(name, [mark | {"value": (xs[point], mark["value"])} for point, mark in of_series.items()])


def _axis_labels(chart: Any, axis: Axis) -> dict[int, str]:
    """Also makes room for them."""
    shown = {point: shorten(axis.labels[point], LABEL_WIDTH) for point in axis.labelled}
    chart.x_label_rotation = 315 if axis.is_tilted else 0
    chart.height = 260 + 4 * max(map(len, shown.values())) * axis.is_tilted
    return shown


def _scatter(data: PanelData, numeric: list[int]) -> Drawing:
    if len(numeric) < 2:
        return Drawing(notes=["There is no chart, since fewer than two columns after the first hold a number."])
    (x, y), points = numeric[:2], defaultdict(list)
    for row in data.rows:
        if is_number(row[x]) and is_number(row[y]):
            name = cell(data.columns[0], row[0])
            figures = ", ".join(f"{heading(data.columns[at])}: {cell(data.columns[at], row[at])}" for at in (y, x))
            points[name].append({"value": (_drawable(row[x]), _drawable(row[y])), "tooltip": f"{name} · {figures}"})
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
        x_title=shorten(heading(data.columns[x]), 40),
        y_title=shorten(heading(data.columns[y]), 30),
        x_value_formatter=lambda value: _tick(data.columns[x], value),
        value_formatter=lambda value: _tick(data.columns[y], value),
    )
    for name, of_name in shown:
        chart.add(name, of_name)
    drawn = len(xs) - 1
    notes = [f"The chart shows {drawn:,} of {len(data.rows):,} rows."] if drawn < len(data.rows) else []
    if numeric[2:]:
        notes.append(f"The chart leaves out {', '.join(heading(data.columns[index]) for index in numeric[2:])}.")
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
        truncate_label=-1,
        include_x_axis=True,
        min_scale=2,
        max_scale=5,
        **options,
    )


def _tick(column: str, value: float) -> str:
    """Always short: pygal loops for ever where the labels leave no room for a title."""
    if unit(column) == "ms":
        units = ((864e5, " days"), (36e5, " h"), (6e4, " min"), (1e3, " s"))
        size, suffix = next((pair for pair in units if abs(value) >= 2 * pair[0]), (1, " ms"))
        return f"{value / size:.4g}{suffix}"
    size, suffix = next((pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if abs(value) >= pair[0]), (1, ""))
    number = f"{abs(value) / size:.6f}".rstrip("0").rstrip(".") + suffix
    if value and not 1e-5 <= abs(value) < 1e13:
        number = f"{abs(value):.3g}"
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
