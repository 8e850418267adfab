"""Resume: go on live from the end of a recording, under its own id."""

from __future__ import annotations

from functools import partial

from msgspec import structs

from harness import events as ev
from harness.agent.config import AgentConfig
from harness.cassette.identity import identity
from harness.cassette.mask.masker import MASKED
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.cassette.writer import CassetteBusy, Writer
from harness.core import address
from harness.core.errors import SetupError
from harness.core.threads import in_a_thread
from harness.core.values import Limits, overridden
from harness.runtime.decisions import Decisions, approvals_for, by_address
from harness.runtime.overrides import to_go_on_live, with_limits
from harness.runtime.protection import read_by_the_model
from harness.runtime.recorded.playback import Playback
from harness.runtime.replay import require_our_loop
from harness.runtime.run import Run
from harness.runtime.supersede import SUPERSEDED
from harness.runtime.wiring import Caller, live_run


async def resume(
    recording: Recording, agent: AgentConfig, caller: Caller, limits: Limits | None = None, decisions: Decisions = None
) -> Run:
    """Of `limits`, only the fields that were passed count."""
    require_our_loop(recording, "resumed")
    agent = to_go_on_live(agent, recording.started, caller.earlier._model if caller.earlier else None)
    # The lock comes first, so that nobody else goes on from the same place.
    with await in_a_thread(partial(_lock, recording, decisions)) as writer:
        stored = writer.before.by_id[recording.id]
        by_address(decisions, stored)
        _require_resumable(stored, agent, caller)
        caller, recording = await in_a_thread(partial(caller.going_on_from, stored, agent))
        approvals = await in_a_thread(partial(approvals_for, recording, agent, caller, decisions))
        caller.require_originals(stored, read_by_the_model(recording.events))
        started = _with_unmasked_tags(recording.started, caller)
        limits = overridden(with_limits(agent, recording.own_limits).limits, limits)
        async with live_run(agent, caller, started, limits, lambda _: writer, stored.events, approvals) as run:
            await run.live.recorder.mask_ahead(recording.events)
            run.live.emit(ev.RunResumed(limits))
            run.live.go_on_from(recording, agent)
            return await run.finish(started, Playback(recording, live=run.live, live_from=_forced_step(recording)))


def _lock(recording: Recording, decisions: Decisions) -> Writer:
    if recording.path is None or not recording.path.is_file():
        raise SetupError(f"Run {recording.id} has no cassette to resume from.")
    try:
        return Writer(recording.path)
    except CassetteBusy:
        by_address(decisions, read(recording.path).by_id[recording.id])  # a double click is told what the first did
        raise


def _with_unmasked_tags(started: ev.RunStarted, caller: Caller) -> ev.RunStarted:
    for name, value in caller.text_tags.items():
        stored = started.tags.get(name)
        is_same = stored in (value, MASKED) or (
            stored and identity(stored, caller.home) == identity(value, caller.home)
        )
        if stored is not None and not is_same:
            raise SetupError(f"The tag {name} of run {started.run_id} has another value. A resume cannot change it.")
    known = {name: caller.text_tags.get(name, stored) for name, stored in started.tags.items()}
    return structs.replace(started, tags=known)


def _require_resumable(recording: Recording, agent: AgentConfig, caller: Caller) -> None:
    if recording.status == "completed":
        raise SetupError(
            f"Run {recording.id} has completed. Go on with `harness run --after`, or back with `harness fork`."
        )
    if recording.reason == SUPERSEDED or (recording.held_calls and recording.continued_by):
        raise SetupError(f"Run {recording.id} was superseded: its conversation went on while it waited for approval.")
    if agent.name != recording.started.agent:
        raise SetupError(f"Run {recording.id} is {recording.started.agent}'s, not {agent.name}'s. Use `harness fork`.")
    needy = [tool.name for member in agent.family() for tool in member.own_tools if tool.signature.needs_deps]
    if needy and recording.started.had_deps and caller.deps is None:
        raise SetupError(f"Run {recording.id} had deps, and {needy[0]} needs them. Pass deps= or --deps.")
    spec = recording.specs.get("")
    if spec and (spec.api, spec.protocol) != (agent.endpoint.api, agent.protocol):
        raise SetupError(
            f"Run {recording.id} spoke the {spec.api} API, with {spec.protocol} tool calls. To change that, fork it."
        )


def _forced_step(recording: Recording) -> str | None:
    """Whoever resumes a run that had given up wants one more step. A run that was only cut short just goes on."""
    if recording.status != "stopped" and recording.reason != "tool_fatal":
        return None
    fatal = [event.at for event in recording.all(ev.ToolFinished) if event.result.fatal]
    if recording.reason == "tool_fatal" and fatal:
        return address.next_step(address.parent(fatal[-1]))
    return str(sum("." not in at and recording.was_answered(at) for at in recording.attempts_by_step) + 1)
