"""What an execution came to, and the gate on it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

from harness.analysis.loading import load_turns
from harness.cassette.scores_file import scores_of
from harness.core.errors import HarnessError
from harness.core.formatting import count, printable, shorten
from harness.core.home import Home
from harness.evals.baselines import keep_baseline
from harness.evals.midway import ForkPoint
from harness.evals.plan import Plan
from harness.evals.trial import Trial
from harness.reports.quality.comparisons import Comparison, Pairing, compare
from harness.reports.quality.groups import Group, scored_by_case, summarise
from harness.reports.quality.queries import execution_scores
from harness.reports.quality.report import unpaired_notes, unscored_notes
from harness.store.database import connect

__tracebackhide__ = True  # pytest then points at the test's own line

ALL_SCORED = "every trial scored"

_NO_CONTROL = (
    "Cases that were chosen for failing do better on any second try, so this proves no fix. "
    "For a verdict, run the unchanged agent with --variant main, and the changed one with --baseline main."
)


class GateFailed(HarnessError, AssertionError):
    """Raised by `Report.raise_for_status`."""


@dataclass(frozen=True)
class Check:
    """One condition of the gate."""

    name: str
    passed: bool
    message: str


@dataclass(frozen=True)
class Retried:
    """A case beside the recorded conversation that it starts in. The recorded scores are only for reference."""

    case: str
    run_id: str
    at: str
    recorded: dict[str, float]
    now: dict[str, float]  # the mean of its trials
    trial_run_ids: list[str]  # each one's fork of that run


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
    kept: Path | None
    retried: list[Retried] = field(default_factory=list)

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


def build_report(plan: Plan, trials: list[Trial], scores: Sequence[str], caveats: Iterable[str]) -> Report:
    baseline = plan.baseline
    before = baseline.variant if baseline else None
    before = f"{before} before" if before == plan.variant else before
    with connect() as db:
        now = {name: execution_scores(db, plan.execution, name) for name in scores}
        then = {name: execution_scores(db, baseline.id, name) for name in scores} if baseline else {}
    ours = {name: _counting_unrun(summarise(name, plan.variant, now[name]), len(trials)) for name in scores}
    theirs = {name: [summarise(name, before, found)] for name, found in then.items() if found}
    pairings = [
        Pairing(name, before, plan.variant, scored_by_case(then[name]), scored_by_case(now[name]))
        for name in (plan.compared if baseline else ())
    ]
    comparisons = compare(pairings)
    checks = [
        *(_no_worse(pairing, comparisons) for pairing in pairings),
        *(_minimum(ours[name], least) for name, least in plan.held_to["minimum"].items()),
        _all_scored(trials),
    ]
    if untidy := [f"{trial.name}: {trial.cleanup_error}" for trial in trials if trial.cleanup_error]:
        told = f"deps= failed to clean up after {count(len(untidy), 'trial')}, such as {untidy[0]}"
        checks.append(Check("deps cleaned up", False, shorten(told, 400)))
    notes = [
        *unpaired_notes(comparisons),
        *(f"The baseline: {note}" for each in then.values() for note in unscored_notes(each)),
        *caveats,
        *([_NO_CONTROL] if plan.fork_points and not baseline else []),
    ]
    kept = (
        keep_baseline(plan.suite, plan.variant, trials) if plan.keep and all(check.passed for check in checks) else None
    )
    return Report(
        suite=plan.suite,
        variant=plan.variant,
        execution=plan.execution,
        trials=trials,
        groups=[group for name in scores for group in (*theirs.get(name, ()), ours[name])],
        comparisons=comparisons,
        checks=checks,
        notes=notes + ["It was not kept, since it failed the gate."] * (plan.keep and not kept),
        model_labelled=[name for name in scores if any(trial.model_labelled for trial in now[name])],
        kept=kept,
        retried=list(_retried(plan, trials)),
    )


def _retried(plan: Plan, trials: Sequence[Trial]) -> Iterator[Retried]:
    for position, case in enumerate(plan.cases):
        if point := plan.fork_points.get(case.name):
            own = trials[position :: len(plan.cases)]
            names = dict.fromkeys(name for trial in own for name in trial.scores)
            now = {name: fmean(t.scores[name].value for t in own if name in t.scores) for name in names}
            forks = [trial.own_runs[0].id for trial in own if trial.runs]
            yield Retried(own[0].name, point.run.id, point.at, _recorded_scores(point), now, forks)


def _recorded_scores(point: ForkPoint) -> dict[str, float]:
    """A conversation is often scored at its end, so the latest of all its turns counts."""
    scores = (each for turn in load_turns(point.run, Home.find()) for each in scores_of(turn).values())
    return {each.name: each.value for each in scores if each.value is not None}


def _no_worse(pairing: Pairing, comparisons: Sequence[Comparison]) -> Check:
    name = f"{pairing.score} no worse than {pairing.a}"
    if found := next((each for each in comparisons if each.score == pairing.score), None):
        return Check(name, found.verdict != "worse", found.summary)
    return Check(name, False, f"No case has {pairing.score} in both {pairing.b} and {pairing.a}.")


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
        return Check(ALL_SCORED, True, f"All of {count(len(trials), 'planned trial')} ran and were scored.")
    lines = [f"{len(unscored):,} of {count(len(trials), 'planned trial')} went unscored. --resume tries them again."]
    return Check(ALL_SCORED, False, "\n".join([*lines, *unscored_reasons(unscored)]))


def unscored_reasons(trials: Sequence[Trial]) -> Iterator[str]:
    """A line for each of the commonest."""
    reasons = [(why, name, trial) for trial in trials for name, why in trial.unscored.items()]
    for why, _ in Counter(why for why, _, _ in reasons).most_common(5):
        names = dict.fromkeys(name for each, name, _ in reasons if each == why)
        cases = dict.fromkeys(trial.name for each, _, trial in reasons if each == why)
        yield f"  {', '.join(names)} of {shorten(', '.join(cases), 80)}: {shorten(why, 300)}"
