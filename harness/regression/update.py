"""Try the cassettes that no longer match on a live model, and replace those whose new runs pass."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from harness.cassette.locate import captured_with
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.cassette.scores_file import scores_of
from harness.core.errors import CassetteError, SetupError
from harness.evals.scoring import Scorer
from harness.events import RunResumed
from harness.regression.behaviour import behaviour_change
from harness.regression.live_model import LiveTest, TaskRetried, retry_tasks
from harness.regression.programs import check_programs
from harness.regression.suite import agent_for, check, why_skipped
from harness.runtime.keep import store
from harness.runtime.protection import masks_for_new_text
from harness.runtime.replay import ReplayMode
from harness.runtime.run import recording_of


@dataclass(frozen=True)
class Update:
    cassette: str
    outcome: Literal["unchanged", "skipped", "updated", "not_updated"]
    message: str = ""  # what changed in behaviour, or why it stays
    tasks: list[TaskRetried] = field(default_factory=list)


async def update_cassettes(test: LiveTest, paths: Sequence[Path], scorers: Sequence[Scorer]) -> AsyncIterator[Update]:
    """Each is replaced as soon as it passes, so the same command goes on with the rest after an interruption."""
    mode = ReplayMode(test.live_tools)
    if test.program:
        verdicts = await asyncio.to_thread(check_programs, paths, test.program, test.deps, mode, test.caller)
    else:
        verdicts = [await check(path, test.agents, test.deps, mode, test.caller) for path in paths]
    if damaged := next((each for each in verdicts if each.outcome == "unreadable"), None):
        raise CassetteError(damaged.message)
    if all(each.outcome == "skipped" for each in verdicts):
        raise SetupError(f"No cassette can be updated. {verdicts[0].cassette}: {verdicts[0].message}")
    changed = {each.cassette for each in verdicts if each.outcome == "diverged" or each.untried}
    tests = {path: _with_its_masks(test, read(path).runs) for path in paths if str(path) in changed}
    for path, verdict in zip(paths, verdicts, strict=True):
        if path in tests:
            yield await _update(tests[path], path, scorers)
        else:
            yield Update(str(path), "skipped" if verdict.outcome == "skipped" else "unchanged", verdict.message)


def _with_its_masks(test: LiveTest, runs: Sequence[Recording]) -> LiveTest:
    """Refuses to replace a masked cassette with one that is not."""
    masks, home = list(test.caller.masks), test.caller.home
    for run in runs:
        masks += masks_for_new_text(run, test.caller.masks_for(agent_for(run, test.agents)), home, "its new runs")
    return replace(test, caller=replace(test.caller, masks=list(dict.fromkeys(masks))))


async def _update(test: LiveTest, path: Path, scorers: Sequence[Scorer]) -> Update:
    before = read(path).runs
    if obstacle := "The budget ran out." if test.budget.is_spent else _why_not_playable(before, test):
        return Update(str(path), "not_updated", obstacle)
    tasks = await retry_tasks(test, [path], scorers)
    if objection := _objection(tasks, before, test.repeat):
        return Update(str(path), "not_updated", objection, tasks)
    after = [recording_of(task.after[0].run_id) for task in tasks]
    store(path, captured_with(after[0]) if test.program else after, test.caller.masks)
    change = behaviour_change(before, read(path).runs)
    if any(task.before.tools != task.after[0].tools for task in tasks):
        change += "\nIt makes other calls now, so edit any test that asserts them."
    return Update(str(path), "updated", change, tasks)


def _why_not_playable(runs: Sequence[Recording], test: LiveTest) -> str | None:
    """Only the test's own code can bring some runs about."""
    for run in () if test.program else runs:
        if skipped := why_skipped(run, test.agents):
            return f"One of its runs cannot be made again. {skipped}"
        if run.status != "completed" or run.all(RunResumed) or run.started.outer_run_id:
            return (
                "It holds a run that was resumed, did not complete, or was started by a tool. "
                "Record it from its test, with pytest --harness-record=diverged."
            )
    return None


def _objection(tasks: Sequence[TaskRetried], before: Sequence[Recording], repeat: int) -> str | None:
    """No live run may regress, and each conversation must end with a score that passed, and none that failed."""
    if bad := next((run for task in tasks for run in task.after if run.verdict != "passed"), None):
        return f"Run {bad.run_id}: {str(bad.verdict).replace('_', ' ')}. {bad.why}"
    if any(len(task.after) < repeat for task in tasks):
        return "The budget ran out."
    continued = {run.started.after_run_id for run in before}
    for run in (run for task in tasks if task.before.run_id not in continued for run in task.after):
        verdicts = {name: score.passed for name, score in scores_of(recording_of(run.run_id)).items()}
        if failed := [name for name, passed in verdicts.items() if passed is False]:
            return f"Run {run.run_id} fails {', '.join(failed)}, as the kept run does."
        if not any(verdicts.values()):
            return f"No scorer says whether run {run.run_id} passed. Give one that returns True or False."
    return None
