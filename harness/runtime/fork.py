"""Fork: copy a recording up to a step, and go on live as a new run."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

from msgspec import structs

from harness.agent.config import AgentConfig
from harness.agent.context import Context
from harness.agent.effects import ToolJob
from harness.agent.tools import Tool, Toolset
from harness.cassette.locate import turns_up_to
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import Divergence, SetupError
from harness.core.threads import in_a_thread
from harness.core.values import Content, Limits, passed_to
from harness.events import Event, ModelRequested, RunStarted, SpanRecorded, ToolFinished, ToolsListed, Unknown, Warned
from harness.formats import FORMATS
from harness.formats.translate import translate
from harness.providers.models import DRY_RUN, Model, find_model
from harness.providers.table import BY_PREFIX, prefix_for
from harness.runtime.live.approval import Approver
from harness.runtime.live.effects import Live
from harness.runtime.live.execution import call
from harness.runtime.overrides import given, to_go_on_live, with_changes, with_limits
from harness.runtime.protection import read_by_the_model
from harness.runtime.recorded.agent_from_cassette import agent_from_cassette
from harness.runtime.recorded.checks import Checks
from harness.runtime.recorded.cut import cut, step_address
from harness.runtime.recorded.foreign import require_content, require_forkable, require_tool_schemas
from harness.runtime.recorded.live_tools import LiveTools, known_names
from harness.runtime.recorded.playback import Playback
from harness.runtime.recorded.recorded_results import RecordedResults
from harness.runtime.recorder import Recorder
from harness.runtime.run import Run, recording_of
from harness.runtime.scope import entering
from harness.runtime.task import Task
from harness.runtime.wiring import Caller, live_run


async def fork(
    stored: Recording,
    at: int | str,
    agent: AgentConfig | None,
    caller: Caller,
    *,
    changes: dict[str, Any] | None = None,
    results: Mapping[str, Content] | None = None,
    recorded_tools: bool = False,
    live_tools: Collection[str] | bool = (),
    limits: Limits | None = None,
    task: Task | None = None,
    after: Run | None = None,
    real_tools: Collection[str] = (),
) -> Run:
    """`task` is today's start of the run, where the caller has one, and `after` today's turn before it.

    `live_tools` run again on the copied calls. `real_tools` run on the new ones, in spite of `recorded_tools`.
    """
    at, results, recorded_tools = step_address(at, "at"), results or {}, recorded_tools or agent is None
    require_forkable(stored, at)
    caller, recording = await in_a_thread(partial(caller.going_on_from, stored, agent))
    agent = agent_for_fork(recording, agent, changes or {}, caller.earlier._model if caller.earlier else None)
    parent, copied = recording.started, cut(recording, at, results)
    rerun = tools_to_rerun(live_tools, agent, recording, recorded_tools)
    if not _asks_again(caller) and (guarded := needing_approval(rerun, agent, recording)):
        raise SetupError(f"{guarded[0]} needs approval, so a fork never runs it again.")
    answered = [each for each in recording.all(ToolFinished) if recorded_tools and each.at not in results]
    prompts = [member.system for member in agent.family()]
    caller.require_originals(stored, [prompts, read_by_the_model([*copied.events, *answered])])
    api = recording.specs[""].api if "" in recording.specs else agent.endpoint.api
    if task is None:
        own = {name: recording.own_limits.get(name) for name in parent.limits or ()} | passed_to(limits)
        agent, history = with_limits(agent, own), translate(parent.history, FORMATS[api], FORMATS[agent.endpoint.api])
        task = Task(parent.prompt, history, limits=own, model=_own_model(parent, agent))
    if after:
        task = await task.continuing(recording_of(after), agent, after._history)
    started = task.start(agent, caller)
    started.tags = parent.tags | started.tags
    started.parent_run_id, started.forked_at = parent.run_id, at
    started.sandbox = started.sandbox or started.run_id
    async with live_run(agent, caller, started, agent.limits) as run:
        await run.live.recorder.emit_text(started)
        await run.live.recorder.mask_ahead(copied.events)
        run.live.go_on_from(copied, agent)
        for edited in results:
            if address.next_step(address.parent(edited)) != at:
                run.live.stale[address.agent_of(edited)] = "a tool result was edited"
        if rerun:
            await rebuild_state(recording, copied, rerun, agent, caller, run.live)
        playback = Playback(copied, partial(_copy, run.live.recorder), live=run.live, live_from=at)
        if recorded_tools:
            playback.results = RecordedResults(recording, at, run.live.recorder.masker, caller.volatile_for(agent))
            playback.real_tools = real_tools
        return await run.finish(started, playback)


def _copy(recorder: Recorder, event: Event) -> None:
    if not isinstance(event, SpanRecorded | Unknown):
        new_span = {"span_id": ""} if hasattr(event, "span_id") else {}
        recorder.emit(structs.replace(event, copied=True, time=0.0, **new_span))


def agent_for_fork(
    recording: Recording, agent: AgentConfig | None, changes: dict[str, Any], model_object: Model | None = None
) -> AgentConfig:
    """Without an agent, the recorded one. A cassette is data, so it never chooses where a request goes."""
    changes = given(changes)
    if agent:
        return with_changes(
            agent if "model" in changes else to_go_on_live(agent, recording.started, model_object), changes
        )
    require_tool_schemas(require_content(recording, "forked"))
    elsewhere = {each.request.provider for each in recording.model_attempts if not _is_reached_by_name(each.request)}
    if elsewhere and not changes.keys() & {"model", "base_url"}:
        went = f"went to {min(elsewhere)}" if min(elsewhere) else "does not name its provider"
        raise SetupError(f"Run {recording.id} {went}. Say where to go now: --base-url or --model.")
    return agent_from_cassette(recording, goes_live=True, **changes)


def _own_model(parent: RunStarted, agent: AgentConfig) -> str | Model | None:
    """So that a fork replays with the same agent, as its parent does."""
    if not parent.model or "model" in agent.rerouted:
        return None
    return parent.model if isinstance(agent.model, str) else agent.model


def _is_reached_by_name(request: ModelRequested) -> bool:
    """Whether the model's name alone leads to the provider that this request went to."""
    prefix = prefix_for(request.provider, request.api)
    by_default = request.provider in (DRY_RUN, BY_PREFIX[prefix].id)
    return by_default or request.provider == find_model(f"{prefix}:{request.model or 'unnamed'}", None, None).provider()


