"""Start a live run: from a prompt alone, on a history that the caller kept, or as the next turn of a conversation."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from harness.agent.config import AgentConfig
from harness.agent.dialogue import inherited_sticky_params
from harness.agent.limits import Budget
from harness.agent.unapproved import unapproved_calls
from harness.cassette.claims import copy_that_settled
from harness.cassette.locate import by_whole_id, note_later_run
from harness.cassette.mask.masker import MASKED
from harness.cassette.recording import Recording
from harness.cassette.writer import Writer
from harness.core.errors import CassetteError, MaskedText, SetupError
from harness.core.history import History
from harness.core.home import Home
from harness.core.threads import in_a_thread
from harness.runtime.live.approval import turns_that_asked
from harness.runtime.protection import ALLOW_MASKED, has_user_masks
from harness.runtime.recorder import new_cassette
from harness.runtime.run import Run
from harness.runtime.scope import current_scope
from harness.runtime.supersede import supersede
from harness.runtime.task import Task, final_history
from harness.runtime.wiring import Caller, live_run


async def start(agent: AgentConfig, task: Task, caller: Caller) -> Run:
    task, waiting = await _with_waiting_runs(task, agent, caller)
    task, caller = await _with_originals(task, agent, caller)
    started = task.start(agent, caller)
    open_cassette = partial(_open, started.run_id, task.after, waiting, caller.home) if task.after or waiting else None
    async with live_run(agent, caller, started, agent.limits, open_cassette) as run:
        is_masked_as_before = task.after and task.after.started.masks == run.live.recorder.mask_digests
        if task.after and task.stored_history and is_masked_as_before and run.live.recorder.path == task.after.path:
            run.live.recorder.masker.remember(task.history, task.stored_history)  # the file has those turns already
        await run.live.recorder.emit_text(started)
        if task.after:
            run.live.note_what_was_sent(task.after, {"": agent})
        if task.after and (sticky := inherited_sticky_params(task.after, agent)):
            run.live.emit(sticky)
        if task.is_masked:
            run.live.note_masked([""])
        return await run.finish(started)


async def _with_originals(task: Task, agent: AgentConfig, caller: Caller) -> tuple[Task, Caller]:
    if task.after is None:
        is_masked = caller.masks_for(agent) and any(MASKED.encode() in each for each in task.history.encoded())
        if is_masked and not (caller.allow_masked or caller.under_test):
            raise MaskedText(f"history= holds {MASKED}, as a stored run's messages do. Use after=ID. {ALLOW_MASKED}")
        return task, caller
    if not has_user_masks(task.after):
        return task, caller
    stored = task.after
    caller, original = await in_a_thread(partial(caller.going_on_from, stored, agent))
    caller = replace(caller, tags=original.started.tags | caller.text_tags)
    if task.is_masked or (caller.earlier and caller.earlier._replayed):
        restored = await task.continuing(original, agent)
        caller.require_originals(stored, restored.history if restored.is_masked else None)
        task = replace(
            await task.continuing(stored, agent, await final_history(original)), is_masked=restored.is_masked
        )
    return task, caller


async def _with_waiting_runs(task: Task, agent: AgentConfig, caller: Caller) -> tuple[Task, list[Recording]]:
    """The runs that this one leaves behind while they wait for approval, as they stand now.

    Those are the turn before, and any other turn after that one, such as this very turn when a request is retried.
    """

    async def stored(ids: Iterable[str]) -> dict[str, Recording]:
        return {each: run for each in ids if (run := await in_a_thread(partial(by_whole_id, each, caller.home)))}

    left = await stored(task.left_waiting())
    if task.after and (now := left.get(task.after.id)):
        if len(now.events) > len(task.after.events):
            task = await task.continuing(now, agent)  # it was decided meanwhile, and the model has to know
    else:
        _require_up_to_date(task.history, left)
    if left and not (caller.under_test or current_scope().sandbox):
        await in_a_thread(partial(_require_unsettled, left.values(), caller.home))
    siblings = await stored(turns_that_asked(caller.home, task.after.id) if task.after else ())
    waiting = [*left.values(), *(run for run in siblings.values() if run.status != "running")]
    # A trial closes only the turns of its own conversation.
    sandbox = current_scope().sandbox
    return task, [run for run in waiting if run.held_calls and (not sandbox or run.started.sandbox == sandbox)]


def _require_unsettled(runs: Iterable[Recording], home: Home) -> None:
    for run in runs:
        for held in run.held_calls:
            if other := copy_that_settled(run, held.at, home):
                raise SetupError(
                    f"The call to {held.call.name} at {held.at} of run {run.id} was settled in a copy, and this one "
                    f"would tell the model that it did not run. Go on from the copy, with after={str(other)!r}."
                )


def _require_up_to_date(history: History, runs: dict[str, Recording]) -> None:
    """A model that is told that a call did not run will ask for it again."""
    for at, run_id in unapproved_calls(history) if runs else ():
        call = runs[run_id].calls.get(at) if run_id in runs else None
        if call and call.final and call.final.result.error != "denied":
            raise SetupError(
                f"This history says that the call to {call.call.name} at {at} of run {run_id} did not run, but it has "
                f"been approved since. Go on from harness.load({run_id!r}).messages, or with after={run_id!r}."
            )


def _open(run_id: str, after: Recording | None, waiting: list[Recording], home: Home, budget: Budget) -> Writer:
    """A conversation grows in one file, which holds each message once. If that is busy or not ours, it branches."""
    if waiting and budget.observe("1", lambda warning: None):
        return new_cassette(home, run_id)  # a turn that a limit refuses leaves the approval waiting
    for run in waiting:
        supersede(run, run_id, home)
    if after and after.path and after.path.parent == home.runs and after.path.exists():
        with suppress(CassetteError):
            writer = Writer(after.path, is_conversation=True)
            note_later_run(home, run_id, after.path)
            return writer
    return new_cassette(home, run_id)
