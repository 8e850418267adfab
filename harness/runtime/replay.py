"""Replay a recording through the real loop. It needs no key, opens no socket and stores nothing."""

from __future__ import annotations

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace

from msgspec import structs

from harness import events as ev
from harness.agent.config import AgentConfig
from harness.agent.limits import Budget
from harness.agent.spend import RunSpend
from harness.cassette.mask.masker import MASKED
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import Divergence, SetupError
from harness.core.jsonio import dumps
from harness.formats import FORMATS
from harness.runtime.live.execution import OnError
from harness.runtime.overrides import as_in_run, with_foreign_settings
from harness.runtime.recorded.agent_from_cassette import agent_from_cassette
from harness.runtime.recorded.checks import Checks
from harness.runtime.recorded.cut import step_address
from harness.runtime.recorded.live_tools import LiveTools, known_names
from harness.runtime.recorded.playback import UNTIL, Playback
from harness.runtime.recorder import Listeners
from harness.runtime.run import Run
from harness.runtime.wiring import Caller, LoopResult, drive


@dataclass(frozen=True)
class ReplayMode:
    live_tools: Collection[str] | bool = False  # True for all of them
    until: int | str | None = None
    on_tool_error: OnError | None = None
    accept: bool = False  # take changes in, where they would otherwise be a divergence

    def among(self, recording: Recording) -> ReplayMode:
        """One list of live tools may serve a whole suite, in which each agent has only some of them."""
        if isinstance(self.live_tools, bool):
            return self
        return replace(self, live_tools=recording.tool_names.intersection(self.live_tools))


async def replay(
    recording: Recording,
    agent: AgentConfig | None = None,
    caller: Caller | None = None,
    mode: ReplayMode = ReplayMode(),
    today: ev.RunStarted | None = None,
) -> Run:
    """`today` is how the caller would start the run now. Without it, the recording's own prompt is used."""
    require_our_loop(recording, "replayed")
    if mode.live_tools and agent is None:
        raise SetupError("A cassette holds no tool code. To run tools live, name the agent with --agent.")
    caller, spend = caller or Caller(), RunSpend()
    agent = _agent_as_it_ran(recording, agent, follows_the_recording=today is None)
    masker = caller.masker(agent)
    checks, played = Checks(masker, recording, caller.volatile_for(agent)), _Played(recording, spend, caller.on_event)
    playback = Playback(recording, played, checks=checks, accepts=mode.accept)
    if mode.live_tools:
        names = None if isinstance(mode.live_tools, bool) else known_names(mode.live_tools, agent, recording)
        playback.live_tools = LiveTools(names, masker, checks, mode.on_tool_error, caller.already_run)
    if mode.until is not None:
        playback.until = step_address(mode.until, "until")
    started = _accepted_start(recording.started, today) if mode.accept else recording.started
    if today and not mode.accept:
        checks.opening(started, today)

    played(started)
    try:
        outcome = await drive(agent, playback, started, Budget(recording.resumed_limits or agent.limits, spend), caller)
    finally:
        if playback.live_tools:
            await playback.live_tools.calls.connections.close()
    _raise_if_failed(recording, outcome, caller)
    ended = _checked_end(playback, outcome.ended, checks)
    history = outcome.ended.history if mode.accept or not recording.ended else ended.history
    played(structs.replace(ended, history=history))

    events = played.events
    if mode.accept:  # the whole recording, so that its waits and resumes stay where they were
        changed = playback.accepted | {id(recording.started): started, id(recording.ended): events[-1]}
        events = [masker.event(changed.get(id(event), event)) for event in recording.events]
    assert isinstance(events[0], ev.RunStarted)
    replayed = Recording(events[0], events, recording.path)
    return Run(replayed, outcome.output, history, caller.masks_for(agent), _replayed=True)


