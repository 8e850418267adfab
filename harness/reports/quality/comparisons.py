"""Whether one group is better than another, as a verdict that can be acted on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal

from harness.core.formatting import count
from harness.reports.quality.groups import values_of
from harness.reports.quality.intervals import ALPHA
from harness.reports.quality.paired import PairedCase, difference_interval, has_too_few_trials, holm, permutation_p
from harness.reports.quality.queries import TrialScore


@dataclass(frozen=True)
class Lead:
    """A case that got worse. No test stands behind a single case."""

    case: str
    a: float
    b: float
    run_id: str  # its worst trial in b
    against: str  # its best trial in a

    @property
    def command(self) -> str:
        return f"harness why {self.run_id} --against {self.against}"


@dataclass(frozen=True)
class Comparison:
    """How `b` does against `a`, on the cases that both have. `p` is corrected for the comparisons made with it."""

    score: str
    a: str | None
    b: str | None
    verdict: Literal["better", "worse", "cannot tell"]
    difference: float
    low: float | None
    high: float | None
    p: float
    is_rate: bool
    cases: int
    unpaired_cases: int
    too_few_trials: bool
    better: list[str]
    worse: list[str]
    leads: list[Lead]

    @property
    def summary(self) -> str:
        a, b, unit = label(self.a), label(self.b), " points" if self.is_rate else ""
        interval = (
            "no interval" if self.low is None else f"95% interval {self._amount(self.low)} to {self._amount(self.high)}"
        )
        figures = f"{self._amount(self.difference)}{unit} ({interval}, p = {self.p:.2g}, {count(self.cases, 'case')})"
        if self.verdict != "cannot tell":
            return f"{b} is {self.verdict} than {a} on {self.score}: {figures}."
        said = f"Cannot tell whether {b} differs from {a} on {self.score}: {figures}."
        if self.low is not None:
            said += f" A drop of up to {self._amount(self.low).lstrip('+-')}{unit} cannot be ruled out."
        return said + (" With so few trials no result could show a difference." if self.too_few_trials else "")

    def _amount(self, difference: float | None) -> str:
        scaled = (difference or 0.0) * (100 if self.is_rate else 1)
        return "0" if not scaled else f"{scaled:+.3g}" if abs(scaled) < 100 else f"{scaled:+,.0f}"


@dataclass(frozen=True)
class Pairing:
    """Two groups' scored trials, by case."""

    score: str
    a: str | None
    b: str | None
    cases_a: Mapping[str, list[TrialScore]]
    cases_b: Mapping[str, list[TrialScore]]

    @cached_property
    def common(self) -> dict[str, PairedCase]:
        both = (key for key in self.cases_b if key in self.cases_a)
        return {key: PairedCase(values_of(self.cases_a[key]), values_of(self.cases_b[key])) for key in both}


def label(group: str | None) -> str:
    return "(none)" if group is None else group


def compare(pairings: Sequence[Pairing]) -> list[Comparison]:
    """A pairing whose groups have no case in common is left out."""
    comparable = [pairing for pairing in pairings if pairing.common]
    corrected = holm([permutation_p(list(pairing.common.values())) for pairing in comparable])
    return [_comparison(pairing, p) for pairing, p in zip(comparable, corrected, strict=True)]


def _comparison(pairing: Pairing, p: float) -> Comparison:
    common, cases = pairing.common, list(pairing.common.values())
    is_rate = all(trial.is_binary for key in common for trial in (*pairing.cases_a[key], *pairing.cases_b[key]))
    difference = round(fmean(case.difference for case in cases), 12) + 0.0  # adding 0 turns -0.0 into 0.0
    low, high = difference_interval(cases, p, is_rate) or (None, None)
    changes = {key: round(case.difference, 12) for key, case in common.items()}
    largest_first = sorted(changes, key=lambda key: -abs(changes[key]))
    leads = [_lead(pairing.cases_a[key], pairing.cases_b[key]) for key in largest_first if changes[key] < 0]
    return Comparison(
        score=pairing.score,
        a=pairing.a,
        b=pairing.b,
        verdict="cannot tell" if p >= ALPHA else "better" if difference > 0 else "worse",
        difference=difference,
        low=low,
        high=high,
        p=p,
        is_rate=is_rate,
        cases=len(cases),
        unpaired_cases=len(pairing.cases_a) + len(pairing.cases_b) - 2 * len(cases),
        too_few_trials=has_too_few_trials(cases),
        better=[pairing.cases_b[key][0].case for key in largest_first if changes[key] > 0],
        worse=[lead.case for lead in leads],
        leads=leads,
    )


def _lead(a: list[TrialScore], b: list[TrialScore]) -> Lead:
    best, worst = max(a, key=lambda trial: trial.value or 0.0), min(b, key=lambda trial: trial.value or 0.0)
    return Lead(worst.case, fmean(values_of(a)), fmean(values_of(b)), worst.run_id, best.run_id)
