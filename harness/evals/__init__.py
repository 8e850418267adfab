"""Evals: run an agent on a suite of cases, score the runs, and compare variants. See docs/evals.md."""

from harness.evals.case_files import read_cases
from harness.evals.cases import Case
from harness.evals.judges import audit, judge
from harness.evals.recorded import recorded_cases
from harness.evals.report import Report
from harness.evals.scorers import calls, contains, equals
from harness.evals.suite import Eval
from harness.evals.trial import Score, Trial

__all__ = [
    "Case",
    "Eval",
    "Report",
    "Score",
    "Trial",
    "audit",
    "calls",
    "contains",
    "equals",
    "judge",
    "read_cases",
    "recorded_cases",
]
