"""Where a chart's rows lie along its axis, and which of them get a label. Times and numbers are drawn to scale."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import accumulate, pairwise
from typing import Any

from harness.reports.dashboards.cells import is_number, labels
from harness.reports.dashboards.panels import PanelData

LABEL_WIDTH = 28  # in characters, like the next two
_AXIS_WIDTH = 66
_TILTED_WIDTH = 2.2  # what a tilted label needs of the axis
_MAX_SLOTS = 250  # with more, a bar is too thin to see
_DAY = 86_400
_DATE_AS_TEXT = re.compile(r"\d{4}-(W?\d\d|\d\d-\d\d([ T].*)?)")  # as cost_by() and strftime() give it
_STEP = re.compile(r"[\d.]+")


@dataclass
class Axis:
    labels: list[str]  # of its points, in order
    places: list[float]  # of its points, rising. Those of bars are whole numbers.
    points: list[int | None]  # for each row. None if it lacks the time or number that the others have.
    has_names: bool  # so a label that is missing cannot be guessed from its neighbours
    is_crowded: bool = False  # some bars are further apart than they should be

    @property
    def is_tilted(self) -> bool:
        return self.has_names and len(self._spaced(self._label_width)) < len(self.labels)

    @property
    def labelled(self) -> list[int]:
        return self._spaced(_TILTED_WIDTH if self.is_tilted else self._label_width)

    @property
    def _label_width(self) -> int:
        return min(max(map(len, self.labels)), LABEL_WIDTH) + 3

    def _spaced(self, width: float) -> list[int]:
        """As many points as have that much room each."""
        room, chosen = (self.places[-1] - self.places[0]) * width / _AXIS_WIDTH, [0]
        for point, place in enumerate(self.places):
            if place - self.places[chosen[-1]] > room:
                chosen.append(point)
        return chosen


def axis_of(data: PanelData, *, is_long: bool) -> Axis:
    """Rows share a point only if they are of different series."""
    seen, firsts, keys = Counter[Any](), dict[Any, Any](), []
    for row in data.rows:
        in_series = repr(row[0]), repr(row[1]) if is_long else None
        seen[in_series] += 1
        keys.append((repr(row[0]), seen[in_series]))
        firsts[keys[-1]] = row[0]
    given = {key: value for key, value in firsts.items() if value is not None}
    scale = dict(zip(given, _scale(data, list(given.values())), strict=False))
    order = sorted(scale, key=scale.__getitem__) or list(firsts)
    points, written = {key: at for at, key in enumerate(order)}, labels(data.columns[0], [firsts[key] for key in order])
    has_names = not scale and not all(map(_STEP.fullmatch, written))
    places = sorted(scale.values()) or [*range(len(order))]
    axis = Axis(written, places, [points.get(key) for key in keys], has_names)
    if scale and data.panel.chart == "bar":
        axis.places, axis.is_crowded = _slots(places, are_times=not is_number(firsts[order[0]]))
    return axis


def _scale(data: PanelData, values: Sequence[Any]) -> list[float]:
    """The values as numbers. Empty if they are names, as ids are, and numbers by which bars are not ordered."""
    if data.panel.chart == "hbar" or data.columns[0].rpartition("_")[2] == "id":
        return []
    if all(map(is_number, values)):
        return list(map(float, values)) if data.panel.chart == "line" or sorted(values) == values else []
    with suppress(ValueError):
        return list(map(_seconds, values))
    return []


def _seconds(value: Any) -> float:
    """By the wall clock, on which every day is as long."""
    if isinstance(value, str) and _DATE_AS_TEXT.fullmatch(value):
        value = datetime.fromisoformat(f"{value}-01" if len(value) == len("2026-01") else value)
    if not isinstance(value, date):
        raise ValueError(value)
    moment = value.replace(tzinfo=None) if isinstance(value, datetime) else datetime.combine(value, time())
    return (moment - datetime(1970, 1, 1)).total_seconds()


def _slots(places: list[float], *, are_times: bool) -> tuple[list[float], bool]:
    """A slot for each bar, with empty ones for what is missing between. Also whether some had to be moved apart."""
    gaps = [after - before for before, after in pairwise(places)]
    least = min(filter(None, gaps), default=1)
    if are_times and least >= 28 * _DAY:
        width = 365.25 / 12 * _DAY  # months differ in length
    else:
        width = math.gcd(*map(int, gaps)) or 1 if all(gap.is_integer() for gap in gaps) else least
    width = max(width, sum(gaps) / max(_MAX_SLOTS, 2 * len(places)))
    advances = [max(1.0, round(gap / width)) for gap in gaps]
    return list(accumulate(advances, initial=0)), least < width / 2
