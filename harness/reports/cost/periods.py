"""Spend over a period, and why it differs from the period before. The arithmetic is in the store's cost_macros.sql."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from harness.core.errors import SetupError
from harness.reports.cost.queries import ChosenRuns

_GROUPINGS = ("day", "week", "month", "model", "agent", "tool", "conversation", "release", "tag", "total")

Grouping = str | Sequence[str]
SpendKey = str | list[str | None] | None  # a list for a list of groupings; None for no such tag, release or tool


@dataclass(frozen=True, slots=True)
class SpendRow:
    key: SpendKey
    runs: int
    calls: int
    input_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = 0.0
    unpriced_calls: int = 0


@dataclass(frozen=True, slots=True)
class Spend:
    by: Grouping
    rows: list[SpendRow]
    total: SpendRow
    forks: SpendRow  # the part of the total that forks spent


@dataclass(frozen=True, slots=True)
class SpendChange:
    """The six parts from `runs_usd` on sum to `change_usd`."""

    key: SpendKey = None
    before_usd: float = 0.0
    after_usd: float = 0.0
    change_usd: float = 0.0
    runs_usd: float = 0.0
    steps_usd: float = 0.0
    tokens_usd: float = 0.0
    cache_usd: float = 0.0
    fees_usd: float = 0.0
    model_usd: float = 0.0
    unpriced_calls: int = 0


@dataclass(frozen=True, slots=True)
class Onset:
    """The first run after which an agent's runs cost clearly more or less, and what was new in it."""

    agent: str
    run_id: str
    started_at: datetime
    release: str | None
    changed: list[str]
    before_usd: float  # a run, on average
    after_usd: float
    runs_after: int


@dataclass(frozen=True, slots=True)
class SpendComparison:
    by: Grouping
    before: datetime  # the periods are [before, since) and [since, until)
    since: datetime
    until: datetime
    total: SpendChange
    rows: list[SpendChange]
    onsets: list[Onset]


def spend_by(runs: ChosenRuns, by: Grouping) -> Spend:
    def rows(grouping: Grouping, of: ChosenRuns) -> list[SpendRow]:
        return [SpendRow(*row) for row in of.macro("cost_by", _checked(grouping), where.since, where.until)]

    where, nothing = runs.where, [SpendRow(None, 0, 0)]
    forks = [] if where.forks == "none" else rows("total", replace(runs, where=replace(where, forks="only")))
    return Spend(by, rows(by, runs), (rows("total", runs) or nothing)[0], (forks or nothing)[0])


def compare_with_previous(runs: ChosenRuns, by: Grouping) -> SpendComparison:
    """The period is in its time zone, so the earlier one begins at the same time of day across a clock change."""
    since, until = runs.where.since, runs.where.until
    assert since and until
    try:
        before = since - (until - since)
    except OverflowError:
        raise SetupError("The period before that one would begin before the year 1. Choose a shorter one.") from None

    def rows(grouping: Grouping) -> list[SpendChange]:
        return [SpendChange(*row) for row in runs.macro("cost_change", _checked(grouping), before, since, until)]

    onsets = [Onset(*row) for row in runs.macro("cost_change_onsets", before, until)]
    total = next(iter(rows("total")), SpendChange())
    return SpendComparison(by, before, since, until, total, [] if by == "total" else rows(by), onsets)


def as_list(by: Grouping) -> list[str]:
    return [by] if isinstance(by, str) else list(by)


def _checked(by: Grouping) -> Grouping:
    names = as_list(by)
    for name in names or [""]:
        if name not in _GROUPINGS and not (name.startswith("tag:") and name != "tag:"):
            raise SetupError(f"Cost cannot be grouped by {name!r}. Choose {', '.join(_GROUPINGS)} or tag:NAME.")
        if names.count(name) > 1:
            raise SetupError(f"Cost is grouped by {name} twice. Name it once.")
    if {"tool", "model"} <= set(names):
        raise SetupError("Cost cannot be grouped by both tool and model, since several models may read one result.")
    return by if isinstance(by, str) else names
