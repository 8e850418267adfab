"""A suite of cases with its scorers, and the ways to use it."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from os import PathLike
from typing import Any

from harness.agent.limits import SharedBudget
from harness.analysis.quality.queries import Execution, executions, trial_runs
from harness.cassette.mask import Masker
from harness.cassette.recording import Recording
from harness.core.background import wait_for
from harness.core.errors import SetupError
from harness.core.formatting import count
from harness.core.home import Home
from harness.core.ids import new_run_id
from harness.core.jsonio import fingerprint, to_json
from harness.evals.baselines import import_baseline, keep_baseline
from harness.evals.case_files import read_cases
from harness.evals.cases import Case, content_hashes
from harness.evals.execution import TrialRunner
from harness.evals.recorded import case_of, conversations
from harness.evals.report import Gate, Report, build_report, require_common_cases
from harness.evals.scoring import Scorers, apply_scorers, as_scorers, fail_unanswered
from harness.evals.tasks import in_parallel
from harness.evals.trial import GONE, Trial
from harness.runtime.agent import Agent
from harness.runtime.run import Run, RunLike
from harness.store.database import connect
