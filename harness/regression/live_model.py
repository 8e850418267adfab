"""Judge a new prompt or model: give it the kept tasks live, with the tool results that were recorded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Literal

from harness.agent.config import AgentConfig
from harness.agent.schemas import Invalid
from harness.agent.spend import SharedBudget
from harness.cassette.locate import turns_up_to
from harness.cassette.mask.masker import MASKED
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.cassette.scores_file import scores_of
from harness.core.errors import SetupError
from harness.core.jsonio import dumps
from harness.core.values import sum_known
from harness.evals.recorded import case_of, typed_run
from harness.evals.runner import Start, run_trials
from harness.evals.scoring import Scorer
from harness.evals.trial import Trial
from harness.regression.deps import DepsFactory
from harness.regression.suite import agent_for
from harness.runtime.fork import fork
from harness.runtime.run import Run, recording_of
from harness.runtime.wiring import Caller

LiveVerdict = Literal["passed", "regressed", "not_comparable", "unjudged"]
_LiveRuns = dict[tuple[str, int], Run]  # by the kept turn's id and the trial's number


@dataclass(frozen=True)
class LiveTest:
    """The options of `harness test --live-model`, with or without `--each-step`."""

    agents: Sequence[AgentConfig]
    caller: Caller
    deps: DepsFactory
    repeat: int
    budget: SharedBudget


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


@dataclass
class AsKept(Start):
    """A kept turn as it was. Its scores are not stored, and only say what the live runs are held to."""

    turns: list[Run]  # of its conversation, up to it
    deps: DepsFactory
    is_intact: bool  # its answer has no mask in it, and fits today's output type

    async def play(self, trial: Trial, cleanup: AsyncExitStack) -> bool:
        trial.deps, trial.is_stored = await self.deps.make(recording_of(self.turns[-1]).started.tags), False
        for turn in self.turns:
            trial.add_turn(turn)
        return self.is_intact


@dataclass
class FromKeptTurn(Start):
    """A fork at the turn's first step. Scorers see it after the live runs of the earlier turns."""

    turns: list[Run]
    deps: DepsFactory
    completed: _LiveRuns  # shared by all starts

    async def play(self, trial: Trial, cleanup: AsyncExitStack) -> bool:
        kept = recording_of(self.turns[-1])
        trial.deps = await self.deps.make(kept.started.tags)
        run = await fork(kept, 1, self.agent, replace(self.caller, deps=trial.deps), recorded_tools=True)
        for turn in self.turns[:-1]:
            trial.add_turn(self.completed.get((turn.id, self.number), turn))
        trial.add_turn(run)
        if run.status == "completed":
            self.completed[kept.id, self.number] = run
        return run.status == "completed"


async def retry_tasks(test: LiveTest, paths: Sequence[Path], scorers: Sequence[Scorer]) -> list[TaskRetried]:
    """One run at a time, so a turn follows the one before it, and the budget is passed by one model call at most."""
    tasks, starts, completed = list[tuple[Path, Recording]](), list[Start](), _LiveRuns()
    for path in paths:
        for kept in read(path).runs:
            if (agent := agent_for(kept, test.agents)) and not kept.started.foreign:
                tasks.append((path, kept))
                starts += _starts(kept, agent, test, completed)
    if not tasks:
        names = " or ".join(each.name for each in test.agents)
        raise SetupError(f"No cassette was recorded from an agent called {names}.")
    trials = iter(await run_trials(starts, scorers, test.budget))
    continued = {kept.started.after_run_id for _, kept in tasks}
    return [
        _compared(path, kept, next(trials), list(islice(trials, test.repeat)), kept.id not in continued)
        for path, kept in tasks
    ]


def _starts(kept: Recording, agent: AgentConfig, test: LiveTest, completed: _LiveRuns) -> Iterator[Start]:
    """The kept turn itself, and then its live runs. Their case expects the kept answer."""
    turns, is_intact = turns_up_to(kept, test.caller.home), MASKED not in dumps(kept.output)
    try:
        runs = [typed_run(turn, agent) for turn in turns]
    except Invalid:
        runs, is_intact = [Run(turn, turn.output) for turn in turns], False
    case = replace(case_of(turns), expected=runs[-1].output)
    yield AsKept(case, agent, test.caller, 1, runs, test.deps, is_intact)
    for number in range(1, test.repeat + 1):
        yield FromKeptTurn(case, agent, test.caller, number, runs, test.deps, completed)


def _compared(path: Path, kept: Recording, before: Trial, after: list[Trial], is_last_turn: bool) -> TaskRetried:
    task = TaskRetried(str(path), RunSummary.of(kept), [])
    task.before.scores.update({name: score.value for name, score in before.scores.items()})
    for trial in (trial for trial in after if trial.runs):
        verdict, why = _verdict(kept, before, trial, is_last_turn)
        task.after.append(replace(RunSummary.of(recording_of(trial.run)), verdict=verdict, why=trial.hide(why)))
    return task


def _verdict(kept: Recording, before: Trial, after: Trial, is_last_turn: bool) -> tuple[LiveVerdict, str]:
    """A scorer of whole conversations may fail or raise halfway through one, as it then does for the kept turn."""
    run = after.run
    if run.reason == "unrecorded_call":
        return "not_comparable", run.detail
    if after.outages:
        return "unjudged", after.outages[0]
    if run.status != "completed" and kept.status == "completed":
        return "regressed", f"It is {run.status}: {run.detail}"
    if failed := [name for name in after.failed_scores if name not in before.failed_scores]:
        return "regressed", " ".join(f"{name} failed. {after.scores[name].comment or ''}".strip() for name in failed)
    if due := [name for name in after.unscored if is_last_turn or name in before.scores]:
        return "unjudged", " ".join(f"{name} is unscored. {after.unscored[name]}" for name in due)
    return "passed", ""
