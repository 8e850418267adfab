"""The ways to run an agent. Each is async once, with a thin sync twin."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

from harness.agent.config import AgentConfig
from harness.cassette.recording import Recording
from harness.core.background import wait_for
from harness.core.threads import in_a_thread
from harness.core.values import passed_to
from harness.providers.models import Model
from harness.runtime.decisions import Decisions
from harness.runtime.fork import fork
from harness.runtime.options import ForkOptions, ReplayOptions, ResumeOptions, RunOptions, caller_of
from harness.runtime.overrides import for_one_run
from harness.runtime.replay import ReplayMode, replay
from harness.runtime.resume import resume
from harness.runtime.run import Run, RunLike, recording_of
from harness.runtime.start import start
from harness.runtime.stream import RunStream
from harness.runtime.task import Prompt, Task


@dataclass(frozen=True)
class Runner:
    """The entry points that the pytest plugin swaps, to replay instead of going live."""

    start: Callable[..., Awaitable[Run]]
    resume: Callable[..., Awaitable[Run]]
    fork: Callable[..., Awaitable[Run]]


# The last one is used. It is no context variable, since applications start threads of their own.
runners = [Runner(start, resume, fork)]


class Agent(AgentConfig):
    """A model with a prompt, tools and limits. It holds no state, so one serves many threads and tasks at once."""

    def run(self, prompt: Prompt, **options: Unpack[RunOptions]) -> Run:
        """A run that ends badly is returned too. Only a mistake in set-up raises."""
        return wait_for(self.arun(prompt, **options))

    async def arun(self, prompt: Prompt, **options: Unpack[RunOptions]) -> Run:
        caller = caller_of(options, RunOptions, options.get("after"))
        model, limits = options.get("model"), options.get("limits")
        agent = for_one_run(self, model, limits)
        task = await Task.of(agent, prompt, options.get("after"), options.get("history"))
        if agent is not self:
            task = replace(task, limits=passed_to(limits), model=model)
        return _remembering(await runners[-1].start(agent, task, caller), model)

    def stream(self, prompt: Prompt, **options: Unpack[RunOptions]) -> RunStream:
        """The run's events as they happen, from RunStarted to RunEnded. Closing the stream interrupts the run."""
        return RunStream(lambda sink: self.arun(prompt, **options | RunOptions(on_event=sink)), options.get("on_event"))

    def replay(self, run: RunLike, **options: Unpack[ReplayOptions]) -> Run:
        """Run this agent against a recording, offline. Raises a Divergence where the two part."""
        return replay_run(run, self, **options)

    async def areplay(self, run: RunLike, **options: Unpack[ReplayOptions]) -> Run:
        return await _replay(run, self, options)

    def resume(self, run: RunLike, **options: Unpack[ResumeOptions]) -> Run:
        """Continue a run that did not complete, under its own id. Nothing with a recorded result is done again."""
        return wait_for(self.aresume(run, **options))

    async def aresume(self, run: RunLike, **options: Unpack[ResumeOptions]) -> Run:
        decisions: Decisions = None
        if isinstance(approve := options.get("approve"), Mapping | bool | str):
            decisions, options["approve"] = approve, None
        caller, recording = caller_of(options, ResumeOptions, run), await _load(run)
        if isinstance(decisions, bool | str) and isinstance(run, Run) and run.pending:
            decisions = {call.at: decisions for call in run.pending}  # those that this object shows, and no later ones
        resumed = await runners[-1].resume(recording, self, caller, options.get("limits"), decisions)
        return _remembering(resumed, _model_of(run))

    def stream_resume(self, run: RunLike, **options: Unpack[ResumeOptions]) -> RunStream:
        """Like `stream`, from RunResumed to RunEnded."""
        listener = options.get("on_event")
        return RunStream(lambda sink: self.aresume(run, **options | ResumeOptions(on_event=sink)), listener)

    def fork(self, run: RunLike, at: int | str, **options: Unpack[ForkOptions]) -> Run:
        """Take the steps before `at` from a recording, and go on live with this agent."""
        return fork_run(run, at, self, **options)

    async def afork(self, run: RunLike, at: int | str, **options: Unpack[ForkOptions]) -> Run:
        return await _fork(run, at, self, options)


def replay_run(run: RunLike, agent: Agent | None = None, **options: Unpack[ReplayOptions]) -> Run:
    """Without an agent, from the cassette alone."""
    return wait_for(_replay(run, agent, options))


def fork_run(run: RunLike, at: int | str, agent: Agent | None = None, **options: Unpack[ForkOptions]) -> Run:
    """Without an agent there is no tool code, so tool results come from the recording."""
    return wait_for(_fork(run, at, agent, options))


def _remembering(run: Run, model: str | Model | None) -> Run:
    """A model that is an object cannot be recorded, so the Run keeps it for a resume or a fork."""
    return run if isinstance(model, str | None) else replace(run, _model=model)


def _model_of(run: RunLike) -> Model | None:
    return run._model if isinstance(run, Run) else None


async def _load(run: RunLike) -> Recording:
    """Finding a run can mean a search of the whole home, which must not hold up the event loop."""
    recording: Recording = recording_of(run) if isinstance(run, Run) else await in_a_thread(partial(recording_of, run))
    return recording


async def _replay(run: RunLike, agent: Agent | None, options: ReplayOptions) -> Run:
    mode = ReplayMode(options.get("live_tools", False), options.get("until"))
    return await replay(await _load(run), agent, caller_of(options, ReplayOptions), mode)


async def _fork(run: RunLike, at: int | str, agent: Agent | None, options: ForkOptions) -> Run:
    made = await runners[-1].fork(
        await _load(run),
        at,
        agent,
        caller_of(options, ForkOptions, run),
        changes={name: options.get(name) for name in ("model", "base_url", "system")},
        results=options.get("results"),
        recorded_tools=options.get("recorded_tools", False),
        live_tools=options.get("live_tools", ()),
    )
    return _remembering(made, options.get("model") or _model_of(run))
