"""The one place where a run is wired together: the loop, a source of effects, and the sinks of its events."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from typing import Any

from msgspec import structs

from harness.agent.config import AgentConfig
from harness.agent.context import Context
from harness.agent.effects import Effects, Halt
from harness.agent.endings import ending_of
from harness.agent.limits import Budget
from harness.agent.loop import Loop
from harness.agent.schemas import Invalid, Typed
from harness.agent.spend import RunSpend
from harness.cassette.mask.masker import Mask, Masker, is_masked
from harness.cassette.recording import Recording
from harness.cassette.writer import Writer
from harness.core.errors import CassetteError, HarnessError, MaskedText, SetupError
from harness.core.home import Home
from harness.core.jsonio import well_formed
from harness.core.threads import in_a_thread
from harness.core.values import Limits
from harness.events import Event, InnerSpend, RunEnded, RunStarted, Sink
from harness.providers.models import Model, preload
from harness.providers.prices import Prices
from harness.runtime.live.approval import Approvals, Approver, Decision
from harness.runtime.live.effects import Live
from harness.runtime.live.tool_calls import AlreadyRun, ToolCalls
from harness.runtime.protection import ALLOW_MASKED, masks_for_new_text, require_originals, with_originals
from harness.runtime.recorder import Recorder, new_cassette, refuse_or_carry_on
from harness.runtime.run import Run
from harness.runtime.scope import current_scope, entering
from harness.runtime.spending import Spending, require_prices
from harness.shipping.shipper import ship

_imported: set[tuple[type, str]] = set()


@dataclass(frozen=True)
class Caller:
    """What the caller brings to a run, besides the agent and the prompt."""

    deps: Any = None
    approve: Approver | None = None
    on_event: Sink | None = None
    tags: Mapping[str, object] | None = None
    masks: Sequence[Mask] = ()
    volatile: Sequence[Mask] = ()
    under_test: bool = False  # so it settles and supersedes nothing, and takes a masked run as it is stored
    allow_masked: bool = False
    earlier: Run | None = None  # the run to go on from, where the caller has the object, which knows the originals
    who: str | None = None  # whose decisions on approvals these are
    already_run: AlreadyRun | None = None
    home: Home = field(default_factory=Home.find)

    @property
    def text_tags(self) -> dict[str, str]:
        tags: dict[str, str] = well_formed({str(name): str(value) for name, value in (self.tags or {}).items()})
        return {**self.earlier._tags, **tags} if self.earlier else tags

    def masker(self, agent: AgentConfig) -> Masker:
        return Masker(self.masks_for(agent), home=self.home)

    def masks_for(self, agent: AgentConfig | None) -> list[Mask]:
        """They add up: the outer run's, the earlier run's, the caller's and the agents'."""
        own = (mask for member in agent.family() for mask in member.mask) if agent else ()
        all_of_them = (*current_scope().masks, *(self.earlier._masks if self.earlier else ()), *self.masks, *own)
        return list({id(mask): mask for mask in all_of_them}.values())

    def volatile_for(self, agent: AgentConfig) -> list[Mask]:
        return [*self.volatile, *(each for member in agent.family() for each in member.volatile)]

    def going_on_from(self, run: Recording, agent: AgentConfig | None) -> tuple[Caller, Recording]:
        """This caller with the masks that the run's data needs, and the run with the originals that are known."""
        if self.under_test:
            return self, run
        masks = masks_for_new_text(run, self.masks_for(agent), self.home, "what follows it")
        in_memory = self.earlier._originals if self.earlier else ()
        return replace(self, masks=masks), with_originals(run, in_memory, masks, self.home)

    def require_originals(self, run: Recording, read_by_the_model: Any) -> None:
        if not (self.allow_masked or self.under_test):
            require_originals(run, read_by_the_model, self.home)

    def approvals(
        self, given: Mapping[str, Decision] | None = None, obstacles: Mapping[str, str] | None = None
    ) -> Approvals:
        return Approvals(self.approve, self.who, given or {}, obstacles or {}, None if self.under_test else self.home)


@dataclass
class LoopResult:
    ended: RunEnded
    output: Any
    error: BaseException | None = None  # to be raised once the end is on record
    unfit: str | None = None  # why a recorded answer is no value of today's output type, and so stays JSON


