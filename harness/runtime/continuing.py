"""Go live from a recording: resume it at its end, or fork it at a step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from msgspec import structs

from harness import events as ev
from harness.agent.config import AgentConfig
from harness.cassette.mask import MASKED
from harness.cassette.recording import Recording
from harness.cassette.writer import Writer
from harness.core import address
from harness.core.errors import SetupError
from harness.core.jsonio import dumps
from harness.core.values import Content, Limits, ToolCall
from harness.formats import FORMATS
from harness.formats.translate import translate
from harness.providers.clients import VENDORS
from harness.providers.models import TRIAL
from harness.runtime.live.effects import Live
from harness.runtime.recorded.continued import Continued
from harness.runtime.recorded.cut import cut, step_address
from harness.runtime.recorded.recorded_results import RecordedResults
from harness.runtime.recorded.stand_in import stand_in
from harness.runtime.recorded.tape import Tape
from harness.runtime.replay import require_our_loop
from harness.runtime.run import Run
from harness.runtime.start import Task, warn_of_masks
from harness.runtime.wiring import Caller, live_run

A = TypeVar("A", bound=AgentConfig)


async def resume(
    recording: Recording, agent: AgentConfig, caller: Caller, limits: Limits, verdict: bool | str | None = None
) -> Run:
    """`verdict` settles the calls that are waiting for approval, and no later ones."""
    require_our_loop(recording, "resumed")
    if recording.path is None or not recording.path.is_file():
        raise SetupError(f"Run {recording.id} has no cassette to resume from.")
    with Writer(recording.path) as writer:  # the lock comes first, so that nobody else goes on from the same place
        recording = next(run for run in writer.before.runs if run.id == recording.id)
        _require_resumable(recording, agent)
        tape, started = Tape(recording.events), recording.started
        tape.lift_run_limits()
        if verdict is not None:
            caller = _with_verdict(caller, recording, tape, verdict)
        async with live_run(agent, caller, started.run_id, limits, lambda: writer, recording.events) as run:
            run.live.emit(ev.RunResumed(limits))
            _note_the_past(run.live, agent, recording, recording.events)
            effects = Continued(tape, run.live, copy=False, forced_step=_forced_step(recording, tape))
            return await run.finish(started, limits, effects)


async def fork(
    recording: Recording,
    at: int | str,
    agent: AgentConfig,
    caller: Caller,
    results: Mapping[str, Content],
    recorded_tools: bool,
    task: Task | None = None,
) -> Run:
    """`task` is today's start of the run, where the caller has one."""
    require_our_loop(recording, "forked")
    at, parent = step_address(at, "at"), recording.started
    events = cut(recording, at, results)
    api = recording.specs[""].api if "" in recording.specs else agent.endpoint.api
    task = task or Task(parent.prompt, translate(parent.history, FORMATS[api], FORMATS[agent.endpoint.api]))
    started = task.start(agent, caller)
    started.tags = parent.tags | started.tags
    started.parent_run_id, started.forked_at = parent.run_id, at
    async with live_run(agent, caller, started.run_id, agent.limits) as run:
        run.live.emit(started)
        _note_the_past(run.live, agent, recording, events)
        for call in results:
            if address.next_step(address.parent(call)) != at:
                run.live.stale[address.agent_of(call)] = "a tool result was edited"
        answers = RecordedResults(recording, at, run.live.recorder.masker) if recorded_tools else None
        tape = Tape(events)
        tape.lift_run_limits()
        return await run.finish(
            started, agent.limits, Continued(tape, run.live, copy=True, forced_step=at, results=answers)
        )


def limits_for_resume(recording: Recording, agent: AgentConfig, given: Limits | None) -> Limits:
    """A field of `given` at its default was most likely left out, so it neither lifts a cap nor lowers a limit."""
    limits = recording.resumed_limits or agent.limits
    own, default = structs.asdict(limits), structs.asdict(Limits())
    for name, value in structs.asdict(given).items() if given else ():
        if value != default[name] or (None not in (value, own[name]) and value > own[name]):
            own[name] = value
    return Limits(**own)


