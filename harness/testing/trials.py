"""Judge a new prompt or model: give it the kept tasks live, with the tool results that were recorded."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from harness.agent.config import AgentConfig
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.core.values import sum_known
from harness.runtime import continuing
from harness.runtime.run import Run, recording_of
from harness.runtime.wiring import Caller
from harness.testing.suite import agent_for, why_skipped


@dataclass(frozen=True)
class Result:
    run_id: str
    status: str
    reason: str
    tools: list[str]
    steps: int
    cost_usd: float | None

    @classmethod
    def of(cls, run: Recording) -> Result:
        cost = sum_known(attempt.cost_usd for attempt in run.model_attempts)  # with what a fork took over
        return cls(run.id, run.status, run.reason, [call.name for call in Run(run).tool_calls], run.steps, cost)


@dataclass(frozen=True)
class Trial:
    cassette: str
    before: Result
    after: list[Result]  # fewer than asked for, if the budget ran out

    @property
    def got_worse(self) -> bool:
        return self.before.status == "completed" and any(each.status != "completed" for each in self.after)


async def try_live(
    paths: Sequence[Path], agents: Sequence[AgentConfig], caller: Caller, repeat: int, budget_usd: float
) -> AsyncIterator[Trial]:
    """One run at a time, so the budget is passed by one model call at most."""
    tasks = [(path, run) for path in paths for run in read(path).runs if not why_skipped(run, agents)]
    for path, recording in tasks:
        agent, after = agent_for(recording, agents), list[Result]()
        while agent and len(after) < repeat and budget_usd > 0:
            own_limit = budget_usd if agent.limits.cost_usd is None else agent.limits.cost_usd
            limited = replace(agent, limits=structs.replace(agent.limits, cost_usd=min(own_limit, budget_usd)))
            run = await continuing.fork(recording, 1, limited, caller, {}, True)
            after.append(Result.of(recording_of(run)))
            # What has no price cannot be kept within a budget.
            has_no_price = any(each.reply and each.cost_usd is None for each in recording_of(run).spent)
            budget_usd = 0 if has_no_price else budget_usd - (run.cost_usd or 0)
        yield Trial(str(path), Result.of(recording), after)
