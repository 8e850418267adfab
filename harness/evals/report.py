"""What an execution came to, and the gate on it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from harness.analysis.quality.comparisons import Comparison, Pairing, compare
from harness.analysis.quality.groups import Group, scored_by_case, summarise
from harness.analysis.quality.queries import Execution, TrialScore, trial_scores
from harness.analysis.quality.report import unpaired_notes
from harness.core.errors import HarnessError, SetupError
from harness.core.formatting import count, printable, shorten
from harness.evals.trial import Trial
from harness.store.filters import RunFilter

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

__tracebackhide__ = True  # pytest then points at the test's own line


class GateFailed(HarnessError, AssertionError):
    """Raised by `Report.raise_for_status`."""


@dataclass(frozen=True)
class Gate:
    baseline: Execution | None
    compared: Sequence[str]  # the names of scores
    minimums: Mapping[str, float]


@dataclass(frozen=True)
class Check:
    """One condition of the gate."""

    name: str
    passed: bool
    message: str


@dataclass(frozen=True)
class Report:
    """`groups` has each score of this variant, after the same score of the baseline."""

    suite: str
    variant: str
    execution: str
    trials: list[Trial] = field(repr=False)
    groups: list[Group]
    comparisons: list[Comparison]
    checks: list[Check]
    notes: list[str]
    model_labelled: list[str]  # the names of the scores that a judge gave
    kept: Path | None = None

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def raise_for_status(self) -> Report:
        """Raises an AssertionError if it is worse than the baseline, below a minimum, or has an unscored trial."""
        if self.passed:
            return self
        worse = (each for each in self.comparisons if each.verdict == "worse")
        leads = [f"  {lead.case}: {lead.command}" for each in worse for lead in each.leads[:10]]
        lines = [check.message for check in self.checks if not check.passed]
        lines += ["Cases that got worse (leads, not tested one by one):", *leads] if leads else []
        raise GateFailed(printable("\n".join([f"The eval {self.suite} of {self.variant} failed.", *lines])))


def scores_in(db: DuckDBPyConnection, execution: str, name: str) -> list[TrialScore]:
    return trial_scores(db, name, "total", RunFilter(tags={"eval.execution": execution}))


def build_report(db: DuckDBPyConnection, ours: Execution, trials: list[Trial], names: Sequence[str], gate: Gate) -> Report:
    variant, baseline = str(ours.variant), gate.baseline
    before = "" if not baseline else f"{variant} before" if baseline.variant == variant else str(baseline.variant)
    groups, pairings, model_labelled = [], [], []
    for name in names:
        now, then = scores_in(db, ours.id, name), scores_in(db, baseline.id, name) if baseline else []
        groups += [summarise(name, before, then)] if then else []
        groups.append(_counting_unrun(summarise(name, variant, now), len(trials)))
        if baseline and name in gate.compared:
            pairings.append(Pairing(name, before, variant, scored_by_case(then), scored_by_case(now)))
        if any(trial.model_labelled for trial in now):
            model_labelled.append(name)
    comparisons = compare(pairings)
    checks = [
        *(Check(f"{each.score} against {before}", each.verdict != "worse", each.summary) for each in comparisons),
        *(Check(f"{each.score} against {before}", False, _UNCOMPARED.format(each.score)) for each in pairings if not each.common),
        *(_minimum(group, gate.minimums[group.score]) for group in groups if group.name == variant and group.score in gate.minimums),
        _all_scored(trials),
    ]
    notes = list(unpaired_notes(comparisons))
    return Report(str(ours.suite), variant, ours.id, trials, groups, comparisons, checks, notes, model_labelled)


_UNCOMPARED = "No case has {} in both this variant and the baseline."


def require_common_cases(db: DuckDBPyConnection, gate: Gate, hashes: set[str]) -> None:
    """So that nothing is paid for an execution which cannot be compared."""
    for name in gate.compared if gate.baseline else ():
        assert gate.baseline
        keys = scored_by_case(scores_in(db, gate.baseline.id, name))
        if not keys:
            raise SetupError(
                f"The baseline {gate.baseline.variant} has no score called {name!r}. "
                "Run it again, add the score with `harness rescore`, or choose the others with --gate."
            )
        if hashes.isdisjoint(key.rpartition("/")[2] for key in keys):
            raise SetupError(
                f"The baseline {gate.baseline.variant} has no case in common with these: an edited case is a new one. "
                "Run the baseline again on today's cases."
            )


def _counting_unrun(group: Group, planned: int) -> Group:
    """A trial that never began has no run for the query to find."""
    return replace(group, unscored=max(group.unscored, planned - group.trials))


def _minimum(group: Group, least: float) -> Check:
    holds = group.mean is not None and round(group.mean, 12) >= least
    mean = "unknown" if group.mean is None else f"{group.mean:.4g}"
    message = f"{group.score} is {mean}, which {'meets' if holds else 'misses'} the minimum of {least:g}."
    return Check(f"{group.score} at least {least:g}", holds, message)


def _all_scored(trials: Sequence[Trial]) -> Check:
    unscored = [trial for trial in trials if trial.unscored]
    if not unscored:
        return Check("every trial scored", True, f"All of {count(len(trials), 'planned trial')} ran and were scored.")
    lines = [f"{len(unscored):,} of {count(len(trials), 'planned trial')} went unscored. --resume tries them again."]
    return Check("every trial scored", False, "\n".join([*lines, *_reasons(unscored)]))


def _reasons(unscored: Sequence[Trial]) -> Iterator[str]:
    reasons = [(why, name, trial) for trial in unscored for name, why in trial.unscored.items()]
    for why, _ in Counter(why for why, _, _ in reasons).most_common(5):
        names = dict.fromkeys(name for each, name, _ in reasons if each == why)
        cases = dict.fromkeys(trial.case.name for each, _, trial in reasons if each == why)
        yield f"  {', '.join(names)} of {shorten(', '.join(cases), 80)}: {shorten(why, 300)}"
