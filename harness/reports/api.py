"""The Python counterparts of `harness why` and `harness diff`."""

from __future__ import annotations

from collections.abc import Sequence

from harness.analysis.diagnosis import Diagnosis
from harness.analysis.diff import RunDiff, diff_runs, diff_turns
from harness.analysis.loading import load_run, load_turns
from harness.core.home import Home
from harness.reports.explain import explain
from harness.runtime.run import RunLike


def why(
    run: RunLike, *, whole: bool = False, against: RunLike | None = None, read_only: str | Sequence[str] = ()
) -> Diagnosis:
    """What went wrong in a run, or in its `whole` conversation, likeliest cause first.

    A run with a failed score is compared with the passing trials of its case, or `against` one run that was right.
    `read_only` names more tools that change nothing, by patterns such as "get_*".
    """
    home, patterns = Home.find(), [read_only] if isinstance(read_only, str) else read_only
    right = load_run(against, home) if against else None
    return explain(load_run(run, home), home, always_home=False, whole=whole, against=right, read_only=patterns)


def diff(a: RunLike, b: RunLike, *, whole: bool = False) -> RunDiff:
    """Where two runs, or their `whole` conversations, part, and how they differ."""
    home = Home.find()
    if whole:
        return diff_turns(load_turns(a, home), load_turns(b, home))
    return diff_runs(load_run(a, home), load_run(b, home))
