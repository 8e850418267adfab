"""Judge a new prompt or model: give it the kept tasks live, with recorded tool results or real ones."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from harness.agent.config import AgentConfig
from harness.agent.schemas import Invalid
from harness.agent.spend import SharedBudget
from harness.cassette.locate import captured_with, turns_up_to
from harness.cassette.mask.masker import MASKED
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.cassette.scores_file import scores_of
from harness.core.errors import SetupError
from harness.core.jsonio import dumps
from harness.core.values import sum_known
from harness.evals.programs import ProgramAgent, answering_run
from harness.evals.recorded import case_of, typed_run
from harness.evals.runner import Start, run_trials
from harness.evals.scoring import Scorer
from harness.evals.trial import GONE, Trial
from harness.regression.deps import DepsFactory
from harness.regression.programs import why_not_of
from harness.regression.suite import agent_for
from harness.runtime.fork import fork
from harness.runtime.run import Run, recording_of
from harness.runtime.wiring import Caller
from harness.traffic.proxy.launch import shared_tags

LiveVerdict = Literal["passed", "regressed", "not_comparable", "unjudged"]


@dataclass(frozen=True)
class LiveTest:
    """The options of `harness test --live-model`, with or without `--each-step`."""

    agents: Sequence[AgentConfig]
    caller: Caller
    deps: DepsFactory
    repeat: int
    budget: SharedBudget
    live_tools: Collection[str] | bool = ()  # True for all of them
    update: bool = False
    program: ProgramAgent | None = None  # in place of the agents

    @property
    def plays_through(self) -> bool:
        """Whether each turn follows the live one before it, and not the kept one."""
        return bool(self.live_tools or self.update)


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
    test: LiveTest
    is_intact: bool  # its answer has no mask in it, and fits today's output type

    async def play(self, trial: Trial, cleanup: AsyncExitStack) -> bool:
        deps = await self.test.deps.make(recording_of(self.turns[-1]).started.tags)
        # Live tools change their deps, and fresh ones do not show what the kept run did.
        trial.deps, trial.is_stored = GONE if self.test.live_tools and deps is not None else deps, False
        for turn in self.turns:
            trial.add_turn(turn)
        return self.is_intact


@dataclass
class Retry:
    """One live try at a cassette, which all its turns share."""

    runs: dict[str, Run] = field(default_factory=dict)  # by the kept turn's id
    deps: dict[frozenset[tuple[str, str]], Any] = field(default_factory=dict)  # by the tags that they were made for


@dataclass
class FromKeptTurn(Start):
    """A fork at the turn's first step. Scorers see it after the live runs of the earlier turns."""

    agent: AgentConfig
    turns: list[Run]
    test: LiveTest
    retry: Retry

    async def play(self, trial: Trial, cleanup: AsyncExitStack) -> bool:
        *earlier, kept = self.turns
        test, live = self.test, self.retry.runs
        after = live.get(earlier[-1].id) if earlier and test.plays_through else None
        if after and after.status not in ("completed", earlier[-1].status):
            live[kept.id] = after  # the conversation ended there
            return False
        trial.deps = await self._deps(recording_of(kept).started.tags)
        named = () if isinstance(test.live_tools, bool) else test.live_tools
        live[kept.id] = run = await fork(
            recording_of(kept), 1, self.agent, replace(self.caller, deps=trial.deps),
            recorded_tools=test.live_tools is not True, real_tools=named, after=after,
        )  # fmt: skip
        for turn in earlier:
            trial.add_turn(live[turn.id] if turn.id in live and live[turn.id].status == "completed" else turn)
        trial.add_turn(run)
        return run.status == "completed"

    async def _deps(self, tags: dict[str, str]) -> Any:
        key = frozenset(tags.items() if self.test.deps.takes_tags else ())
        if key not in self.retry.deps or not self.test.plays_through:
            self.retry.deps[key] = await self.test.deps.make(tags)
        return self.retry.deps[key]