async def drive(
    agent: AgentConfig,
    effects: Effects,
    started: RunStarted,
    budget: Budget,
    caller: Caller,
    record: Sink | None = None,
) -> LoopResult:
    """Take the loop from a run's start to its end, whatever ends it. A replay has nothing to `record` to."""
    loop = Loop(agent, effects, Context(started.run_id, started.tags, caller.deps), budget)
    error: BaseException | None = None
    with entering(
        run_id=started.run_id,
        at="",
        masks=caller.masks_for(agent),
        tags={name: value for name, value in started.tags.items() if not name.startswith("eval.")},
        budget=budget if record else None,
        record=record,
        sandbox=started.sandbox if record else started.sandbox or started.run_id,
        outside=current_scope(),
    ) as scope:
        try:
            end = await loop.run(started.prompt, started.history)
        except BaseException as raised:
            end, error = ending_of(raised, "", loop.output), raised
    scope.end()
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
    budget: Budget

    async def finish(self, started: RunStarted, effects: Effects | None = None) -> Run:
        recorder = self.live.recorder
        outcome = await drive(self.agent, effects or self.live, started, self.budget, self.caller, self.live.emit)
        if outcome.error:
            recorder.emit(outcome.ended)
            raise outcome.error
        await recorder.emit_text(outcome.ended)
        is_resumed = self.caller.earlier and self.caller.earlier.id == started.run_id
        return Run(
            recorder.recording(),
            outcome.output,
            outcome.ended.history,
            self.caller.masks_for(self.agent),
            _tags=started.tags,
            _originals=[
                *(self.caller.earlier._originals if is_resumed and self.caller.earlier else ()),
                *recorder.originals,
            ],
        )


@asynccontextmanager
async def live_run(
    agent: AgentConfig,
    caller: Caller,
    started: RunStarted,
    limits: Limits,
    open_cassette: Callable[[Budget], Writer] | None = None,
    earlier: Sequence[Event] = (),
    approvals: Approvals | None = None,
) -> AsyncIterator[LiveRun]:
    """Mistakes in set-up are raised before anything is stored. `earlier` is for a run that is being resumed."""
    home, masker, prices = caller.home, caller.masker(agent), Prices.load(caller.home)
    for member in agent.family():
        await _import_once(member.endpoint)
        masker.add_secrets(member.endpoint.credentials())
    _require_outside_replay(agent, caller)
    require_prices(agent, limits, prices, home)
    _require_unmasked_tags(agent, started, caller)
    spending, scope = await Spending.of_agent(agent, limits, home, prices, started.tags), current_scope()
    charge_outer_run = partial(_charge, scope.record, scope.at) if scope.record else None
    spend = RunSpend(earlier, spending, scope.shared, charge_outer_run)
    budget, listeners = Budget(limits, spend, outer=scope.budget), [spend.add, caller.on_event, scope.listener]
    recorder = Recorder(started.run_id, masker, home=home, listeners=listeners, earlier=earlier, spending=spending)
    tools = ToolCalls(recorder, approvals or caller.approvals(), already_run=caller.already_run)
    live = Live(recorder, prices, tools)
    if open_cassette:  # one that exists has to be locked and read, which takes time
        writer = await in_a_thread(partial(_open, partial(open_cassette, budget)))
    else:
        writer = _open(partial(new_cassette, home, started.run_id))
    recorder.write_to(writer)
    if writer:
        ship(home, writer.path, is_open=True)
    try:
        yield LiveRun(agent, caller, live, budget)
    finally:
        recorder.close()
        if writer:
            writer.close()
            ship(home, writer.path)
        await live.tools.connections.close()


def _charge(record: Sink, at: str, call: InnerSpend) -> None:
    record(structs.replace(call, at=at, time=0.0))


def _require_outside_replay(agent: AgentConfig, caller: Caller) -> None:
    scope = current_scope()
    if scope.run_id and not (scope.record or caller.under_test):
        raise SetupError(
            f"The tool at {scope.at} starts a run of {agent.name}, and a replay never goes live. "
            "Leave that tool out of the live tools, or fork the run."
        )


def _require_unmasked_tags(agent: AgentConfig, started: RunStarted, caller: Caller) -> None:
    """A tool that looks a customer up by `ctx.tags` would find nobody."""
    names = [name for name in started.tags if not (is_masked(name) or name.startswith("eval."))]
    hidden = [name for name in names if is_masked(started.tags[name])]
    if hidden and not (caller.allow_masked or caller.under_test):
        members = agent.family()
        if any(
            callable(each.system) or any(tool.signature.takes_context for tool in each.own_tools) for each in members
        ):
            raise MaskedText(
                f"A mask hid the tag {hidden[0]}, which this agent can read in ctx.tags. "
                f"Give it again, with tags= or --tag {hidden[0]}=VALUE. {ALLOW_MASKED}"
            )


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
