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
from harness.runtime.decisions import Decisions, approvals_for, by_address, warnings_for
from harness.runtime.overrides import with_limits
from harness.runtime.recorded.continued import Continued
from harness.runtime.replay import require_our_loop
from harness.runtime.run import Run
from harness.runtime.supersede import SUPERSEDED
from harness.runtime.wiring import Caller, live_run


async def resume(
    recording: Recording, agent: AgentConfig, caller: Caller, limits: Limits, decisions: Decisions = None
) -> Run:
    require_our_loop(recording, "resumed")
    # The lock comes first, so that nobody else goes on from the same place.
    with await in_a_thread(partial(_lock, recording, decisions)) as writer:
        recording = writer.before.by_id[recording.id]
        approvals = approvals_for(recording, agent, caller, decisions)
        _require_resumable(recording, agent)
        started, earlier = _with_unmasked_tags(recording.started, caller), recording.events
        async with live_run(agent, caller, started, limits, lambda: writer, earlier, approvals) as run:
            await run.live.recorder.mask_ahead([each.call for each in recording.calls.values() if not each.final])
            run.live.emit(ev.RunResumed(limits))
            for warning in warnings_for(recording, agent, caller, decisions):
                run.live.emit(warning)
            run.live.go_on_from(recording, agent)
            effects = Continued(recording, run.live, copy=False, forced_step=_forced_step(recording))
            return await run.finish(started, limits, effects)


def limits_for_resume(recording: Recording, agent: AgentConfig, given: Limits | None) -> Limits:
    """A field that was passed counts. One that was left out can raise a limit to its default, and never lowers one."""
    limits = with_limits(agent, recording.own_limits).limits
    own = structs.asdict(limits)
    for name, value in structs.asdict(given).items() if given else ():
        if isinstance(value, int) and own[name] is not None:
            own[name] = max(own[name], value)
    return overridden(Limits(**own), given)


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


def _require_resumable(recording: Recording, agent: AgentConfig) -> None:
    if recording.status == "completed":
        raise SetupError(
            f"Run {recording.id} has completed. Go on with `harness run --after`, or back with `harness fork`."
        )
    if recording.reason == SUPERSEDED or (recording.held_calls and recording.continued_by):
        raise SetupError(f"Run {recording.id} was superseded: its conversation went on while it waited for approval.")
    if agent.name != recording.started.agent:
        raise SetupError(f"Run {recording.id} is {recording.started.agent}'s, not {agent.name}'s. Use `harness fork`.")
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
