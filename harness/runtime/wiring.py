"""The one place where a run is wired together: the loop, a source of effects, and the sinks of its events."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

from harness.agent.config import AgentConfig
from harness.agent.context import Context
from harness.agent.effects import Effects, Halt
from harness.agent.endings import ending_of
from harness.agent.limits import Budget
from harness.agent.loop import Loop
from harness.agent.schemas import Invalid, Typed
from harness.agent.tally import Tally
from harness.cassette.mask.masker import Mask, Masker, is_masked
from harness.cassette.writer import Writer
from harness.core.errors import CassetteError, HarnessError
from harness.core.home import Home
from harness.core.jsonio import well_formed
from harness.core.threads import in_a_thread
from harness.core.values import Limits
from harness.events import Event, RunEnded, RunStarted, Sink, Warned
from harness.providers.models import Model, preload
from harness.providers.prices import Prices
from harness.runtime.listeners import outer_listener
from harness.runtime.live.approval import Approvals, Approver
from harness.runtime.live.effects import Live
from harness.runtime.live.tool_calls import AlreadyRun, ToolCalls
from harness.runtime.recorder import Recorder, new_cassette, refuse_or_carry_on
from harness.runtime.run import Run
from harness.runtime.spending import Spending, on_the_account_of, require_prices, shared_budget
from harness.shipping.shipper import ship

current_run: ContextVar[str | None] = ContextVar("current_run", default=None)
_imported: set[tuple[type, str]] = set()


@dataclass(frozen=True)
class Caller:
    """What the caller brings to a run, besides the agent and the prompt."""

    deps: Any = None
    approve: Approver | None = None
    on_event: Sink | None = None
    tags: Mapping[str, object] | None = None
    masks: Sequence[Mask] = ()
    under_test: bool = False
    who: str | None = None  # whose decisions on approvals these are
    already_run: AlreadyRun | None = None
    home: Home = field(default_factory=Home.find)

    @property
    def text_tags(self) -> dict[str, str]:
        tags: dict[str, str] = well_formed({str(name): str(value) for name, value in (self.tags or {}).items()})
        return tags

    def masker(self, agent: AgentConfig) -> Masker:
        return Masker(self.masks_for(agent), home=self.home)

    def masks_for(self, agent: AgentConfig) -> list[Mask]:
        return [*self.masks, *(mask for member in agent.family() for mask in member.mask)]


@dataclass
class LoopResult:
    ended: RunEnded
    output: Any
    error: BaseException | None = None  # to be raised once the end is on record
    unfit: str | None = None  # why a recorded answer is no value of today's output type, and so stays JSON


async def drive(
    agent: AgentConfig, effects: Effects, started: RunStarted, limits: Limits, tally: Tally, deps: Any
) -> LoopResult:
    """Take the loop from a run's start to its end, whatever ends it."""
    loop = Loop(agent, effects, Context(started.run_id, started.tags, deps), Budget(limits, tally))
    error: BaseException | None = None
    token = current_run.set(started.run_id)
    try:
        end = await loop.run(started.prompt, started.history)
    except BaseException as raised:
        end, error = ending_of(raised, "", loop.output), raised
    finally:
        current_run.reset(token)
    abrupt = error is not None and (not isinstance(error, Halt) or error.abrupt)
    ended = RunEnded(end.status, end.reason, end.detail, end.output, loop.history, abrupt)
    is_the_callers = isinstance(error, HarnessError) or not isinstance(error, Exception | None)
    outcome = LoopResult(ended, end.output if loop.output is None else loop.output, error if is_the_callers else None)
    is_recalled = end.status == "completed" and loop.output is None
    if is_recalled and isinstance(agent.output, Typed):
        try:
            outcome.output = agent.output.validate(end.output)
        except Invalid as invalid:
            outcome.unfit = str(invalid)
    return outcome


@dataclass
class LiveRun:
    agent: AgentConfig
    caller: Caller
    live: Live
    tally: Tally

    async def finish(self, started: RunStarted, limits: Limits, effects: Effects | None = None) -> Run:
        recorder = self.live.recorder
        if hidden := [name for name, value in started.tags.items() if is_masked(value)]:
            told = f"The tag {hidden[0]} is known only in masked form, which tools get in ctx.tags. Pass it in tags=."
            recorder.emit(Warned("masked_tag", told))
        with on_the_account_of(self.tally.accounts):
            outcome = await drive(self.agent, effects or self.live, started, limits, self.tally, self.caller.deps)
        if outcome.error:
            recorder.emit(outcome.ended)
            raise outcome.error
        await recorder.emit_text(outcome.ended)
        return Run(
            recorder.recording(),
            outcome.output,
            outcome.ended.history,
            self.caller.masks_for(self.agent),
            _tags=started.tags,
        )


@asynccontextmanager
async def live_run(
    agent: AgentConfig,
    caller: Caller,
    started: RunStarted,
    limits: Limits,
    open_cassette: Callable[[], Writer] | None = None,
    earlier: Sequence[Event] = (),
    approvals: Approvals | None = None,
) -> AsyncIterator[LiveRun]:
    """Mistakes in set-up are raised before anything is stored. `earlier` is for a run that is being resumed."""
    home, masker, prices = caller.home, caller.masker(agent), Prices.load(caller.home)
    for member in agent.family():
        await _import_once(member.endpoint)
        masker.add_secrets(member.endpoint.credentials())
    require_prices(agent, limits, prices, home)
    spending = await Spending.of_agent(agent, limits, home, prices, started.tags)
    tally = Tally(earlier, spending, shared_budget.get())
    listeners = [tally.add, caller.on_event, outer_listener.get()]
    recorder = Recorder(started.run_id, masker, home=home, listeners=listeners, earlier=earlier, spending=spending)
    tools = ToolCalls(recorder, approvals or Approvals(caller.approve, caller.who), already_run=caller.already_run)
    live = Live(recorder, prices, tools)
    if open_cassette:  # one that exists has to be locked and read, which takes time
        writer = await in_a_thread(partial(_open, open_cassette))
    else:
        writer = _open(partial(new_cassette, home, started.run_id))
    recorder.write_to(writer)
    try:
        yield LiveRun(agent, caller, live, tally)
    finally:
        recorder.close()
        if writer:
            writer.close()
            ship(home, writer.path)
        await live.tools.connections.close()


async def _import_once(model: Model) -> None:
    """An SDK takes seconds to import, and the caller's event loop must stay free meanwhile."""
    if (kind := (type(model), model.api)) not in _imported:
        await in_a_thread(partial(preload, model))
        await in_a_thread(partial(import_module, "harness.telemetry.observer"))
        _imported.add(kind)


def _open(open_cassette: Callable[[], Writer]) -> Writer | None:
    try:
        return open_cassette()
    except CassetteError as error:
        if refusal := refuse_or_carry_on(error):
            raise refusal from None
        return None
