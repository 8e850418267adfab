"""A suite of cases with its scorers, and the ways to use it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import Any, Unpack

from harness.agent.spend import SharedBudget
from harness.cassette.locate import by_whole_id
from harness.cassette.mask.masker import Mask
from harness.cassette.recording import Recording
from harness.core.background import wait_for
from harness.core.errors import SetupError
from harness.core.home import Home
from harness.evals.case_files import read_cases
from harness.evals.cases import Case, content_hashes
from harness.evals.conversation import FromCase
from harness.evals.hashing import as_in_9ccd37e, by_file, stable_hash
from harness.evals.manifest import Manifest, Outcome, as_only_writer
from harness.evals.midway import ForkPoint, caveats, require_no_world, whole_conversation
from harness.evals.plan import EvalOptions, Plan, make_plan
from harness.evals.programs import ProgramAgent, loop_of
from harness.evals.recorded import case_of, conversations
from harness.evals.report import ALL_SCORED, Report, build_report
from harness.evals.resume import FromCassette, begun_trials, withdraw_scores
from harness.evals.runner import Start, in_parallel, run_trials
from harness.evals.scoring import Scorers, apply_scorers, as_scorers, fail_unanswered, ran_to_its_end
from harness.evals.trial import GONE, Trial
from harness.runtime.agent import Agent
from harness.runtime.live.approval import Approver
from harness.runtime.protection import masks_for_new_text
from harness.runtime.run import Run, RunLike
from harness.runtime.scope import entering
from harness.runtime.wiring import Caller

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
        self.cases = tuple(read_cases(cases) if isinstance(cases, str | PathLike) else cases)
        if not (isinstance(name, str) and name.strip() and self.scorers):
            raise SetupError("An Eval needs a name and at least one scorer.")
        if unfit := [case for case in self.cases if not isinstance(case, Case)]:
            raise SetupError(f"The cases of {name} must each be a Case, not {unfit[0]!r:.80}.")
        if not (deps is None or callable(deps)):
            raise SetupError("deps= takes a function of the case, so that each trial gets deps of its own.")
        self._hashes = content_hashes(self.cases)

    def run(self, agent: Agent | ProgramAgent, **options: Unpack[EvalOptions]) -> Report:
        """Mistakes in set-up, such as a baseline that does not exist, are raised before anything is spent."""
        return wait_for(self.arun(agent, **options))

    async def arun(self, agent: Agent | ProgramAgent, **options: Unpack[EvalOptions]) -> Report:
        names = [scorer.name for scorer in self.scorers]
        plan = await asyncio.to_thread(make_plan, self.name, self.cases, self._hashes, names, agent, options)
        budget, home = SharedBudget(options.get("budget_usd")), Home.find()
        callers = await self._callers(agent, plan, budget)
        with as_only_writer(plan.execution, home):
            manifest = Manifest.load(plan.execution, home)
            starts = await asyncio.to_thread(self._begin, agent, plan, manifest, callers)
            trials = await run_trials(starts, self.scorers, budget, options.get("concurrency", CONCURRENCY))
            notes = caveats([*plan.fork_points.values()], trials, agent, self.deps is not None)
            report = await asyncio.to_thread(build_report, plan, trials, names, notes)
            for trial in trials:
                key = f"{plan.hashes[trial.case.name]}/{trial.number}"
                manifest.trials[key] = Outcome.UNSCORED if trial.unscored else Outcome.SCORED
            manifest.passed_gate = all(check.passed for check in report.checks if check.name != ALL_SCORED)
            manifest.save(home)
        return report

    async def _callers(self, agent: Agent | ProgramAgent, plan: Plan, budget: SharedBudget) -> dict[str, Caller]:
        """By the name of each case that starts in a recorded run. Refuses those that cannot."""
        points, has_deps = plan.fork_points, self.deps is not None
        callers = {name: each.checked(agent, Caller(approve=self.approve), has_deps) for name, each in points.items()}
        written = (case for case in plan.cases if case.run and points[case.name].copied_writes(agent))
        if not has_deps and (case := next(written, None)):
            with entering(shared=budget):
                await require_no_world(points[case.name].recorded_trial(case, callers[case.name]), self.scorers)
        return callers

    def _begin(
        self, agent: Agent | ProgramAgent, plan: Plan, manifest: Manifest, callers: Mapping[str, Caller]
    ) -> list[Start]:
        """Every case runs once before any runs twice, so that a budget which runs out has covered the most."""
        caller, begun = Caller(approve=self.approve), begun_trials(plan.execution) if plan.is_resumed else {}
        scorers = {scorer.name: stable_hash(scorer.function, by_file) for scorer in self.scorers}
        changed = {name for name in scorers if manifest.scorers.get(name) != scorers[name]}
        # Before the manifest names the new scorers, so that a kill leaves no old score standing.
        withdraw_scores(changed, begun.values(), caller.masks_for(loop_of(agent)))
        manifest.scorers |= scorers
        manifest.held_to, manifest.passed_gate = plan.held_to, False
        manifest.save(caller.home)

        def start(case: Case, number: int) -> Start:
            own = callers.get(case.name, caller)
            if turns := begun.get((plan.hashes[case.name], str(number))):
                return FromCassette(case, agent, own, number, plan, self.deps, turns, self.scorers)
            return FromCase(case, agent, own, number, plan, self.deps)

        return [start(case, number) for number in range(1, plan.repeat + 1) for case in plan.cases]

    def score(
        self,
        runs: Iterable[RunLike],
        *,
        concurrency: int = CONCURRENCY,
        budget_usd: float | None = None,
        mask: Sequence[Mask] = (),
    ) -> list[Trial]:
        """Apply the scorers to runs that exist, each with the turns before it. Their `deps` are no longer there."""
        return wait_for(self.ascore(runs, concurrency=concurrency, budget_usd=budget_usd, mask=mask))

    async def ascore(
        self,
        runs: Iterable[RunLike],
        *,
        concurrency: int = CONCURRENCY,
        budget_usd: float | None = None,
        mask: Sequence[Mask] = (),
    ) -> list[Trial]:
        trials = [self._recorded_trial(turns, mask) for turns in await asyncio.to_thread(conversations, runs)]
        budget = SharedBudget(budget_usd)

        async def work(trial: Trial) -> None:
            if obstacle := "The budget ran out." if budget.is_spent else self._why_not_scorable(trial):
                trial.unscored = {scorer.name: obstacle for scorer in self.scorers}
                return
            if altered := trial.why_altered():
                standing = (scorer.name for scorer in self.scorers if scorer.name in trial.run.scores)
                trial.unscored = dict.fromkeys(standing, f"{altered} Its earlier score stands.")
            await apply_scorers(trial, [scorer for scorer in self.scorers if scorer.name not in trial.unscored])

        with entering(shared=budget):
            await in_parallel(trials, work, concurrency)
        await fail_unanswered(trials)
        return trials

    def _recorded_trial(self, turns: list[Recording], given: Sequence[Mask]) -> Trial:
        case = self._case_tagged(turns[-1].started.tags) or case_of(turns)
        masks = masks_for_new_text(turns[-1], given, Home.find(), "its scorers' comments")
        trial = Trial(case, [Run(turn, turn.output) for turn in turns], GONE, masks=masks)
        if case.run:
            ForkPoint.of(case).add_earlier_turns(trial)
        elif at := turns[0].started.forked_at:
            ForkPoint(whole_conversation(turns[0], Home.find()), at).add_earlier_turns(trial)
        trial.is_rescored = "eval.execution" in turns[-1].started.tags
        return trial

    @cached_property
    def _by_hash(self) -> dict[str, Case]:
        earlier = content_hashes(self.cases, as_in_9ccd37e)
        return {hashes[case.name]: case for hashes in (earlier, self._hashes) for case in self.cases}

    def _case_tagged(self, tags: Mapping[str, str]) -> Case | None:
        return self._by_hash.get(tags.get("eval.hash") or self._hashes.get(tags.get("eval.case", ""), ""))

    def _why_not_scorable(self, trial: Trial) -> str | None:
        tags = trial.turns[-1].started.tags
        if not trial.is_rescored:
            return None
        case = self._case_tagged(tags)
        if case is None and tags.get("eval.suite") == self.name:
            return "Its case has since been edited or removed."
        if case is None and "eval.from" in tags and not by_whole_id(tags["eval.from"], Home.find()):
            return "The conversation that it starts in is not here. Name its suite."
        return None if ran_to_its_end(trial, case) else "It was cut off before its end."