@dataclass
class FromKeptProgram(Start):
    """The whole program again, with its real tools."""

    agent: ProgramAgent
    turns: list[Recording]
    deps: DepsFactory

    async def play(self, trial: Trial, cleanup: AsyncExitStack) -> bool:
        tags = shared_tags(captured_with(self.turns[-1]))
        trial.deps = await self.deps.make(tags)
        await self.agent.play(trial, replace(self.caller, tags=tags), self.turns)
        if not trial.runs:
            raise SetupError(trial.hide(trial.outages[-1]))
        return trial.run.status == "completed"


async def retry_tasks(test: LiveTest, paths: Sequence[Path], scorers: Sequence[Scorer]) -> list[TaskRetried]:
    """One run at a time, so a turn follows the one before it, and the budget is passed by one model call at most."""
    tasks, starts = list[tuple[Path, Recording]](), list[Start]()
    for path in paths:
        runs, retries = read(path).runs, [Retry() for _ in range(test.repeat)]
        if test.program and runs and not why_not_of(test.program, runs, is_named_alone=len(paths) == 1):
            tasks.append((path, kept := answering_run(runs)))
            starts += _program_starts(kept, test.program, test)
        for kept in runs:
            if (agent := agent_for(kept, test.agents)) and not kept.started.foreign:
                tasks.append((path, kept))
                starts += _starts(kept, agent, test, retries)
    if not tasks:
        names = " or ".join(each.name for each in test.agents)
        raise SetupError(f"No cassette was recorded from {f'an agent called {names}' if names else 'that command'}.")
    trials = iter(await run_trials(starts, scorers, test.budget))
    continued = {kept.started.after_run_id for _, kept in tasks}
    return [
        _compared(path, kept, next(trials), list(islice(trials, test.repeat)), kept.id not in continued)
        for path, kept in tasks
    ]


def _starts(kept: Recording, agent: AgentConfig, test: LiveTest, retries: list[Retry]) -> Iterator[Start]:
    """The kept turn itself, and then its live runs. Their case expects the kept answer."""
    turns, is_intact = turns_up_to(kept, test.caller.home), MASKED not in dumps(kept.output)
    try:
        runs = [typed_run(turn, agent) for turn in turns]
    except Invalid:
        runs, is_intact = [Run(turn, turn.output) for turn in turns], False
    case = replace(case_of(turns), expected=runs[-1].output)
    yield AsKept(case, agent, test.caller, 1, runs, test, is_intact)
    for number, retry in enumerate(retries, 1):
        yield FromKeptTurn(case, agent, test.caller, number, runs, test, retry)


def _program_starts(kept: Recording, program: ProgramAgent, test: LiveTest) -> Iterator[Start]:
    turns = turns_up_to(kept, test.caller.home)
    case, runs = replace(case_of(turns), expected=kept.output), [Run(turn, turn.output) for turn in turns]
    program.asked_again(turns)
    yield AsKept(case, program, test.caller, 1, runs, test, MASKED not in dumps(kept.output))
    for number in range(1, test.repeat + 1):
        yield FromKeptProgram(case, program, test.caller, number, turns, test.deps)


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
    if run.status == "waiting":
        return "unjudged", f"{run.detail} Leave that tool out of --live-tools, and it gets its recorded result."
    if after.outages:
        return "unjudged", after.outages[0]
    if run.status != "completed" and kept.status == "completed":
        return "regressed", f"It is {run.status}: {run.detail}"
    needs_deps = before.unscored.keys() - before.broken_scorers
    excused = {*before.failed_scores, *(() if is_last_turn else needs_deps)}
    if failed := [name for name in after.failed_scores if name not in excused]:
        return "regressed", " ".join(f"{name} failed. {after.scores[name].comment or ''}".strip() for name in failed)
    if due := [name for name in after.unscored if is_last_turn or name in before.scores]:
        return "unjudged", " ".join(f"{name} is unscored. {after.unscored[name]}" for name in due)
    return "passed", ""
