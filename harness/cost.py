"""What `harness cost` prints, as typed values: `from harness import cost`.

`run` is a Run, or anything that the command line takes as RUN. With `whole`, it stands for its whole conversation.
The other options, which say what runs to cover, are those of `Selection`.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack
from zoneinfo import ZoneInfo

from harness.analysis.cost.run import RunCost, conversation_cost, run_cost
from harness.analysis.loading import load_run, load_turns
from harness.cassette.locate import turn_before
from harness.core.errors import SetupError
from harness.core.home import Home
from harness.providers.prices import Prices
from harness.reports.cost import periods, savings
from harness.reports.cost.periods import Grouping, Spend, SpendComparison
from harness.reports.cost.queries import ChosenRuns
from harness.reports.cost.savings import Advice, MissGroup, WhatIf
from harness.runtime.run import RunLike
from harness.store.database import connect
from harness.store.filters import RunFilter, parse_period

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

__all__ = ["advice", "cache_misses", "compare", "of_run", "spend", "what_if"]

When = datetime | str | None
Place = str | os.PathLike[str] | None


class Selection(TypedDict, total=False):
    since: When  # a datetime, or text such as "7d" or "2026-03-01"
    until: When
    time_zone: str | None
    agent: str | None  # the run's own agent, whose sub-agents' spend is included
    tags: Mapping[str, str] | None  # a run must have them all
    forks: bool | None  # True for forks alone, and False to leave them out
    home: Place


def spend(by: Grouping = "day", **selection: Unpack[Selection]) -> Spend:
    """By day, week, month, model, agent, tool, conversation, release, tag or "tag:NAME", or a list of them."""
    with _chosen(selection) as runs:
        return periods.spend_by(runs, by)


def compare(by: Grouping = "total", **selection: Unpack[Selection]) -> SpendComparison:
    """Why a period cost more or less than the equally long one before it. It is the last 7 days unless given."""
    since, until = selection.get("since"), selection.get("until")
    if until and not since:
        raise SetupError("A comparison that ends at a given time needs a start too: give `since`.")
    with _chosen(selection | {"since": since or "7d", "until": until or datetime.now(UTC)}) as runs:
        return periods.compare_with_previous(runs, by)


def of_run(run: RunLike, *, whole: bool = False, home: Place = None) -> RunCost:
    """One run's lifetime costs, input growth and cache misses, read from its cassette."""
    folder = Home.find(home)
    if whole:
        return conversation_cost(load_turns(run, folder))
    recording = load_run(run, folder)
    return run_cost(recording, turn_before(recording, folder))


def cache_misses(*, run: RunLike | None = None, whole: bool = False, **selection: Unpack[Selection]) -> list[MissGroup]:
    """By cause, agent and changed field, the dearest first."""
    with _chosen(selection, run, whole) as runs:
        return savings.miss_groups(runs)


def what_if(
    *,
    model: str | None = None,
    cache: Literal["off", "5m", "1h"] | None = None,
    tool_output: int | None = None,
    run: RunLike | None = None,
    whole: bool = False,
    **selection: Unpack[Selection],
) -> WhatIf:
    """The same runs after one change: another model's prices, another caching, or a cap in tokens on tool output."""
    if [model, cache, tool_output].count(None) != 2:
        raise SetupError("A what-if takes one change: model, cache or tool_output.")
    with _chosen(selection, run, whole) as runs:
        if model is not None:
            return savings.with_model(runs, Prices.load(Home.find(selection.get("home"))), model)
        if tool_output is not None:
            return savings.with_tool_output_capped(runs, tool_output)
        return savings.with_caching(runs, str(cache))


def advice(*, run: RunLike | None = None, whole: bool = False, **selection: Unpack[Selection]) -> Advice:
    """The changes that would have saved the most."""
    with _chosen(selection, run, whole) as runs:
        return savings.advise(runs, Home.find(selection.get("home")))


@contextmanager
def _chosen(selection: Selection, run: RunLike | None = None, whole: bool = False) -> Iterator[ChosenRuns]:
    if unknown := sorted(selection.keys() - Selection.__annotations__.keys()):
        raise TypeError(f"Unexpected option {unknown[0]!r}. The options are {', '.join(Selection.__annotations__)}.")
    if whole and not run:
        raise SetupError("`whole` needs a run. For each conversation's spend, group by conversation.")
    home, forks = Home.find(selection.get("home")), selection.get("forks")
    named = [] if not run else load_turns(run, home) if whole else [load_run(run, home)]
    with connect(home) as db:
        if named and not db.execute("FROM runs WHERE run_id = ?", [named[-1].id]).fetchone():
            raise SetupError(f"{named[-1].path} is not among this home's runs. Add it with `harness import`.")
        zone = _zone(db, selection.get("time_zone"))
        since, until = parse_period(_as_text(selection.get("since")), _as_text(selection.get("until")), zone)
        where = RunFilter(
            agent=selection.get("agent"),
            tags={name: str(value) for name, value in (selection.get("tags") or {}).items()},
            since=since,
            until=until,
            forks=None if forks is None else "only" if forks else "none",
        )
        yield ChosenRuns(db, zone.key, where, [each.id for each in named] or None)


def _zone(db: DuckDBPyConnection, name: str | None) -> ZoneInfo:
    """By default the machine's own, which DuckDB knows by name."""
    [(own,)] = db.execute("SELECT current_setting('TimeZone')").fetchall()
    try:
        return ZoneInfo(name or own)
    except (LookupError, ValueError, OSError):
        raise SetupError(f"{name or own!r} is no time zone. Name one such as UTC or Europe/Paris.") from None


def _as_text(when: When) -> str | None:
    return None if when is None else str(when)
