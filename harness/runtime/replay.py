"""Replay a recording through the real loop. It needs no key, opens no socket and stores nothing."""

from __future__ import annotations

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace

from msgspec import structs

from harness.agent.config import AgentConfig
from harness.agent.limits import Budget
from harness.agent.spend import RunSpend
from harness.cassette.mask.masker import MASKED
from harness.cassette.recording import Recording
from harness.core.errors import Divergence, SetupError
from harness.core.jsonio import dumps
from harness.events import RunStarted
from harness.runtime.live.execution import OnError
from harness.runtime.overrides import as_first_released, as_in_run
from harness.runtime.recorded.accepting import Accepting
from harness.runtime.recorded.agent_from_cassette import agent_from_cassette
from harness.runtime.recorded.checks import Checks
from harness.runtime.recorded.cut import step_address
from harness.runtime.recorded.live_tools import LiveTools, known_names
from harness.runtime.recorded.strict import Replayed
from harness.runtime.run import Run
from harness.runtime.wiring import Caller, drive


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
    today: RunStarted | None = None,
) -> Run:
    """`today` is how the caller would start the run now. Without it, the recording's own prompt is used."""
    require_our_loop(recording, "replayed")
    if mode.live_tools and agent is None:
        raise SetupError("A cassette holds no tool code. To run tools live, name the agent with --agent.")
    caller, started = caller or Caller(), recording.started
    if agent is None:
        agent = agent_from_cassette(recording)
    elif today is None:
        agent = as_in_run(agent, started)
    if recording.is_of_first_release:
        agent = as_first_released(agent)
    masker, spend = caller.masker(agent), RunSpend()
    checks, live_tools = Checks(masker, recording, caller.volatile_for(agent)), None
    if mode.live_tools:
        names = None if isinstance(mode.live_tools, bool) else known_names(mode.live_tools, agent, recording)
        live_tools = LiveTools(names, masker, checks, mode.on_tool_error, caller.already_run)
    if today and mode.accept:
        started = structs.replace(
            started,
            prompt=today.prompt,
            history=today.history,
            limits=today.limits,
            model=today.model,
            had_model_object=today.had_model_object,
        )
    elif today:
        checks.opening(started, today)
    if mode.accept:
        started = structs.replace(started, untried=True)
    until = None if mode.until is None else step_address(mode.until, "until")
    effects = (Accepting if mode.accept else Replayed)(recording, checks, spend, caller.on_event, live_tools, until)
    effects.play([started])
    try:
        outcome = await drive(agent, effects, started, Budget(recording.resumed_limits or agent.limits, spend), caller)
    finally:
        if live_tools:
            await live_tools.calls.connections.close()
    if outcome.error:
        raise outcome.error
    if outcome.ended.reason == "error" and recording.reason != "error":
        hint = "" if caller.deps is not None else "No deps were given. If it needs some, pass deps= or --deps."
        raise Divergence("1", "outcome", recording.status, "failed", f"{outcome.ended.detail}{hint}")
    if outcome.unfit:
        _judge_unfit_answer(recording, outcome.unfit)
    ended = effects.conclude(outcome.ended)
    history = outcome.ended.history if mode.accept or not recording.ended else ended.history
    ended = structs.replace(ended, history=history, run_id=started.run_id, time=ended.time or effects.events[-1].time)
    effects.play([ended])
    events = effects.events
    if isinstance(effects, Accepting):
        events = [masker.event(event) for event in effects.accepted(started, ended)]
    assert isinstance(events[0], RunStarted)
    return Run(
        Recording(events[0], events, recording.path), outcome.output, history, caller.masks_for(agent), _replayed=True
    )


def _judge_unfit_answer(recording: Recording, why: str) -> None:
    if MASKED not in dumps(recording.output):
        explanation = f"The recorded answer no longer fits the output type: {why}"
        raise Divergence(str(recording.steps), "output_type", recording.output, None, explanation)
    logging.getLogger("harness").warning(f"The answer of {recording.id} stays JSON, since a mask spoils it: {why}")


def require_our_loop(recording: Recording, done: str) -> Recording:
    if recording.started.foreign:
        raise SetupError(
            f"Run {recording.id} is another program's traffic, which cannot be {done} by our loop. "
            f"Serve it to that program: `harness replay {recording.id} -- COMMAND`, or `harness fork` likewise."
        )
    return recording
