"""Executions that other machines can compare with, kept under `cassettes/evals/` to be committed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from harness.core.home import Home
from harness.evals.trial import Trial
from harness.runtime.keep import keep_all, kept_path
from harness.runtime.run import recording_of
from harness.traffic.importing import Importer


def keep_baseline(suite: str, variant: str, trials: Sequence[Trial]) -> Path:
    """With their scores. It replaces the variant's earlier one."""
    return keep_all([recording_of(run) for trial in trials for run in trial.runs], _name(suite, variant), (), True)


def import_baseline(suite: str, variant: str, home: Home) -> None:
    """Only the runs in `cassettes/runs/` are indexed, and a fresh checkout has none."""
    if (path := kept_path(home, _name(suite, variant))).is_file():
        Importer(home).add(path)


def _name(suite: str, variant: str) -> str:
    return "/".join(re.sub(r"^\W|[^\w.=-]", "_", part)[:150] for part in ("evals", suite, variant))
