"""What `harness cost` prints, as typed values: `from harness import cost`.

`since` and `until` are datetimes, or text such as "7d" or "2026-03-01". `run` is a Run, or anything that the command
line takes as RUN.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Literal
from zoneinfo import ZoneInfo

from harness.analysis.cost import periods, savings
from harness.analysis.cost.periods import Spend, SpendComparison
from harness.analysis.cost.queries import ChosenRuns
from harness.analysis.cost.run import RunCost, run_cost
from harness.analysis.cost.savings import Advice, MissGroup, WhatIf
from harness.cassette.locate import locate
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.cassette.repricing import priced
from harness.core.errors import SetupError
from harness.core.home import Home
from harness.providers.prices import Prices
from harness.runtime.run import Run, RunLike, recording_of
from harness.store.database import connect
from harness.store.times import parse_time

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

__all__ = ["advice", "cache_misses", "compare", "of_run", "spend", "what_if"]

When = datetime | str | None
Place = str | os.PathLike[str] | None


def spend(
    by: str = "day", *, since: When = None, until: When = None, time_zone: str | None = None, home: Place = None
) -> Spend:
    """By day, model, agent, tool, conversation, release, tag or "tag:NAME"."""
    with connect(home) as db:
        zone = _zone(db, time_zone)
        return periods.spend_by(db, by, *_period(since, until, zone), zone.key)


def compare(
    by: str = "total", *, since: When = None, until: When = None, time_zone: str | None = None, home: Place = None
) -> SpendComparison:
    """Why a period cost more or less than the equally long one before it. It is the last 7 days unless given."""
    with connect(home) as db:
        zone = _zone(db, time_zone)
        if until and not since:
            raise SetupError("A comparison that ends at a given time needs a start too: give `since`.")
        start, end = _period(since or "7d", until or datetime.now(zone), zone)
        assert start and end
        return periods.compare_with_previous(db, by, start, end, zone.key)


def of_run(run: RunLike, *, home: Place = None) -> RunCost:
    """One run's lifetime costs, input growth and cache misses, read from its cassette."""
    folder = Home.find(home)
    recording, earlier = _recording(run, folder), None
    if recording.path and recording.started.history.length:
        for other in read(recording.path).runs:
            if other.id == recording.id:
                break
            if (other.started.conversation_id or other.id) == recording.started.conversation_id:
                earlier = other
    return run_cost(priced(recording, Prices.load(folder)), earlier)


def cache_misses(
    *,
    run: RunLike | None = None,
    since: When = None,
    until: When = None,
    time_zone: str | None = None,
    home: Place = None,
) -> list[MissGroup]:
    """By cause, agent and changed field, the dearest first."""
    with _chosen(run, since, until, time_zone, home) as runs:
        return savings.miss_groups(runs)


def what_if(
    *,
    model: str | None = None,
    cache: Literal["off", "5m", "1h"] | None = None,
    tool_output: int | None = None,
    run: RunLike | None = None,
    since: When = None,
    until: When = None,
    time_zone: str | None = None,
    home: Place = None,
) -> WhatIf:
    """The same runs after one change: another model's prices, another caching, or a cap in tokens on tool output."""
    if [model, cache, tool_output].count(None) != 2:
        raise SetupError("A what-if takes one change: model, cache or tool_output.")
    with _chosen(run, since, until, time_zone, home) as runs:
        if model is not None:
            return savings.with_model(runs, Prices.load(Home.find(home)), model)
        if tool_output is not None:
            return savings.with_tool_output_capped(runs, tool_output)
        return savings.with_caching(runs, str(cache))


def advice(
    *,
    run: RunLike | None = None,
    since: When = None,
    until: When = None,
    time_zone: str | None = None,
    home: Place = None,
) -> Advice:
    """The changes that would have saved the most."""
    with _chosen(run, since, until, time_zone, home) as runs:
        return savings.advise(runs, Prices.load(Home.find(home)))


@contextmanager
def _chosen(run: RunLike | None, since: When, until: When, time_zone: str | None, home: Place) -> Iterator[ChosenRuns]:
    recording = _recording(run, Home.find(home)) if run else None
    with connect(home) as db:
        if recording and not db.execute("FROM runs WHERE run_id = ?", [recording.id]).fetchone():
            raise SetupError(f"{recording.path} is not among this home's runs. Add it with `harness import`.")
        yield ChosenRuns(db, *_period(since, until, _zone(db, time_zone)), recording.id if recording else None)


def _recording(run: RunLike, home: Home) -> Recording:
    return recording_of(run) if isinstance(run, Run) else locate(run, home)


def _zone(db: DuckDBPyConnection, name: str | None) -> ZoneInfo:
    """By default the machine's own, which DuckDB knows by name."""
    [(own,)] = db.execute("SELECT current_setting('TimeZone')").fetchall()
    try:
        return ZoneInfo(name or own)
    except (LookupError, ValueError, OSError):
        raise SetupError(f"{name or own!r} is no time zone. Name one such as UTC or Europe/Paris.") from None


def _period(since: When, until: When, zone: ZoneInfo) -> tuple[datetime | None, datetime | None]:
    try:
        start, end = (parse_time(str(when), zone).astimezone(zone) if when else None for when in (since, until))
    except OverflowError:
        raise SetupError(f"In {zone.key}, the period goes beyond the years 1 to 9999. Choose a shorter one.") from None
    if start and end and start >= end:
        raise SetupError(f"The period is empty: it begins at {start:%Y-%m-%d %H:%M} and ends at {end:%Y-%m-%d %H:%M}.")
    return start, end