class _Played:
    """Collects a replay's events, and streams them to the caller as the live run did."""

    def __init__(self, recording: Recording, spend: RunSpend, on_event: ev.Sink | None) -> None:
        self.events: list[ev.Event] = []
        self._run_id, self._listeners = recording.id, Listeners(recording.id, spend.add, on_event)
        requests = recording.all(ev.ModelRequested) if on_event else ()
        self._streamed = {request.id: request for request in requests if request.purpose == "turn"}

    def __call__(self, event: ev.Event) -> None:
        if not event.run_id:  # today's loop made it, and a replay has no clock
            event = structs.replace(event, run_id=self._run_id, time=self.events[-1].time)
        if isinstance(event, ev.ModelReplied) and (request := self._streamed.get(event.id)):
            for part in FORMATS[request.api].parts(event.message):
                if part.kind in ("text", "thinking"):
                    delta = ev.TextDelta if part.kind == "text" else ev.ThinkingDelta
                    self._listeners(delta(part.text, at=request.at, run_id=request.run_id, time=event.time))
        self.events.append(event)
        self._listeners(event)


def _agent_as_it_ran(recording: Recording, agent: AgentConfig | None, *, follows_the_recording: bool) -> AgentConfig:
    if agent is None:
        return agent_from_cassette(recording)
    if follows_the_recording:
        agent = as_in_run(agent, recording.started)
    return agent if recording.rules.drops_foreign_settings else with_foreign_settings(agent)


def _accepted_start(recorded: ev.RunStarted, today: ev.RunStarted | None) -> ev.RunStarted:
    given = ("prompt", "history", "limits", "model", "had_model_object")
    return structs.replace(recorded, untried=True, **{name: getattr(today or recorded, name) for name in given})


def _raise_if_failed(recording: Recording, outcome: LoopResult, caller: Caller) -> None:
    if outcome.error:
        raise outcome.error
    if outcome.ended.reason == "error" and recording.reason != "error":
        hint = "" if caller.deps is not None else "No deps were given. If it needs some, pass deps= or --deps."
        raise Divergence("1", "outcome", recording.status, "failed", f"{outcome.ended.detail}{hint}")
    if outcome.unfit:
        _judge_unfit_answer(recording, outcome.unfit)


def _checked_end(playback: Playback, ended: ev.RunEnded, checks: Checks) -> ev.RunEnded:
    """The run's end, once it is known to be the recorded one."""
    recording, recorded = playback.recording, playback.recording.ended
    if ended.reason == UNTIL:
        return ended
    steps = recording.attempts_by_step
    if unused := [at for at, attempts in steps.items() if not playback.was_played(attempts[-1].request)]:
        first = min(unused, key=address.numbers)
        now = f"the run is {ended.status} ({ended.reason}) before it. {ended.detail}"
        raise Divergence(first, "steps", f"step {first}", None, f"The recording has step {first}, but {now}")
    if recorded is None:
        return structs.replace(ended, status=recording.status, reason=recording.reason, detail=recording.detail)
    if not recorded.abrupt:
        last = max((at for at in steps if "." not in at), key=int, default="1")
        checks.same(last, "outcome", f"{recorded.status} ({recorded.reason})", f"{ended.status} ({ended.reason})")
    return recorded


def _judge_unfit_answer(recording: Recording, why: str) -> None:
    if MASKED not in dumps(recording.output):
        explanation = f"The recorded answer no longer fits the output type: {why}"
        raise Divergence(str(recording.steps), "output_type", recording.output, None, explanation)
    logging.getLogger("harness").warning(f"The answer of {recording.id} stays JSON, since a mask spoils it: {why}")


def require_our_loop(recording: Recording, done: str) -> Recording:
    if "requests" in recording.started.lacks:
        raise SetupError(
            f"Run {recording.id} is from a trace or a transcript, so it has no exact requests and cannot be {done}. "
            f"Fork it with `harness fork {recording.id} --at 1 --agent AGENT`, or make cases with `harness cases`."
        )
    if recording.started.foreign:
        raise SetupError(
            f"Run {recording.id} is another program's traffic, which cannot be {done} by our loop. "
            f"Serve it to that program: `harness replay {recording.id} -- COMMAND`, or `harness fork` likewise."
        )
    return recording
