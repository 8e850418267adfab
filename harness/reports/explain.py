"""A run's diagnosis with all that its home knows: its scores, its other turns, and the passing trials of its case."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.analysis.diagnosis import Diagnosis, check, diagnosis_of
from harness.analysis.diagnosis.commands import Commands
from harness.analysis.diagnosis.facts import Finding, RunFacts, grouped
from harness.analysis.diagnosis.judged import unlike_passing
from harness.analysis.loading import load_turns
from harness.analysis.timeline import Overview, overview
from harness.analysis.transcript import Step, steps
from harness.analysis.wrong_calls import WrongCall, wrong_calls
from harness.cassette.claims import copy_that_settled, is_settled_in_copies
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.cassette.scores import RunScore
from harness.cassette.scores_file import scores_of
from harness.core.errors import SetupError
from harness.core.formatting import count
from harness.core.home import Home
from harness.reports.trials import case_of, passing_trials, scored_trials
from harness.store.database import connect


def explain(
    run: Recording,
    home: Home,
    *,
    name: str | None = None,
    always_home: bool = True,
    whole: bool = False,
    turns: list[Recording] | None = None,
    against: Recording | None = None,
    read_only: Sequence[str] = (),
) -> Diagnosis:
    """Suggested commands call the run `name`, and have `--home` if `always_home`.

    Give the conversation's `turns` if they are loaded already. Only a trial with a failed score opens the index.
    """
    turns = turns or load_turns(run, home)
    names = _names(turns, home) | ({run.id: name} if name else {})
    facts: dict[str, RunFacts] = {}
    for number, turn in enumerate(turns, 1):
        commands = Commands.of(turn, home, names.get(turn.id), always_home=always_home)
        facts[turn.id] = RunFacts(turn, commands, number, facts)
    last = facts[turns[-1].id]
    chosen = list(facts.values()) if whole else [facts[run.id]]
    found = [_if_settled(each, turn.run, home) for turn in chosen for each in check(turn, last)]
    scores = [score for turn in chosen for score in turn.scores]
    has_failed = any(score.passed is False for score in scores)

    if against and against.conversation_id == run.conversation_id:
        raise SetupError(f"Run {against.id} is of the same conversation. Compare with another trial, which passed.")
    passing = [load_turns(against, home)] if against else _passing(run, turns, home) if has_failed else []
    others = [_names(trial, home).get(trial[-1].id, trial[-1].id) for trial in passing]
    wrong = wrong_calls(turns, passing, read_only)
    for alike in grouped(wrong, lambda each: (each.tool, bool(each.failing), bool(each.passing), each.kind)).values():
        found.append(unlike_passing(_turn_of(alike[0], facts), alike, others, "error" if has_failed else "warning"))
    comparison = _why_no_difference(run, len(passing)) if (has_failed or against) and not wrong else None
    return replace(diagnosis_of(chosen[-1].run, found, scores), comparison=comparison)


def _if_settled(finding: Finding, run: Recording, home: Home) -> Finding:
    """A run's own cassette goes on saying that it waits after a fork or a kept copy has settled its calls."""
    if finding.cause != "approval" or not is_settled_in_copies(run, home):
        return finding
    copies = {copy_that_settled(run, call.at, home) for call in run.held_calls}
    evidence = [*finding.evidence, *sorted(f"The decision is in {copy}." for copy in copies)]
    summary = "The run no longer waits for approval. That was settled in a fork or a copy of it."
    return replace(finding, severity="warning", summary=summary, evidence=evidence, suggestions=[])


def _passing(run: Recording, turns: list[Recording], home: Home) -> list[list[Recording]]:
    if not (case := case_of(run)):
        return []
    with connect(home) as db:
        trials = scored_trials(db, case)
    scores = [score for turn in turns for score in scores_of(turn).values()]
    passed, failed = ({score.name for score in scores if score.passed is verdict} for verdict in (True, False))
    others = [trial for trial in trials if trial.conversation_id != run.conversation_id]
    return [trial.turns(home) for trial in passing_trials(others, failed, passed)]


def _turn_of(wrong: WrongCall, facts: dict[str, RunFacts]) -> RunFacts:
    """A call that was never tried belongs to the last turn that used a tool, and not to the goodbye after it."""
    if wrong.failing:
        return facts[wrong.failing.run_id]
    turns = list(facts.values())
    where_passing = turns[min(wrong.passing.turn if wrong.passing else 1, len(turns)) - 1]
    return next((turn for turn in reversed(turns) if turn.called), where_passing)


def _why_no_difference(run: Recording, passing: int) -> str:
    if passing:
        return (
            f"It was compared with {count(passing, 'passing trial')}, and made no change that none of them made, nor "
            "left out one that they all made. The fault may be in what it said, or in a tool taken as read-only."
        )
    reason = "no other trial of its case has passed" if case_of(run) else "it has no tag eval.case"
    return (
        f"It was not compared with a passing trial, since {reason}.\nName a run that was right with --against, "
        "or see what failures have in common with `harness patterns`."
    )


def _names(turns: list[Recording], home: Home) -> dict[str, str]:
    """How a command names the turns that lie outside the home's runs, where an id would not find them."""
    paths = {turn.path for turn in turns if turn.path and turn.path.parent != home.runs and turn.path.is_file()}
    files = {path: read(path).runs for path in paths}
    return {
        run.id: f"{path}#{number}" if len(runs) > 1 else str(path)
        for path, runs in files.items()
        for number, run in enumerate(runs, 1)
    }


@dataclass(frozen=True)
class TurnReport:
    number: int
    overview: Overview
    steps: list[Step]
    scores: list[RunScore]
    findings: list[Finding]


@dataclass(frozen=True)
class ConversationReport:
    conversation_id: str
    total: Overview
    turns: list[TurnReport]


def conversation_report(turns: list[Recording], home: Home) -> ConversationReport:
    """A whole conversation, with each turn's findings. `turns` come from `load_turns`."""
    findings = grouped(explain(turns[-1], home, whole=True, turns=turns).findings, lambda finding: finding.run_id)
    reports = [
        TurnReport(
            number, overview(turn), [*steps(turn).values()], [*scores_of(turn).values()], findings.get(turn.id, [])
        )
        for number, turn in enumerate(turns, 1)
    ]
    return ConversationReport(turns[0].conversation_id, overview(*turns), reports)
