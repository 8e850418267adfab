"""Would another model have done the same? Ask each recorded step again, with its recorded history. No tool runs."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal

from harness.agent.config import AgentConfig
from harness.agent.effects import ModelCall
from harness.agent.spend import SharedBudget
from harness.analysis.transcript import Step, signature, steps
from harness.cassette.calls import known_cost
from harness.cassette.recording import Recording
from harness.core.formatting import shorten
from harness.core.ids import new_run_id
from harness.core.jsonio import canonical, loads
from harness.events import RunEnded, RunStarted
from harness.formats.base import Turn
from harness.regression.step_requests import StepRequests
from harness.runtime.recorded.checks import Checks
from harness.runtime.recorder import release
from harness.runtime.wiring import Caller, live_run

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


async def ask_each_step(
    kept: Recording, agent: AgentConfig, caller: Caller, budget: SharedBudget, *, as_recorded: bool
) -> list[StepRetried]:
    """`as_recorded` keeps the recorded system prompt, tools and parameters, and takes only the model from `agent`."""
    answered = [step for step in steps(kept).values() if step.turn]
    if budget.is_spent or not answered:
        return [StepRetried(kept.id, step.at, "not_asked", _side(step)) for step in answered]
    requests, started = StepRequests(kept, agent, caller.deps, as_recorded), _start(kept, caller)
    async with live_run(agent, caller, started, agent.limits) as run:
        recorder, ending = run.live.recorder, RunEnded("interrupted", "cancelled", abrupt=True)
        recorder.emit(started)
        try:
            for number, step in enumerate(answered, 1):
                if budget.is_spent:
                    ending = RunEnded("stopped", "budget", "The budget ran out before every step was asked again.")
                    break
                await run.live.ask(ModelCall(str(number), 0, *await requests.of(step), None))
            else:
                ending = RunEnded("completed", "answered")
        finally:
            recorder.emit(ending)
    checks, asked = Checks(recorder.masker, kept), steps(recorder.recording()).values()
    return [_compared(before, after, checks) for before, after in zip_longest(answered, asked)]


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
