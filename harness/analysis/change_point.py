"""Where along a run its forks stop passing, from as few forks as will tell.

Forks from the first few steps pass at one unknown rate, and those from the later ones at a lower one. Bayes' rule gives
each number of good steps its chance, and the next fork starts where its outcome is expected to tell the most.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean

SURE = 0.99

_RATES_AFTER = {0.01: 7, 0.1: 2, 0.25: 1}  # each with its weight: a lost run seldom recovers
_RATES_BEFORE = (0.2, 0.35, 0.5, 0.65, 0.8, 0.95)
_RATES = [(high, low, weight) for low, weight in _RATES_AFTER.items() for high in _RATES_BEFORE if high >= 2 * low]


@dataclass
class StepTrials:
    step: str
    passes: int = 0
    trials: int = 0


@dataclass(frozen=True)
class ChangePoint:
    """The hypothesis that forks tend to pass from just so many steps, with the pass rates that it would mean."""

    good_steps: int
    chance: float
    rate_before: float
    rate_after: float


def change_points(steps: Sequence[StepTrials]) -> list[ChangePoint]:
    """One for each number of good steps, from none to all."""
    logs = list(_log_odds(steps))
    peak = max(map(max, logs))
    odds = [[math.exp(max(each - peak, -700)) for each in row] for row in logs]
    total = sum(map(sum, odds))
    highs, lows, _ = zip(*_RATES, strict=True)
    return [ChangePoint(k, sum(row) / total, fmean(highs, row), fmean(lows, row)) for k, row in enumerate(odds)]


def likeliest(steps: Sequence[StepTrials]) -> ChangePoint:
    return max(change_points(steps), key=lambda each: each.chance)


def most_telling(steps: Sequence[StepTrials]) -> StepTrials:
    """By the mutual information between a fork's outcome and the number of good steps."""
    points = change_points(steps)

    def information(position: int) -> float:
        rates = [(each.chance, each.rate_before if position < each.good_steps else each.rate_after) for each in points]
        overall = sum(chance * rate for chance, rate in rates)
        return _entropy(overall) - sum(chance * _entropy(rate) for chance, rate in rates)

    return steps[max(range(len(steps)), key=information)]


def _log_odds(steps: Sequence[StepTrials]) -> Iterator[list[float]]:
    """A row for each number of good steps, with a column for each pair of rates."""
    passes = [0, *accumulate(step.passes for step in steps)]
    fails = [0, *accumulate(step.trials - step.passes for step in steps)]
    for passed, failed in zip(passes, fails, strict=True):
        later = passes[-1] - passed, fails[-1] - failed
        yield [math.log(w) + _log_chance(high, passed, failed) + _log_chance(low, *later) for high, low, w in _RATES]


def _log_chance(rate: float, passes: float, fails: float) -> float:
    return passes * math.log(rate) + fails * math.log(1 - rate)


def _entropy(rate: float) -> float:
    return -_log_chance(rate, rate, 1 - rate)
