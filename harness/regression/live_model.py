"""Judge a new prompt or model: give it the kept tasks live, with the tool results that were recorded."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from harness.agent.config import AgentConfig
from harness.agent.spend import SharedBudget
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.cassette.scores import RunScore
from harness.cassette.scores_file import scores_of
from harness.core.values import sum_known
from harness.regression.deps import DepsFactory
from harness.regression.suite import agent_for, why_skipped
from harness.runtime.fork import fork
from harness.runtime.run import Run, recording_of
from harness.runtime.wiring import Caller

LiveVerdict = Literal["passed", "regressed", "not_comparable", "unjudged"]
# Scores a kept turn's conversation, given the agent, its deps, and live runs by the id of their kept turn.
Scoring = Callable[[Recording, AgentConfig, Any, Mapping[str, Run]], Awaitable[Mapping[str, RunScore]]]

_NOT_THE_AGENTS_FAULT = ("budget", "daily_usd", "unpriced", "provider_error")


@dataclass(frozen=True)
class RunSummary:
    run_id: str
    status: str
    reason: str
    tools: list[str]
    steps: int
    cost_usd: float | None
    unpriced_calls: int
    scores: dict[str, float | None] = field(default_factory=dict)  # None where a scorer gave none
    verdict: LiveVerdict | None = None  # of a live run, against the kept one
    why: str = ""

    @classmethod
    def of(cls, run: Recording) -> RunSummary:
        cost = sum_known(attempt.cost_usd for attempt in run.model_attempts)  # with what a fork took over
        tools = [call.name for call in Run(run).tool_calls]
        scores = {each.name: each.value for each in scores_of(run).values()}
        return cls(run.id, run.status, run.reason, tools, run.steps, cost, run.unpriced_calls, scores)


@dataclass(frozen=True)
class TaskRetried:
    cassette: str
    before: RunSummary
    after: list[RunSummary]  # fewer than asked for, if the budget ran out


async def try_live(
    paths: Sequence[Path],
    agents: Sequence[AgentConfig],
    deps: DepsFactory,
    repeat: int,
    budget: SharedBudget,
    score: Scoring,
) -> AsyncIterator[TaskRetried]:
    """One run at a time, so the budget is passed by one model call at most."""
    tasks = [(path, run) for path in paths for run in read(path).runs if not why_skipped(run, agents)]
    continued = {kept.started.after_run_id for _, kept in tasks}
    completed: list[dict[str, Run]] = [{} for _ in range(repeat)]
    for path, kept in tasks:
        agent, before, after = agent_for(kept, agents), RunSummary.of(kept), list[RunSummary]()
        if agent and not budget.is_spent:
            kept_scores = await score(kept, agent, await deps.make(kept.started.tags), {})
            before.scores.update({name: each.value for name, each in kept_scores.items()})
        while agent and len(after) < repeat and not budget.is_spent:
            caller, live = Caller(await deps.make(kept.started.tags), under_test=True), completed[len(after)]
            run = await fork(kept, 1, agent, caller, recorded_tools=True)
            if run.status == "completed":
                live[kept.id] = run
                await score(kept, agent, caller.deps, live)
            verdict, why = _judge(recording_of(run), kept, kept_scores, is_last_turn=kept.id not in continued)
            after.append(replace(RunSummary.of(recording_of(run)), verdict=verdict, why=why))
        yield TaskRetried(str(path), before, after)


def _judge(
    run: Recording, kept: Recording, before: Mapping[str, RunScore], is_last_turn: bool
) -> tuple[LiveVerdict, str]:
    """A scorer of whole conversations may fail or raise halfway through one, as it then does for the kept turn."""
    if run.reason == "unrecorded_call":
        return "not_comparable", run.detail
    if run.status != "completed" and run.reason != kept.reason:
        if run.reason in _NOT_THE_AGENTS_FAULT:
            return "unjudged", run.detail
        if kept.status == "completed":
            return "regressed", f"It is {run.status}: {run.detail}"
    scores = [
        each for each in scores_of(run).values() if not (each.name in before and before[each.name].passed is False)
    ]
    if failed := [f"{each.name} failed. {each.comment}".strip() for each in scores if each.passed is False]:
        return "regressed", " ".join(failed)
    due = (each for each in scores if is_last_turn or each.name in before)
    if unscored := [f"{each.name} is unscored. {each.unscored}" for each in due if each.value is None]:
        return "unjudged", " ".join(unscored)
    return "passed", ""
