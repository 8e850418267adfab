"""Estimates for one group of cases. Every interval is a 95% one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist, fmean

ALPHA = 0.05
Z = NormalDist().inv_cdf(1 - ALPHA / 2)


def wilson_interval(rate: float, cases: int) -> tuple[float, float]:
    """Unlike a t interval, it stays honest for a small suite that nearly always passes."""
    shrink = 1 + Z**2 / cases
    centre = (rate + Z**2 / (2 * cases)) / shrink
    half = Z * math.sqrt(rate * (1 - rate) / cases + Z**2 / (4 * cases**2)) / shrink
    return 0.0 if rate == 0 else centre - half, 1.0 if rate == 1 else centre + half


def t_interval(values: Sequence[float]) -> tuple[float, float] | tuple[None, None]:
    """One value gives no interval."""
    if len(values) < 2:
        return None, None
    mean, half = fmean(values), t_quantile(len(values) - 1) * math.sqrt(sample_variance(values) / len(values))
    return mean - half, mean + half


def sample_variance(values: Sequence[float]) -> float:
    """`statistics.variance` works in fractions, and is some thirty times slower."""
    mean = fmean(values)
    return math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)


@cache
def t_quantile(freedom: int) -> float:
    """How many standard errors a 95% interval of Student's t reaches to each side."""
    if freedom > 1000:
        return Z + (Z**3 + Z) / (4 * freedom)  # the first term of its expansion around the normal
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _t_coverage(angle, freedom) < 1 - ALPHA else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _t_coverage(angle: float, freedom: int) -> float:
    """P(|T| < sqrt(freedom) * tan(angle)), by the finite series that whole degrees of freedom allow."""
    is_odd = freedom % 2
    term, series = math.cos(angle) ** is_odd, 0.0
    for power in range(is_odd, freedom - 1, 2):
        series += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * series) if is_odd else math.sin(angle) * series


def pass_chances(cases: Sequence[Sequence[bool]]) -> tuple[list[float], list[float]]:
    """For k from 1 up: the chance that k trials of a case all pass, and that at least one does."""
    most = min(map(len, cases))
    all_pass = [_chances_of_only(sum(trials), len(trials), most) for trials in cases]
    all_fail = [_chances_of_only(len(trials) - sum(trials), len(trials), most) for trials in cases]
    return [fmean(k) for k in zip(*all_pass, strict=True)], [1 - fmean(k) for k in zip(*all_fail, strict=True)]


def _chances_of_only(wanted: int, trials: int, most: int) -> list[float]:
    """C(wanted, k) / C(trials, k) for k from 1 to `most`."""
    chance = 1.0
    return [chance := chance * max(wanted - drawn, 0) / (trials - drawn) for drawn in range(most)]
