"""The quality of a score in each group of runs, and the comparisons between the groups."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import TYPE_CHECKING

from harness.core.errors import SetupError
from harness.core.formatting import count, shorten
from harness.reports.quality.comparisons import Comparison, Pairing, compare, label
from harness.reports.quality.groups import Group, scored_by_case, summarise
from harness.reports.quality.queries import Execution, TrialScore, executions, score_names, trial_scores
from harness.store.filters import RunFilter

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MOST_FOR_ALL_PAIRS = 6  # groups; each comparison more makes all of them less able to tell


@dataclass(frozen=True)
class QualityReport:
    score: str
    by: str
    groups: list[Group]
    comparisons: list[Comparison]
    notes: list[str]  # all that the figures leave out
    model_labelled: bool
    trials: list[TrialScore]


def quality(
    db: DuckDBPyConnection,
    name: str,
    by: str | None = None,
    where: RunFilter | None = None,
    baseline: str | None = None,
    time_zone: str | None = None,
) -> QualityReport:
    """Groups come oldest first. With a `baseline`, each other group is compared with that one."""
    require_score(db, name)
    by, known = by or "total", {execution.id: execution for execution in executions(db)}
    trials, notes = _of_standing_executions(trial_scores(db, name, by, where or RunFilter(), time_zone), known)
    grouped = defaultdict(list)
    for trial in trials:
        grouped[trial.group].append(trial)
    cases = {group: scored_by_case(members) for group, members in grouped.items()}
    if baseline is not None and baseline not in grouped:
        raise SetupError(f"There is no group {baseline!r}. The groups are: {_some([*map(label, grouped)])}.")
    pairs = _pairs([group for group in grouped if cases[group]], baseline)
    pairings = [Pairing(name, a, b, cases[a], cases[b]) for a, b in pairs]
    comparisons, current = compare(pairings), [trial for trial in trials if not trial.is_superseded]
    notes += [*unscored_notes(current), *_pairing_notes(pairings, baseline), *unpaired_notes(comparisons)]
    groups = [summarise(name, group, members) for group, members in grouped.items()]
    return QualityReport(name, by, groups, comparisons, notes, any(trial.model_labelled for trial in trials), current)


def require_score(db: DuckDBPyConnection, name: str) -> None:
    if name not in (names := score_names(db)):
        others = f"The scores are: {_some(names)}." if names else "`harness score` and `harness eval` make scores."
        raise SetupError(f"No run has a score called {name!r}. {others}")


def unscored_notes(trials: Sequence[TrialScore]) -> Iterator[str]:
    unscored = [trial for trial in trials if trial.why_unscored and not trial.is_superseded]
    reasons = Counter(trial.why_unscored for trial in unscored).most_common(3)
    for reason, times in reasons:
        example = next(trial.run_id for trial in unscored if trial.why_unscored == reason)
        yield f"{times:,} unscored, such as {example}: {shorten(str(reason), 200)}"
    if others := len(unscored) - sum(times for _, times in reasons):
        yield f"{others:,} unscored for other reasons."


def unpaired_notes(comparisons: Sequence[Comparison]) -> Iterator[str]:
    for each in comparisons:
        if each.unpaired_cases:
            yield (
                f"{label(each.b)} against {label(each.a)} on {each.score} leaves out "
                f"{count(each.unpaired_cases, 'case')} that only one of them has scored. An edited case is a new one."
            )


def _of_standing_executions(
    trials: Sequence[TrialScore], known: Mapping[str, Execution]
) -> tuple[list[TrialScore], list[str]]:
    """In each group, a variant stands for its latest complete execution, or its latest if none is complete."""
    age = {execution: position for position, execution in enumerate(known)}
    rivals = defaultdict(set)
    for group, execution in dict.fromkeys((trial.group, known[trial.execution]) for trial in trials if trial.execution):
        rivals[group, execution.suite, execution.variant].add(execution)
    standing, notes = set(), dict[str, None]()
    for (group, _, variant), candidates in rivals.items():
        latest = max(candidates, key=lambda each: age[each.id])
        chosen = max(candidates, key=lambda each: (each.is_complete, age[each.id]))
        standing.add((group, chosen.id))
        if not latest.is_complete:
            fate = "" if chosen is latest else ", so an earlier one stands for it"
            state = f"has finished {latest.finished:,} of the suite's {count(latest.planned or 0, 'trial')}"
            notes[f"The latest execution of {variant} {state}{fate}. `harness eval --resume` completes it."] = None
    kept = [trial for trial in trials if not trial.execution or (trial.group, trial.execution) in standing]
    return kept, list(notes)


def _pairs(groups: list[str | None], baseline: str | None) -> list[tuple[str | None, str | None]]:
    if baseline is not None:
        return [(baseline, group) for group in groups if group != baseline]
    return list(combinations(groups, 2) if len(groups) <= _MOST_FOR_ALL_PAIRS else pairwise(groups))


def _pairing_notes(pairings: Sequence[Pairing], baseline: str | None) -> Iterator[str]:
    groups = {group for pairing in pairings for group in (pairing.a, pairing.b)}
    apart = [f"{label(each.b)} against {label(each.a)}" for each in pairings if not each.common]
    if baseline is None and len(groups) > _MOST_FOR_ALL_PAIRS:
        yield f"With more than {_MOST_FOR_ALL_PAIRS} groups, each is set only against the one before it."
    if apart and len(apart) == len(pairings):
        yield "Nothing is compared, for lack of a case in common. A run names its case with the tag eval.case."
    elif apart:
        yield f"Not compared, for lack of a case in common: {_some(apart)}."


def _some(names: Sequence[str], most: int = 10) -> str:
    return (", ".join(names[:most]) or "none") + (f" and {len(names) - most:,} more" if len(names) > most else "")
