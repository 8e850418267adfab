"""Find a case's passing trials among the indexed runs, to compare a failing one with."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from harness.analysis.loading import load_turns
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.core.files import sql_of
from harness.core.home import Home

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MOST_PASSING = 20  # the latest trials of a case that are compared with, so that a long history costs no more


@dataclass(frozen=True)
class ScoredTrial:
    """A conversation with a verdict, as the index knows it."""

    case: tuple[str | None, str]  # see `case_of`
    conversation_id: str
    cassette: str
    is_fork: bool
    passed: list[str]  # names of scores
    failed: list[str]

    def turns(self, home: Home) -> list[Recording]:
        runs = read(Path(self.cassette)).runs
        return load_turns(next(run for run in reversed(runs) if run.conversation_id == self.conversation_id), home)


def case_of(run: Recording) -> tuple[str | None, str] | None:
    """Its suite, and the hash of its case, so that an edited case is another one. Without a hash, the case's name."""
    tags = run.started.tags
    return (tags.get("eval.suite"), tags.get("eval.hash", tags["eval.case"])) if "eval.case" in tags else None


def scored_trials(db: DuckDBPyConnection, case: tuple[str | None, str] | None = None) -> list[ScoredTrial]:
    """Of one case or of all, the latest first."""
    suite, name = case or (None, None)
    counted = sql_of(f"{__package__}.quality", "counted_runs")
    query = f"WITH counted_runs AS ({counted})\n{sql_of(__package__, 'scored_trials')}"
    rows = db.execute(query, {"suite": suite, "case": name}).fetchall()
    return [ScoredTrial((suite, name), *rest) for suite, name, *rest in rows]


def passing_trials(trials: list[ScoredTrial], failed: set[str], passed: set[str]) -> list[ScoredTrial]:
    """Those to compare a trial with, given the names of the scores that it `failed` and `passed`.

    They failed none of the scores that it failed, and passed one. A reviewer's verdict is seldom on the other trials
    too, so if there is no such trial, those will do that passed a score that it passed.
    """
    sound = [trial for trial in trials if not trial.is_fork and failed.isdisjoint(trial.failed)]
    by_failed, by_passed = ([each for each in sound if names.intersection(each.passed)] for names in (failed, passed))
    return (by_failed or by_passed)[:MOST_PASSING]
