"""Would another model have done the same? Ask each recorded step again, with its recorded history. No tool runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Literal, TypeVar, cast

from harness.agent.config import AgentConfig
from harness.agent.context import Context
from harness.agent.dialogue import request_params
from harness.agent.effects import Effects, ModelCall
from harness.agent.set_up import set_up
from harness.agent.tools import Toolset
from harness.analysis.transcript import Step, signature, steps
from harness.cassette.calls import known_cost
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import SetupError
from harness.core.formatting import shorten
from harness.core.history import History, Shared
from harness.core.ids import new_run_id
from harness.core.jsonio import canonical, loads
from harness.core.values import AgentSpec, ToolSpec
from harness.evals.recorded import case_of
from harness.evals.runner import Start, run_trials
from harness.evals.trial import Trial
from harness.events import Event, ModelRequested, RunEnded, RunStarted, ToolsListed
from harness.formats import FORMATS
from harness.formats.base import Turn
from harness.formats.translate import translate
from harness.regression.live_model import LiveTest
from harness.regression.suite import agent_for
from harness.runtime.recorded.checks import Checks
from harness.runtime.recorder import release
from harness.runtime.run import Run
from harness.runtime.wiring import Caller, live_run

E = TypeVar("E", bound=Event)

# "worded_otherwise": both answer in text, and only a scorer or a reader can say whether they mean the same.
StepAgreement = Literal["same", "worded_otherwise", "differs", "failed", "not_asked"]


@dataclass(frozen=True)
class StepSide:
    decision: str  # on one line
    cost_usd: float | None
    unpriced_calls: int


@dataclass(frozen=True)
class StepRetried:
    run_id: str
    step: str
    agreement: StepAgreement
    before: StepSide
    after: StepSide | None = None  # None once the budget is spent
    live_run_id: str | None = None  # the run that holds the new request and reply, at `live_step`
    live_step: str | None = None


@dataclass
class FromEachStep(Start):
    """One live run that holds a new request and reply for each answered step of a kept one."""

    agent: AgentConfig
    kept: Recording
    test: LiveTest
    as_recorded: bool  # with the recorded system prompt, tools and parameters, and only the agent's model

    @property
    def answered(self) -> list[Step]:
        return [step for step in steps(self.kept).values() if step.turn]

    async def play(self, trial: Trial, cleanup: AsyncExitStack) -> bool:
        deps = None if self.as_recorded else await self.test.deps.make(self.kept.started.tags)
        requests, started = _StepRequests(self.kept, self.agent, deps, self.as_recorded), _start(self.kept, self.caller)
        async with live_run(self.agent, replace(self.caller, deps=deps), started, self.agent.limits) as run:
            recorder, ending = run.live.recorder, RunEnded("interrupted", "cancelled", abrupt=True)
            recorder.emit(started)
            try:
                for number, step in enumerate(self.answered, 1):
                    if self.test.budget.is_spent:
                        ending = RunEnded("stopped", "budget", "The budget ran out before every step was asked again.")
                        break
                    await run.live.ask(ModelCall(str(number), 0, *await requests.of(step), None))
                else:
                    ending = RunEnded("completed", "answered")
            finally:
                recorder.emit(ending)
        trial.add_turn(Run(recorder.recording()))
        return False

    def compared(self, trial: Trial) -> list[StepRetried]:
        checks = Checks(self.caller.masker(self.agent), self.kept, self.caller.volatile_for(self.agent))
        asked = (step for turn in trial.turns for step in steps(turn).values())
        return [_compared(before, after, checks) for before, after in zip_longest(self.answered, asked)]


async def retry_steps(
    test: LiveTest, runs: Mapping[str, Recording], bare_model: AgentConfig | None
) -> list[tuple[str, StepRetried]]:
    """Each step with the name of its run. A run that none of the agents made is asked of `bare_model`, as recorded."""
    starts: list[tuple[str, FromEachStep]] = []
    for name, kept in runs.items():
        today = todays_agent(kept, test.agents)
        if (agent := today or bare_model) and any(step.turn for step in steps(kept).values()):
            for number in range(1, test.repeat + 1):
                starts.append((name, FromEachStep(case_of([kept]), agent, test.caller, number, kept, test, not today)))
    if not starts:
        raise SetupError("These cassettes have no answered step that can be asked again.")
    trials = await run_trials([start for _, start in starts], [], test.budget)
    return [(name, step) for (name, start), trial in zip(starts, trials, strict=True) for step in start.compared(trial)]


def todays_agent(kept: Recording, agents: Sequence[AgentConfig]) -> AgentConfig | None:
    """The one that has the run's name. Another program's run goes to the only agent, whatever its name."""
    return agents[0] if kept.started.foreign and len(agents) == 1 else agent_for(kept, agents)


def _start(kept: Recording, caller: Caller) -> RunStarted:
    """The new calls are stored and priced as a fork. No loop made them, so none can replay them."""
    parent = kept.started
    return RunStarted(
        parent.agent, parent.prompt, tags=parent.tags, origin="test", foreign=True, release=release(caller.home),
        parent_run_id=kept.id, forked_at="1", run_id=new_run_id(),
    )  # fmt: skip


def _compared(before: Step, after: Step | None, checks: Checks) -> StepRetried:
    kept_id = before.attempt.request.run_id
    if after is None:
        return StepRetried(kept_id, before.at, "not_asked", _side(before))
    agreement = _agreement(before.turn, after.turn, checks) if before.turn and after.turn else "failed"
    return StepRetried(
        kept_id, before.at, agreement, _side(before), _side(after), after.attempt.request.run_id, after.at
    )


def _side(step: Step) -> StepSide:
    """Its cost has the retries, but not a compaction's summary, which is not asked again."""
    attempts = [attempt for attempt in step.attempts if attempt.request.purpose == "turn"]
    if failed := step.attempt.failed:
        decision = shorten(f"{failed.failure.kind}: {failed.failure.message}", 200)
    else:
        decision = (
            ", ".join(map(signature, step.calls)) or f"says “{shorten(step.turn.text if step.turn else '', 100)}”"
        )
    return StepSide(decision, known_cost(attempts), sum(attempt.is_unpriced for attempt in attempts))


