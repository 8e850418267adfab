"""Many runs' failures, grouped by cause."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.analysis.diagnosis.facts import grouped
from harness.analysis.diagnosis.judged import wrong_call_summary
from harness.analysis.wrong_calls import wrong_calls
from harness.core.files import sql_of
from harness.core.home import Home
from harness.reports.trials import ScoredTrial, passing_trials, scored_trials

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@dataclass(frozen=True)
class CauseGroup:
    cause: str
    subject: str
    runs: int
    not_completed: int
    cost_usd: float | None
    unpriced_calls: int
    latest_run_id: str
    latest_summary: str


def causes(db: DuckDBPyConnection, home: Home, read_only: Sequence[str] = ()) -> list[CauseGroup]:
    """The commonest first. Each run counts once."""
    cases = grouped(scored_trials(db), lambda trial: trial.case).values()
    wrong = [each for trials in cases for each in _wrong_calls(trials, home, read_only)]
    return [CauseGroup(*row) for row in db.execute(sql_of(__package__, "causes"), {"wrong_calls": wrong}).fetchall()]


def _wrong_calls(trials: list[ScoredTrial], home: Home, read_only: Sequence[str]) -> Iterator[dict[str, str]]:
    """The likeliest wrong call of each failing trial of one case."""
    failing = grouped((each for each in trials if each.failed), lambda e: (frozenset(e.failed), frozenset(e.passed)))
    for (failed, passed), alike in failing.items():
        passing = [trial.turns(home) for trial in passing_trials(trials, set(failed), set(passed))]
        for trial in alike if passing else ():
            for found in wrong_calls(trial.turns(home), passing, read_only)[:1]:
                summary = wrong_call_summary(found, len(passing))
                yield {"conversation_id": trial.conversation_id, "tool": found.tool, "summary": summary}
