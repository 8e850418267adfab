"""Would another model have done the same? Ask each recorded step again, with its recorded history. No tool runs."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from harness.agent.config import AgentConfig
from harness.agent.dialects import dialect_of
from harness.agent.effects import ModelCall
from harness.agent.tally import SharedBudget
from harness.analysis.transcript import Step, signature, steps
from harness.cassette.recording import Recording
from harness.core.formatting import shorten
from harness.core.ids import new_run_id
from harness.core.jsonio import canonical, loads
from harness.events import ModelFailed, RunEnded, RunStarted
from harness.formats.base import Turn
from harness.runtime.recorded.checks import Checks
from harness.runtime.recorder import release
from harness.runtime.wiring import Caller, live_run
from harness.testing.step_requests import StepRequests

# "worded_otherwise": both answer in text, and only a scorer or a reader can say whether they mean the same.
Agreement = Literal["same", "worded_otherwise", "differs", "failed", "not_asked"]


@dataclass(frozen=True)
class StepSide:
    decision: str  # on one line
    cost_usd: float | None


@dataclass(frozen=True)
class StepRetried:
    run_id: str
    step: str
    agreement: Agreement
    before: StepSide
    after: StepSide | None = None  # None once the budget is spent
    live_run_id: str | None = None  # the run that holds the new request and reply, at `live_step`
    live_step: str | None = None


async def ask_each_step(
    kept: Recording, agent: AgentConfig, caller: Caller, budget: SharedBudget, *, as_recorded: bool
) -> AsyncIterator[StepRetried]:
    """`as_recorded` keeps the recorded system prompt, tools and parameters, and takes only the model from `agent`."""
    answered = [(step, step.turn) for step in steps(kept).values() if step.turn]
    if answered and not budget.is_spent:
        requests, started = StepRequests(kept, agent, caller.deps, as_recorded), _start(kept, caller)
        async with live_run(agent, caller, started, agent.limits) as run:
            recorder, ending = run.live.recorder, RunEnded("interrupted", "cancelled", abrupt=True)
            recorder.emit(started)
            checks, asked = Checks(recorder.masker, kept), 0
            try:
                while answered and not budget.is_spent:
                    (step, turn), asked = answered.pop(0), asked + 1
                    outcome = await run.live.ask(ModelCall(str(asked), 0, *await requests.of(step), None))
                    request, result = outcome.request, outcome.result
                    if isinstance(result, ModelFailed):
                        agreement: Agreement = "failed"
                        decision = shorten(
                            recorder.masker.text(f"{result.failure.kind}: {result.failure.message}"), 200
                        )
                    else:
                        dialect = dialect_of(request.api, request.protocol)
                        agreement = _agreement(turn, dialect.turn(request, result), checks)
                        decision = _decision(dialect.turn(request, recorder.masker.value(result)))
                    after = StepSide(decision, result.cost_usd)
                    yield StepRetried(
                        kept.id, step.at, agreement, _before(step, turn), after, started.run_id, request.at
                    )
                ending = RunEnded("stopped", "budget") if answered else RunEnded("completed", "answered")
            finally:
                recorder.emit(ending)
    for step, turn in answered:
        yield StepRetried(kept.id, step.at, "not_asked", _before(step, turn))


def _start(kept: Recording, caller: Caller) -> RunStarted:
    """The new calls are stored and priced as a fork. No loop made them, so none can replay them."""
    parent = kept.started
    return RunStarted(
        parent.agent, parent.prompt, tags=parent.tags, origin="test", foreign=True, release=release(caller.home),
        parent_run_id=kept.id, forked_at="1", run_id=new_run_id(),
    )  # fmt: skip


def _before(step: Step, turn: Turn) -> StepSide:
    return StepSide(_decision(turn), step.attempt.cost_usd)


def _decision(turn: Turn) -> str:
    return ", ".join(map(signature, turn.calls)) or f"says “{shorten(turn.text, 100)}”"


def _agreement(before: Turn, after: Turn, checks: Checks) -> Agreement:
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
