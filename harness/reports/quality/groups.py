"""What one group's trials come to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from harness.core.values import sum_known
from harness.reports.quality.intervals import pass_chances, t_interval, wilson_interval
from harness.reports.quality.queries import TrialScore


@dataclass(frozen=True)
class Group:
    """`cases` and `trials` count those that have the score. `low` and `high` bound the mean with 95% confidence."""

    score: str
    name: str | None  # None for runs that lack the tag or release that they are grouped by
    cases: int
    trials: int
    unscored: int
    mean: float | None
    low: float | None
    high: float | None
    is_rate: bool
    pass_all: list[float] | None
    pass_any: list[float] | None
    cost_per_pass_usd: float | None
    cost_usd: float | None
    unpriced_calls: int
    judge_cost_usd: float | None
    judge_unpriced_calls: int


def summarise(score: str, name: str | None, trials: Sequence[TrialScore]) -> Group:
    cases = list(scored_by_case(trials).values())
    scored = [trial for case in cases for trial in case]
    means, is_rate = [fmean(values_of(case)) for case in cases], all(trial.is_binary for trial in scored)
    low, high = wilson_interval(fmean(means), len(means)) if means and is_rate else t_interval(means)
    has_passes = scored and all(trial.passed is not None for trial in scored)
    verdicts = [[bool(trial.passed) for trial in case] for case in cases] if has_passes else []
    pass_all, pass_any = pass_chances(verdicts) if verdicts else (None, None)
    # Feedback covers a sample of production, whose passes did not cost what all the unscored conversations did.
    paid = [trial for trial in trials if trial.has_case or trial.value is not None]
    unpriced, passes = sum(trial.unpriced_calls for trial in paid), sum(map(sum, verdicts))
    cost = _known_total((trial.cost_usd for trial in paid), unpriced)
    # Only a judged trial can pass. An attempt at it that was cut off counts toward what its pass cost.
    judged_cases = {trial.case_key for trial in scored}
    judged = [each for each in paid if each.value is not None or (each.is_superseded and each.case_key in judged_cases)]
    judged_cost = _known_total((trial.cost_usd for trial in judged), sum(trial.unpriced_calls for trial in judged))
    judge_unpriced = sum(trial.judge_unpriced_calls for trial in trials)
    return Group(
        score=score,
        name=name,
        cases=len(cases),
        trials=len(scored),
        unscored=sum(not trial.is_superseded for trial in trials) - len(scored),
        mean=fmean(means) if means else None,
        low=low,
        high=high,
        is_rate=is_rate,
        pass_all=pass_all,
        pass_any=pass_any,
        cost_per_pass_usd=judged_cost / passes if judged_cost is not None and passes else None,
        cost_usd=cost,
        unpriced_calls=unpriced,
        judge_cost_usd=_known_total((trial.judge_cost_usd for trial in trials), judge_unpriced),
        judge_unpriced_calls=judge_unpriced,
    )


def scored_by_case(trials: Iterable[TrialScore]) -> dict[str, list[TrialScore]]:
    cases = defaultdict(list)
    for trial in trials:
        if trial.value is not None and not trial.is_superseded:
            cases[trial.case_key].append(trial)
    return dict(cases)


def values_of(trials: Iterable[TrialScore]) -> list[float]:
    return [trial.value for trial in trials if trial.value is not None]


def _known_total(amounts: Iterable[float | None], unpriced_calls: int) -> float | None:
    total = sum_known(amounts)
    return None if unpriced_calls and not total else total and round(total, 12)
