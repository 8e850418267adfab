"""What the index knows of scores and of evals' executions. The SQL is in the files beside this one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from harness.core.errors import SetupError
from harness.core.files import sql_of
from harness.core.jsonio import well_formed
from harness.store.filters import RunFilter

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

GROUPINGS = ("variant", "day", "model", "agent", "tool", "conversation", "release", "tag", "total")

_sql = partial(sql_of, __package__)


@dataclass(slots=True)
class TrialScore:
    """One conversation's score. Its turns' values are averaged, and it has passed only if all of them have."""

    group: str | None
    case_key: str  # the same for trials that pair up
    case: str
    conversation_id: str
    run_id: str  # its last scored turn
    value: float | None
    passed: bool | None
    why_unscored: str | None
    is_binary: bool  # every score behind the value is 0 or 1
    model_labelled: bool
    has_case: bool
    execution: str | None
    is_superseded: bool  # it was cut off and tried again, so only its cost counts
    cost_usd: float | None
    unpriced_calls: int
    judge_cost_usd: float | None
    judge_unpriced_calls: int


@dataclass(frozen=True)
class Execution:
    """One `harness eval`, with its resumes."""

    id: str
    suite: str | None
    variant: str | None
    setup: str | None  # a fingerprint of its agent and cases
    planned: int | None  # the trials of the whole suite, also where only some cases were chosen
    finished: int

    @property
    def is_complete(self) -> bool:
        return self.planned is None or self.finished >= self.planned


def score_names(db: DuckDBPyConnection) -> list[str]:
    """The most recently used first."""
    return [name for (name,) in db.execute(_sql("score_names")).fetchall()]


def suite_names(db: DuckDBPyConnection) -> list[str]:
    """The most recently run first."""
    return [name for (name,) in db.execute(_sql("suite_names")).fetchall()]


def trial_scores(
    db: DuckDBPyConnection, name: str, by: str, where: RunFilter, time_zone: str | None = None
) -> list[TrialScore]:
    """Of every execution, the oldest first. Forks are left out."""
    if by not in GROUPINGS and not (by.startswith("tag:") and by[4:]):
        raise SetupError(f"Cannot group by {by!r}. Choose {', '.join(GROUPINGS[:-1])} or tag:NAME.")
    query = f", matching AS ({where.sql()}\n)\n{_sql('trials')}"
    given = well_formed({"name": name, "by": by, "time_zone": time_zone})
    return [TrialScore(*row) for row in _over_attempts(db, query, where.parameters() | given)]


def execution_scores(db: DuckDBPyConnection, execution: str, name: str) -> list[TrialScore]:
    return trial_scores(db, name, "total", RunFilter(tags={"eval.execution": execution}))


def last_matching_turns(db: DuckDBPyConnection, where: RunFilter, midway_trials: bool) -> list[str]:
    """A run id for each conversation, the oldest first. Forks and judges' runs are left out."""
    query = f", matching AS ({where.sql()}\n)\n{_sql('last_matching_turns')}"
    return [run_id for (run_id,) in _over_attempts(db, query, where.parameters() | {"midway_trials": midway_trials})]


def executions(db: DuckDBPyConnection) -> list[Execution]:
    """The oldest first."""
    return [Execution(*row) for row in _over_attempts(db, _sql("executions"), {})]


def trial_runs(db: DuckDBPyConnection, execution: str) -> dict[tuple[str, str], list[str]]:
    """The run ids of each trial of an execution, by its case's hash and its number."""
    rows = _over_attempts(db, _sql("attempts_of_execution"), {"execution": execution})
    return {(case_hash, number): run_ids for case_hash, number, run_ids in rows}


def _over_attempts(db: DuckDBPyConnection, query: str, parameters: dict[str, Any]) -> list[tuple[Any, ...]]:
    shared = ", ".join(f"{name} AS ({_sql(name)})" for name in ("counted_runs", "attempts"))
    return db.execute(f"WITH RECURSIVE {shared}\n{query}", parameters).fetchall()