def agent_for_fork(recording: Recording, agent: AgentConfig | None, changes: dict[str, Any]) -> AgentConfig:
    """Without an agent, the recorded one. A cassette is data, so it never chooses where a request goes."""
    if agent:
        return with_changes(agent, changes)
    changes = _given(changes)
    require_our_loop(recording, "forked")
    elsewhere = {attempt.request.provider for attempt in recording.model_attempts} - {*VENDORS, TRIAL}
    if elsewhere and not changes.keys() & {"model", "base_url"}:
        raise SetupError(f"Run {recording.id} went to {min(elsewhere)}. Say where to go now: --base-url or --model.")
    return stand_in(recording, goes_live=True, **changes)


def with_changes(agent: A, changes: dict[str, Any]) -> A:
    """Another model or base URL reaches sub-agents too, so that nothing goes to the old one by surprise."""
    changes = _given(changes)
    routing: dict[str, Any] = {name: changes[name] for name in ("model", "base_url") if name in changes}
    if not routing:
        return replace(agent, **changes) if changes else agent
    if "model" in routing:  # these belong to the old model
        routing = {"base_url": None, "client": None, "price": None} | routing
    rerouted = {
        id(tool): replace(tool, agent=with_changes(tool.agent, routing)) for tool in agent.own_tools if tool.agent
    }
    return replace(agent, **routing | changes, tools=[rerouted.get(id(tool), tool) for tool in agent.tools])


def _given(changes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in changes.items() if value is not None}


def _require_resumable(recording: Recording, agent: AgentConfig) -> None:
    if recording.status == "completed":
        raise SetupError(
            f"Run {recording.id} has completed. Go on with `harness run --after`, or back with `harness fork`."
        )
    if agent.name != recording.started.agent:
        raise SetupError(f"Run {recording.id} is {recording.started.agent}'s, not {agent.name}'s. Use `harness fork`.")
    spec = recording.specs.get("")
    if spec and (spec.api, spec.protocol) != (agent.endpoint.api, agent.protocol):
        raise SetupError(
            f"Run {recording.id} spoke the {spec.api} API, with {spec.protocol} tool calls. To change that, fork it."
        )


def _with_verdict(caller: Caller, recording: Recording, tape: Tape, verdict: bool | str) -> Caller:
    asked = {event.at: event.call for event in recording.all(ev.ApprovalAsked)}
    waiting = [call for at, call in asked.items() if not tape.last(ev.ApprovalDecided, at)]
    if not waiting:
        raise SetupError(f"No call of run {recording.id} waits for approval.")

    def approve(call: ToolCall) -> Any:
        if call not in waiting:
            return caller.approve(call) if caller.approve else None
        waiting.remove(call)
        return verdict

    return replace(caller, approve=approve)


def _forced_step(recording: Recording, tape: Tape) -> str | None:
    """Whoever resumes a run that had given up wants one more step. A run that was only cut short just goes on."""
    if recording.status != "stopped" and recording.reason != "tool_fatal":
        return None
    fatal = [event.at for event in recording.all(ev.ToolFinished) if event.result.fatal]
    if recording.reason == "tool_fatal" and fatal:
        return address.next_step(address.parent(fatal[-1]))
    return str(sum("." not in at and tape.was_answered(at) for at in tape.steps) + 1)


def _note_the_past(live: Live, agent: AgentConfig, recording: Recording, events: Sequence[ev.Event]) -> None:
    live.spec_before |= recording.specs
    in_history = ev.RunStarted | ev.ModelReplied | ev.ToolFinished | ev.AnswerJudged
    from_the_cassette = not callable(agent.system) and MASKED in dumps(agent.system)
    if from_the_cassette or any(event.masked and isinstance(event, in_history) for event in events):
        warn_of_masks(live, list(recording.agents))
