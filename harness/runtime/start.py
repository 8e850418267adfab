"""Start a live run: from a prompt alone, on a history that the caller kept, or as the next turn of a conversation."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from harness.agent.carry import carried_over
from harness.agent.config import AgentConfig
from harness.agent.unapproved import unapproved_calls
from harness.cassette.locate import by_whole_id, note_later_run
from harness.cassette.recording import Recording
from harness.cassette.writer import Writer
from harness.core.errors import CassetteError, SetupError
from harness.core.history import History
from harness.core.home import Home
from harness.core.threads import in_a_thread
from harness.runtime.recorder import new_cassette
from harness.runtime.run import Run
from harness.runtime.supersede import supersede
from harness.runtime.task import Task
from harness.runtime.wiring import Caller, live_run


async def start(agent: AgentConfig, task: Task, caller: Caller) -> Run:
    task, waiting = await _with_waiting_runs(task, agent, caller.home)
    started = task.start(agent, caller)
    open_cassette = partial(_open, started.run_id, task.after, waiting, caller.home) if task.after or waiting else None
    async with live_run(agent, caller, started, agent.limits, open_cassette) as run:
        if task.after and task.stored_history and run.live.recorder.path == task.after.path:
            run.live.recorder.masker.remember(task.history, task.stored_history)  # the file has those turns already
        await run.live.recorder.emit_text(started)
        if task.after:
            run.live.note_what_was_sent(task.after, {"": agent})
        if task.after and (carried := carried_over(task.after, agent)):
            run.live.emit(carried)
        if task.is_masked:
            run.live.warn_of_masks([""])
        return await run.finish(started, agent.limits)


async def _with_waiting_runs(task: Task, agent: AgentConfig, home: Home) -> tuple[Task, list[Recording]]:
    """The runs that this one leaves behind while they wait for approval, as they stand now."""
    stored = [run for run_id in task.left_waiting() if (run := await in_a_thread(partial(by_whole_id, run_id, home)))]
    if task.after and stored and len(stored[0].events) > len(task.after.events):
        task = await task.continuing(stored[0], agent)  # it was decided meanwhile, and the model has to know
    elif not task.after:
        _require_up_to_date(task.history, {run.id: run for run in stored})
    return task, [run for run in stored if run.held_calls]


def _require_up_to_date(history: History, runs: dict[str, Recording]) -> None:
    """A model that is told that a call did not run will ask for it again."""
    for at, run_id in unapproved_calls(history) if runs else ():
        call = runs[run_id].calls.get(at) if run_id in runs else None
        if call and call.final and call.final.result.error != "denied":
            raise SetupError(
                f"This history says that the call to {call.call.name} at {at} of run {run_id} did not run, but it has "
                f"been approved since. Go on from harness.load({run_id!r}).messages, or with after={run_id!r}."
            )


def _open(run_id: str, after: Recording | None, waiting: list[Recording], home: Home) -> Writer:
    """A conversation grows in one file, which holds each message once. If that is busy or not ours, it branches."""
    for run in waiting:
        supersede(run, run_id, home)
    if after and after.path and after.path.parent == home.runs and after.path.exists():
        with suppress(CassetteError):
            writer = Writer(after.path, is_conversation=True)
            note_later_run(home, run_id, after.path)
            return writer
    return new_cassette(home, run_id)
