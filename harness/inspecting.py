"""The Python counterparts of `harness why` and `harness diff`."""

from __future__ import annotations

from harness.analysis.diagnosis import Diagnosis, diagnose
from harness.analysis.diff import RunDiff, diff_runs
from harness.run import RunLike, recording_of


def why(run: RunLike) -> Diagnosis:
    """What went wrong in a run, likeliest cause first."""
    return diagnose(recording_of(run))


def diff(a: RunLike, b: RunLike) -> RunDiff:
    """Where two runs part, and how they differ."""
    return diff_runs(recording_of(a), recording_of(b))
