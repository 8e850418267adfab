"""The ways to run an agent, and their options. Each is async once, with a thin sync twin."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Any, TypedDict, Unpack

from harness.agent.config import AgentConfig
from harness.cassette.mask.masker import Mask
from harness.cassette.recording import Recording
from harness.core.background import wait_for
from harness.core.errors import SetupError
from harness.core.jsonio import Json, well_formed
from harness.core.threads import in_a_thread
from harness.core.values import Content, Limits, passed_to
from harness.events import Sink
from harness.providers.models import Model
from harness.runtime.decisions import Decisions
from harness.runtime.fork import fork
from harness.runtime.live.approval import Approver
from harness.runtime.overrides import for_one_run
from harness.runtime.replay import ReplayMode, replay
from harness.runtime.resume import resume
from harness.runtime.run import Run, RunLike, recording_of
from harness.runtime.start import start
from harness.runtime.stream import RunStream
from harness.runtime.task import Prompt, Task
from harness.runtime.wiring import Caller


class RunOptions(TypedDict, total=False):
    deps: Any  # reaches tools and a callable system prompt, through Context
    tags: Mapping[str, object] | None
    after: RunLike | None  # the run that this one continues
    history: list[Json] | None  # or the messages that it continues
    limits: Limits | None  # its fields replace the agent's, for this run only
    model: str | Model | None  # likewise
    approve: Approver | None
    on_event: Sink | None  # is called on the event loop; its first event has the run's id
    allow_masked: bool  # let the model read «masked» where the originals are gone


class ReplayOptions(TypedDict, total=False):
    live_tools: Collection[str] | bool  # run today's code of these tools, or of all
    until: int | str | None
    mask: Sequence[Mask]  # beside the agent's; likewise `volatile`
    volatile: Sequence[Mask]
    deps: Any
    on_event: Sink | None


class ResumeOptions(TypedDict, total=False):
    limits: Limits | None
    approve: Approver | Decisions  # True, False or a reason, by each waiting call's address
    who: object  # whose decisions they are, recorded as text
    tags: Mapping[str, object] | None  # the run's own, where a mask hid them from its cassette
    deps: Any
    on_event: Sink | None
    allow_masked: bool


class ForkOptions(TypedDict, total=False):
    model: str | None
    base_url: str | None
    system: Content | None
    results: Mapping[str, Content] | None  # edited tool results, by address such as "2.1"
    recorded_tools: bool
    live_tools: Collection[str] | bool  # run these again on the copied calls, to rebuild the state that they made
    limits: Limits | None
    deps: Any
    tags: Mapping[str, object] | None
    approve: Approver | None
    on_event: Sink | None
    mask: Sequence[Mask]  # for a masked run that is forked without its agent
    allow_masked: bool


_KINDS: dict[str, tuple[Any, str]] = {
    "after": (Run | str | PathLike, "a Run, an id or a path"),
    "approve": (Callable, "a function of a ToolCall"),
    "limits": (Limits, "a harness.Limits"),
    "mask": (list | tuple, "a list"),
    "volatile": (list | tuple, "a list"),
    "on_event": (Callable, "a function of an event"),
    "tags": (Mapping, "a dict"),
}


def caller_of(options: Mapping[str, Any], allowed: type, earlier: RunLike | None = None) -> Caller:
    if unknown := options.keys() - allowed.__annotations__:
        raise TypeError(f"There is no option {min(unknown)!r}. The options are: {', '.join(allowed.__annotations__)}.")
    for name, (kind, described) in _KINDS.items():
        if options.get(name) is not None and not isinstance(options[name], kind):
            raise SetupError(f"{name}= takes {described}, not {options[name]!r:.200}.")
    who = None if options.get("who") is None else well_formed(str(options["who"]))
    return Caller(
        **{name: options[name] for name in ("deps", "approve", "on_event", "tags", "allow_masked") if name in options},
        masks=options.get("mask") or (),
        volatile=options.get("volatile") or (),
        earlier=earlier if isinstance(earlier, Run) else None,
        who=who,
    )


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
        if isinstance(decisions, bool | str) and isinstance(run, Run) and run.pending:
            decisions = {call.at: decisions for call in run.pending}  # those that this object shows, and no later ones
        return await resume_run(run, self, decisions, options)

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


async def resume_run(run: RunLike, agent: Agent, decisions: Decisions, options: ResumeOptions) -> Run:
    """`decisions` are for the calls that wait now, and the approver in `options` is for later ones."""
    caller = caller_of(options, ResumeOptions, run)
    resumed = await runners[-1].resume(await _load(run), agent, caller, options.get("limits"), decisions)
    return _remembering(resumed, _model_of(run))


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
        limits=options.get("limits"),
    )
    return _remembering(made, options.get("model") or _model_of(run))
