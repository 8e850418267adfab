"""The ways to run an agent. Each is async once, with a thin sync twin."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from typing import Any, TypedDict, Unpack

from harness.agent.config import AgentConfig
from harness.core.background import wait_for
from harness.core.errors import SetupError
from harness.core.jsonio import Json
from harness.core.values import Content, Limits
from harness.events import Event, Sink
from harness.runtime import continuing
from harness.runtime import replay as replaying
from harness.runtime import start as starting
from harness.runtime.live.tool_calls import Approver
from harness.runtime.run import Run, RunLike, recording_of
from harness.runtime.start import Prompt, Task
from harness.runtime.wiring import Caller


class RunOptions(TypedDict, total=False):
    deps: Any  # reaches tools and a callable system prompt, through Context
    tags: Mapping[str, object] | None
    after: RunLike | None  # the run that this one continues
    history: list[Json] | None  # or the messages that it continues
    approve: Approver | None
    on_event: Sink | None  # is called on the event loop; its first event has the run's id


class ReplayOptions(TypedDict, total=False):
    live_tools: Collection[str] | bool  # run today's code of these tools, or of all
    until: int | str | None
    deps: Any
    on_event: Sink | None


class ResumeOptions(TypedDict, total=False):
    limits: Limits | None
    approve: Approver | bool | str | None  # True, False or a reason settles the calls that are waiting
    deps: Any
    on_event: Sink | None


class ForkOptions(TypedDict, total=False):
    model: str | None
    base_url: str | None
    system: Content | None
    results: Mapping[str, Content] | None  # edited tool results, by address such as "2.1"
    recorded_tools: bool
    deps: Any
    tags: Mapping[str, object] | None
    approve: Approver | None
    on_event: Sink | None


_KINDS: dict[str, tuple[Any, str]] = {
    "after": (Run | str | PathLike, "a Run, an id or a path"),
    "approve": (Callable, "a function of a ToolCall"),
    "limits": (Limits, "a harness.Limits"),
    "on_event": (Callable, "a function of an event"),
    "tags": (Mapping, "a dict"),
}


@dataclass(frozen=True)
class Runner:
    """What runs, resumes and forks go through."""

    start: Callable[..., Awaitable[Run]]
    resume: Callable[..., Awaitable[Run]]
    fork: Callable[..., Awaitable[Run]]


# A test's cassette puts itself on top. It is no context variable, since applications start threads of their own.
runners = [Runner(starting.start, continuing.resume, continuing.fork)]


class Agent(AgentConfig):
    """A model with a prompt, tools and limits. It holds no state, so one serves many threads and tasks at once."""

    def run(self, prompt: Prompt, **options: Unpack[RunOptions]) -> Run:
        """A run that ends badly is returned too. Only a mistake in set-up raises."""
        return wait_for(self.arun(prompt, **options))

    async def arun(self, prompt: Prompt, **options: Unpack[RunOptions]) -> Run:
        caller = _caller(options, RunOptions)
        return await runners[-1].start(
            self, await Task.of(self, prompt, options.get("after"), options.get("history")), caller
        )

    async def stream(self, prompt: Prompt, **options: Unpack[RunOptions]) -> AsyncGenerator[Event, None]:
        """The run's events as they happen, from RunStarted to RunEnded. Closing the stream interrupts the run."""
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        loop, listener = asyncio.get_running_loop(), options.get("on_event")

        def enqueue(event: Event | None) -> None:
            loop.call_soon_threadsafe(queue.put_nowait, event)  # a tool's own spans end on its thread

        running = asyncio.create_task(self.arun(prompt, **options | RunOptions(on_event=enqueue)))
        running.add_done_callback(lambda _: enqueue(None))
        try:
            while event := await queue.get():
                if listener:
                    listener(event)
                yield event
            await running
        finally:
            if running.cancel():
                with suppress(asyncio.CancelledError):
                    await running

    def replay(self, run: RunLike, **options: Unpack[ReplayOptions]) -> Run:
        """Run this agent against a recording, offline. Raises a Divergence where the two part."""
        return replay_run(run, self, **options)

    async def areplay(self, run: RunLike, **options: Unpack[ReplayOptions]) -> Run:
        return await _replay(run, self, options)

    def resume(self, run: RunLike, **options: Unpack[ResumeOptions]) -> Run:
        """Continue a run that did not complete, under its own id. Nothing with a recorded result is done again."""
        return wait_for(self.aresume(run, **options))

    async def aresume(self, run: RunLike, **options: Unpack[ResumeOptions]) -> Run:
        approve = options.get("approve")
        verdict = options.pop("approve") if isinstance(approve, bool | str) else None
        assert isinstance(verdict, bool | str | None)
        recording, caller = recording_of(run), _caller(options, ResumeOptions)
        limits = continuing.limits_for_resume(recording, self, options.get("limits"))
        return await runners[-1].resume(recording, self, caller, limits, verdict)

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


async def _replay(run: RunLike, agent: Agent | None, options: ReplayOptions) -> Run:
    mode = replaying.ReplayMode(options.get("live_tools", False), options.get("until"))
    return await replaying.replay(recording_of(run), agent, _caller(options, ReplayOptions), mode)


async def _fork(run: RunLike, at: int | str, agent: Agent | None, options: ForkOptions) -> Run:
    recording, caller = recording_of(run), _caller(options, ForkOptions)
    changes = {name: options.get(name) for name in ("model", "base_url", "system")}
    forked = continuing.agent_for_fork(recording, agent, changes)
    recorded_tools = agent is None or options.get("recorded_tools", False)
    return await runners[-1].fork(recording, at, forked, caller, options.get("results") or {}, recorded_tools)


def _caller(options: Mapping[str, Any], allowed: type) -> Caller:
    if unknown := options.keys() - allowed.__annotations__:
        raise TypeError(f"There is no option {min(unknown)!r}. The options are: {', '.join(allowed.__annotations__)}.")
    for name, (kind, described) in _KINDS.items():
        if options.get(name) is not None and not isinstance(options[name], kind):
            raise SetupError(f"{name}= takes {described}, not {options[name]!r:.200}.")
    return Caller(**{name: options[name] for name in ("deps", "approve", "on_event", "tags") if name in options})