def tools_to_rerun(
    wanted: Collection[str] | bool, agent: AgentConfig, recording: Recording, recorded_tools: bool
) -> set[str]:
    if not wanted:
        return set()
    if isinstance(wanted, bool):
        raise SetupError("A fork runs only the tools that are named again, since each repeats its effects. Name them.")
    if recorded_tools:
        raise SetupError("To run tools again, a fork needs their code: give it --agent, and not --recorded-tools.")
    return known_names(wanted, agent, recording)


def needing_approval(names: set[str], agent: AgentConfig, recording: Recording) -> list[str]:
    specs = [tool for spec in recording.specs.values() for tool in spec.tools]
    specs += [tool.spec for member in agent.family() for tool in member.own_tools]
    return sorted({spec.name for spec in specs if spec.approval} & names)


def _asks_again(caller: Caller) -> Approver | None:
    """Only a trial may repeat an approved call, since it does so in a world of its own."""
    return caller.approve if caller.under_test else None


async def rebuild_state(
    parent: Recording, copied: Recording, names: set[str], agent: AgentConfig, caller: Caller, live: Live
) -> None:
    """Run the named tools again on the copied calls, so that the fork finds the state that they made.

    The conversation's earlier turns come first. The model still sees the recorded results.
    """
    turns = [*turns_up_to(parent, caller.home)[:-1], copied]
    masker = live.recorder.masker
    tools = LiveTools(names, masker, Checks(masker, parent, caller.volatile_for(agent)))
    tools.calls.connections = live.tools.connections  # an MCP server may keep the state itself
    context = Context(live.recorder.run_id, parent.started.tags | caller.text_tags, caller.deps)
    sandbox, approver = live.recorder.recording().started.sandbox, _asks_again(caller)
    for turn in turns:
        for job in _jobs(turn, agent, context):
            if (recorded := turn.calls[job.at]).asked:
                if not (approver and recorded.attempts):
                    continue
                if await call(partial(approver, job.call)) is not True:
                    live.emit(Warned("state_differs", f"{job.call.name} at {job.at} was not approved to run again."))
                    continue
            try:
                with entering(sandbox=sandbox, masks=caller.masks_for(agent)):
                    warning = await tools.run(job, turn)
            except Divergence as divergence:
                told = f"{job.call.name} at {job.at} of run {turn.id} gave another result when it ran again."
                warning = Warned("state_differs", f"{told}\n{divergence.explanation}")
            if warning:
                live.emit(Warned(warning.kind, warning.message))


def _jobs(turn: Recording, agent: AgentConfig, context: Context[object]) -> Iterator[ToolJob]:
    members = {member.name: member for member in agent.family()}
    for at, recorded in turn.calls.items():
        owner = members.get(turn.agent_name(at), agent)
        offered: dict[str, Tool | Toolset] = {tool.name: tool for tool in owner.own_tools if not tool.agent}
        for toolset in owner.toolsets:
            listed = turn.find(ToolsListed, address.agent_of(at), toolset.name)
            offered |= {tool.name: toolset for tool in listed.tools} if listed else {}
        if recorded.call.name in offered:
            yield ToolJob(at, recorded.call, owner, offered, context, None, None)
