"""A run's diagnosis with all that its home knows: its scores, its other turns, and the passing trials of its case."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.diagnosis import Diagnosis, check, diagnosis_of
from harness.analysis.diagnosis.commands import Commands
from harness.analysis.diagnosis.facts import Finding, RunFacts, grouped
from harness.analysis.diagnosis.judged import unlike_passing
from harness.analysis.first_wrong_call import first_wrong_call
from harness.analysis.loading import load_turns
from harness.analysis.timeline import Overview, overview
from harness.analysis.transcript import Step, steps
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.cassette.scores import RunScore
from harness.cassette.scores_file import scores_of
from harness.core.errors import SetupError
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
    facts = {
        turn.id: RunFacts(turn, Commands.of(turn, home, names.get(turn.id), always_home=always_home), number)
        for number, turn in enumerate(turns, 1)
    }
    last = facts[turns[-1].id]
    chosen = list(facts.values()) if whole else [facts[run.id]]
    found = [finding for turn in chosen for finding in check(turn, last)]
    scores = [score for turn in chosen for score in turn.scores]
    failed = {score.name for score in scores if score.passed is False}

    if against and against.conversation_id == run.conversation_id:
        raise SetupError(f"Run {against.id} is of the same conversation. Compare with another trial, which passed.")
    passing = [load_turns(against, home)] if against else _passing(run, failed, home)
    if parted := first_wrong_call(turns, passing, read_only):
        there = facts[parted.failing.run_id] if parted.failing else last
        others = [_names(trial, home).get(trial[-1].id, trial[-1].id) for trial in passing]
        found.append(unlike_passing(there, parted, others, "error" if failed else "warning"))
    return diagnosis_of(chosen[-1].run, found, scores)


def _passing(run: Recording, failed: set[str], home: Home) -> list[list[Recording]]:
    if not (failed and (case := case_of(run))):
        return []
    with connect(home) as db:
        trials = passing_trials(scored_trials(db, case), failed)
    return [trial.turns(home) for trial in trials]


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
