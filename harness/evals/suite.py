"""A suite of cases with its scorers, and the ways to use it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from os import PathLike
from typing import Any, Unpack

from harness.agent.tally import SharedBudget
from harness.core.background import wait_for
from harness.core.errors import SetupError
from harness.evals.case_files import read_cases
from harness.evals.cases import Case, content_hashes
from harness.evals.execution import TrialRunner
from harness.evals.plan import EvalOptions, make_plan
from harness.evals.recorded import case_of, conversations
from harness.evals.report import Report, build_report
from harness.evals.scoring import Scorers, apply_scorers, as_scorers, fail_unanswered
from harness.evals.tasks import in_parallel
from harness.evals.trial import GONE, Trial
from harness.runtime.agent import Agent
from harness.runtime.live.approval import Approver
from harness.runtime.run import Run, RunLike
from harness.runtime.spending import sharing

CONCURRENCY = 4


class Eval:
    """`cases` may be the path of a file of them. `deps` makes each trial's own from its case."""

    def __init__(
        self,
        name: str,
        cases: Iterable[Case] | str | PathLike[str],
        scorers: Scorers,
        *,
        deps: Callable[[Case], Any] | None = None,
        approve: Approver | None = None,
    ) -> None:
        self.name, self.scorers, self.deps, self.approve = name, as_scorers(scorers), deps, approve
        self.cases = read_cases(cases) if isinstance(cases, str | PathLike) else list(cases)
        if not (isinstance(name, str) and name.strip() and self.scorers):
            raise SetupError("An Eval needs a name and at least one scorer.")
        if unfit := [case for case in self.cases if not isinstance(case, Case)]:
            raise SetupError(f"The cases of {name} must each be a Case, not {unfit[0]!r:.80}.")
        if not (deps is None or callable(deps)):
            raise SetupError("deps= takes a function of the case, so that each trial gets deps of its own.")
        self._hashes = content_hashes(self.cases)

    def run(self, agent: Agent, **options: Unpack[EvalOptions]) -> Report:
        """Mistakes in set-up, such as a baseline that does not exist, are raised before anything is spent."""
        return wait_for(self.arun(agent, **options))

    async def arun(self, agent: Agent, **options: Unpack[EvalOptions]) -> Report:
        names = [scorer.name for scorer in self.scorers]
        plan = await asyncio.to_thread(make_plan, self.name, self.cases, self._hashes, names, agent, options)
        runner = TrialRunner(
            agent, plan, self.scorers, self.deps, self.approve, SharedBudget(options.get("budget_usd"))
        )
        trials = await runner.run(options.get("concurrency", CONCURRENCY))
        return await asyncio.to_thread(build_report, plan, trials, names)

    def score(
        self, runs: Iterable[RunLike], *, concurrency: int = CONCURRENCY, budget_usd: float | None = None
    ) -> list[Trial]:
        """Apply the scorers to runs that exist, each with the turns before it. Their `deps` are no longer there."""
        return wait_for(self.ascore(runs, concurrency=concurrency, budget_usd=budget_usd))

    async def ascore(
        self, runs: Iterable[RunLike], *, concurrency: int = CONCURRENCY, budget_usd: float | None = None
    ) -> list[Trial]:
        by_hash = {self._hashes[case.name]: case for case in self.cases}
        by_name = {case.name: case for case in self.cases}
        trials, budget = [], SharedBudget(budget_usd)
        for turns in await asyncio.to_thread(conversations, runs):
            tags = turns[-1].started.tags
            case = by_hash.get(tags["eval.hash"]) if "eval.hash" in tags else by_name.get(tags.get("eval.case", ""))
            trials.append(Trial(case or case_of(turns), [Run(turn, turn.output) for turn in turns], GONE))

        async def work(trial: Trial) -> None:
            if budget.is_spent:
                trial.unscored = {scorer.name: "The budget ran out." for scorer in self.scorers}
            else:
                await apply_scorers(trial, self.scorers)

        with sharing(budget):
            await in_parallel(trials, work, concurrency)
        await fail_unanswered(trials)
        return trials