def _agreement(before: Turn, after: Turn, checks: Checks) -> StepAgreement:
    """Calls may come in any order. What is said beside them is no decision, but an answer in JSON is one."""
    if before.calls or after.calls:
        old, new = (sorted(([c.name, c.input] for c in turn.calls), key=canonical) for turn in (before, after))
        return "same" if checks.matches(old, new) else "differs"
    if before.stop != after.stop or bool(before.text.strip()) != bool(after.text.strip()):
        return "differs"
    was, now = _parsed(before.text), _parsed(after.text)
    if checks.matches(was, now):
        return "same"
    return "worded_otherwise" if isinstance(was, str) else "differs"


def _parsed(answer: str) -> Any:
    with suppress(ValueError):
        return loads(answer)
    return answer.strip()


class _StepRequests:
    """Recorded steps' requests, made ready for another model or for today's agent."""

    def __init__(self, kept: Recording, agent: AgentConfig, deps: Any, as_recorded: bool) -> None:
        self._kept, self._agent, self._deps, self._as_recorded = kept, agent, deps, as_recorded
        self._todays_params: dict[str, Shared] = {}  # by the agent's address

    async def of(self, step: Step) -> tuple[AgentConfig, Shared, History]:
        request = step.attempt.request
        named = next((member for member in self._agent.family() if member.name == step.agent), None)
        today = None if self._as_recorded else named if address.agent_of(step.at) else self._agent
        agent = today or self._agent.varied(protocol=request.protocol)
        if agent.protocol != request.protocol:
            raise SetupError(f"Run {self._kept.id} has {request.protocol} tool calls, and {agent.name} no longer does.")
        params = await self._as_today(today, address.agent_of(step.at)) if today else _on_another_model(request, agent)
        source, target, moved = (
            FORMATS[request.api],
            FORMATS[agent.endpoint.api],
            agent.endpoint.provider() != request.provider,
        )
        history = translate(request.history, source, target, moved=moved)
        if request.masked or params != request.params:  # thinking is signed against all that came before it
            history = History.of(filter(None, map(target.without_thinking, history.messages())))
        return agent, params, history

    async def _as_today(self, agent: AgentConfig, at: str) -> Shared:
        if at not in self._todays_params:
            effects = cast(Effects, _RecordedSetUp(self._kept))
            context = Context(self._kept.id, self._kept.started.tags, self._deps, at, effects)
            self._todays_params[at] = request_params(agent, (await set_up(agent, effects, context, at)).spec)
        return self._todays_params[at]


def _on_another_model(request: ModelRequested, agent: AgentConfig) -> Shared:
    """In another format, only the system prompt, the client's tools and the limit on the reply carry over."""
    model = agent.endpoint
    if model.api == request.api:
        kept = {name: value for name, value in request.params.value.items() if name != "extra_headers"}  # masked
        return Shared(kept | {"model": model.name})
    recorded = FORMATS[request.api].settings(request.params.value)
    tools = [ToolSpec(tool.name, tool.description, tool.schema) for tool in recorded.tools if tool.schema is not None]
    limit = {name: value for name, value in recorded.sampling.items() if name == "max_tokens"}
    spec = AgentSpec(model.name, model.api, system=recorded.system_text or None, tools=tools, params=limit)
    return request_params(agent, spec)


class _RecordedSetUp:
    """The few effects that setting an agent up needs, from the recording."""

    def __init__(self, kept: Recording) -> None:
        self._kept = kept

    def emit(self, event: Event) -> None:
        """The set-up is stored with each request."""

    def recall(self, kind: type[E], at: str, name: str = "") -> E | None:
        return self._kept.find(kind, at, name)

    async def list_tools(self, at: str, toolset: Toolset) -> list[ToolSpec]:
        if listed := self._kept.find(ToolsListed, at, toolset.name):
            return listed.tools
        async with toolset.connect() as tools:
            return [tool.spec for tool in tools]
