"""How often two scores agree on the same runs: the check of a judge against people's feedback."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

from harness.core.errors import SetupError
from harness.reports.quality.intervals import wilson_interval
from harness.reports.quality.queries import TrialScore, trial_scores
from harness.reports.quality.report import require_score
from harness.store.filters import RunFilter

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@dataclass(frozen=True)
class Agreement:
    score: str
    other: str
    conversations: int
    rate: float
    low: float
    high: float
    kappa: float | None  # Cohen's: 0 is what chance gives and 1 is perfect. None if both always say the same thing.
    passed_only_here: list[str]  # run ids
    failed_only_here: list[str]


def agreement(db: DuckDBPyConnection, name: str, other: str, where: RunFilter) -> Agreement:
    ours, theirs = (_verdicts(db, score, where) for score in (name, other))
    both = [(ours[conversation], theirs[conversation]) for conversation in ours if conversation in theirs]
    if not both:
        raise SetupError(f"No conversation has a pass or a fail for both {name!r} and {other!r}.")
    rate = fmean(here.passed == there.passed for here, there in both)
    passes_here, passes_there = (fmean(bool(trial.passed) for trial in side) for side in zip(*both, strict=True))
    by_chance = passes_here * passes_there + (1 - passes_here) * (1 - passes_there)
    return Agreement(
        name,
        other,
        len(both),
        rate,
        *wilson_interval(rate, len(both)),
        kappa=(rate - by_chance) / (1 - by_chance) if by_chance < 1 else None,
        passed_only_here=[here.run_id for here, there in both if here.passed and not there.passed],
        failed_only_here=[here.run_id for here, there in both if there.passed and not here.passed],
    )


def _verdicts(db: DuckDBPyConnection, name: str, where: RunFilter) -> dict[str, TrialScore]:
    require_score(db, name)
    return {each.conversation_id: each for each in trial_scores(db, name, "total", where) if each.passed is not None}
