"""Whether two groups differ on the cases that both have.

The test shuffles trials between the groups within each case. So it needs no assumption about how scores are
distributed, holds for few cases and unequal numbers of trials, and answers for these cases only.
"""

from __future__ import annotations

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from operator import add
from statistics import NormalDist, fmean

from harness.reports.quality.intervals import ALPHA, Z, sample_variance, t_quantile

SHUFFLES = 9999
_MOST_DRAWS = 400  # for one shuffle; a sum of more is close enough to normal


@dataclass(frozen=True)
class PairedCase:
    """One case's values in the groups `a` and `b`."""

    a: Sequence[float]
    b: Sequence[float]

    @cached_property
    def difference(self) -> float:
        return fmean(self.b) - fmean(self.a)

    @cached_property
    def pooled(self) -> list[float]:
        return sorted([*self.a, *self.b])

    @cached_property
    def counts(self) -> Counter[float]:
        return Counter(self.pooled)

    @property
    def weight(self) -> float:
        """By how much the difference moves when a value of 1 changes places with a 0."""
        return 1 / len(self.a) + 1 / len(self.b)

    @property
    def draws(self) -> int:
        """The random numbers that one shuffle takes."""
        is_listed = len(self.counts) == 2 or len(self.pooled) <= 12
        return 1 if is_listed else min(len(self.a), len(self.b))

    def shuffled_differences(self, shuffles: int, rng: random.Random) -> list[float]:
        """Each shuffle deals out only the smaller group, since the other gets the rest."""
        pooled, size, sign = self.pooled, *min((len(self.a), -1), (len(self.b), 1))
        if len(self.counts) == 2:
            (low, lows), (high, highs) = self.counts.items()
            taken = range(max(0, size - lows), min(size, highs) + 1)
            logs = [_log_choose(highs, k) + _log_choose(lows, size - k) for k in taken]
            peak = max(logs)
            odds = [math.exp(each - peak) for each in logs]
            sums = rng.choices([k * high + (size - k) * low for k in taken], odds, k=shuffles)
        elif self.draws == 1:
            sums = rng.choices([sum(dealt) for dealt in combinations(pooled, size)], k=shuffles)
        else:
            sums = [sum(rng.sample(pooled, size)) for _ in range(shuffles)]
        expected, scale = size * fmean(pooled), sign * self.weight
        return [(each - expected) * scale for each in sums]


def permutation_p(cases: Sequence[PairedCase], shuffles: int = SHUFFLES) -> float:
    """Two-sided. The same values give the same result, in whatever order they come."""
    varied = sorted((case for case in cases if len(case.counts) > 1), key=lambda case: (case.pooled, len(case.a)))
    observed = math.fsum(case.difference for case in varied)
    if sum(case.draws for case in varied) > _MOST_DRAWS:
        variance = math.fsum(sample_variance(case.pooled) * case.weight for case in varied)
        return math.erfc(abs(observed) / math.sqrt(2 * variance))
    rng, totals = random.Random(0), [0.0] * shuffles
    for case in varied:
        totals = list(map(add, totals, case.shuffled_differences(shuffles, rng)))
    tie = 1e-12 * sum(max(-case.pooled[0], case.pooled[-1]) for case in varied)  # rounding must not break one
    tail = min(sum(total <= observed + tie for total in totals), sum(total >= observed - tie for total in totals))
    return min(1.0, 2 * (tail + 1) / (shuffles + 1))


def has_too_few_trials(cases: Sequence[PairedCase], comparisons: int = 1) -> bool:
    """Whether even the clearest result that these trials could give would be put down to chance."""
    return sum(_log_choose(len(case.a) + len(case.b), len(case.a)) for case in cases) <= math.log(
        2 * comparisons / ALPHA
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected so that the chance of any false claim among them all stays at the level of one."""
    corrected, highest = list(p_values), 0.0
    for rank, position in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected[position] = highest = max(highest, min(1.0, p_values[position] * (len(p_values) - rank)))
    return corrected


def difference_interval(cases: Sequence[PairedCase], p: float, is_rate: bool) -> tuple[float, float] | None:
    """The interval leaves out 0 exactly when `p` is below 0.05. None where the values say nothing of their spread."""
    difference, half = fmean(case.difference for case in cases), _half_width(cases, is_rate)
    if half is None or half == difference == 0:
        return None
    near, far = abs(difference) - half, abs(difference) + half
    if (near > 0) != (p < ALPHA):  # the test is exact and the width is not, so this end follows from the test
        near = abs(difference) * round(1 + Z / NormalDist().inv_cdf(min(max(p, 1e-300), 0.5) / 2), 12)
    low, high = (near, far) if difference >= 0 else (-far, -near)
    return (max(low, -1.0), min(high, 1.0)) if is_rate else (low, high)


def _half_width(cases: Sequence[PairedCase], is_rate: bool) -> float | None:
    """A case with repeated trials shows its own noise. For the others, the spread between cases stands in."""
    repeated = [case for case in cases if min(len(case.a), len(case.b)) > 1]
    single = [case.difference for case in cases if min(len(case.a), len(case.b)) == 1]
    variance = math.fsum(sample_variance(side) / len(side) for case in repeated for side in (case.a, case.b))
    variance += len(single) * sample_variance(single) if len(single) > 1 else sum(each**2 for each in single)
    if is_rate:
        # Trials that all agree do not prove a rate of 0 or 1, so allow for one more surprise in each direction.
        variance += 2 * fmean(1 / min(len(case.a), len(case.b)) for case in cases) ** 2
        return Z * math.sqrt(variance) / len(cases)
    freedom = sum(len(case.pooled) - 2 for case in repeated) + max(len(single) - 1, 0)
    return t_quantile(freedom) * math.sqrt(variance) / len(cases) if freedom else None


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
