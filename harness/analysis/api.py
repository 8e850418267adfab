"""The Python counterparts of `harness why` and `harness diff`."""

from __future__ import annotations

from harness.analysis.diagnosis import Diagnosis, diagnose
from harness.analysis.diagnosis.commands import reference_to
from harness.analysis.diff import RunDiff, diff_runs
from harness.cassette.repricing import priced
from harness.core.home import Home
from harness.providers.prices import Prices
from harness.runtime.run import RunLike, recording_of


def why(run: RunLike) -> Diagnosis:
    """What went wrong in a run, likeliest cause first."""
    recording = recording_of(run)
    return diagnose(recording, [reference_to(recording, Home.find(), str(recording.path))])


def diff(a: RunLike, b: RunLike) -> RunDiff:
    """Where two runs part, and how they differ."""
    prices = Prices.load(Home.find())
    return diff_runs(priced(recording_of(a), prices), priced(recording_of(b), prices))
