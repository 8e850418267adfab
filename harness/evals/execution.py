"""One execution of a suite: run each planned trial as an ordinary conversation, tagged, and score it."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any

from harness.agent.tally import SharedBudget
from harness.cassette.recording import Recording
from harness.cassette.scores_file import scores_of
from harness.core.errors import SetupError
from harness.evals.cases import Case
from harness.evals.plan import Plan, masks_of
from harness.evals.recorded import typed_run
from harness.evals.scoring import Scorer, apply_scorers, cut_off, fail_unanswered, ran_to_its_end
from harness.evals.tasks import call, in_parallel
from harness.evals.trial import GONE, Score, Trial, noting_outages
from harness.events import Event, RunStarted, Transient
from harness.runtime.agent import Agent
from harness.runtime.run import Run, recording_of
from harness.runtime.scope import entering
from harness.runtime.task import Prompt


class _SuiteFault(Exception):
    """The suite's own `deps` or `user` function raised."""


@dataclass
class TrialRunner:
    agent: Agent
    plan: Plan
    scorers: Sequence[Scorer]
    deps: Callable[[Case], Any] | None
    approve: Callable[..., Any] | None
    budget: SharedBudget
    cleanup_errors: list[str] = field(default_factory=list)

    async def run(self, concurrency: int) -> list[Trial]:
        """Every case runs once before any runs twice, so that a budget which runs out has covered the most."""
        jobs = [(case, number) for number in range(1, self.plan.repeat + 1) for case in self.plan.cases]
        done: dict[tuple[str, int], Trial] = {}

        async def work(job: tuple[Case, int]) -> None:
            case, number = job
            done[case.name, number] = await self._resumed(case, number) or await self._fresh(case, number)

        with entering(shared=self.budget):
            await in_parallel(jobs, work, concurrency)
        trials = [done[case.name, number] for case, number in jobs]
        await fail_unanswered(trials)
        return trials

    async def _fresh(self, case: Case, number: int) -> Trial:
        trial = Trial(case, number=number)
        if self.budget.is_spent:
            await cut_off(trial, self.scorers, "The budget ran out before it began.")
            return trial
        try:
            with noting_outages() as outages:
                async with self._deps_for(case) as deps:
                    trial = Trial(case, deps=deps, number=number, masks=masks_of(self.agent))
                    trial.outages = outages
                    await self._converse(trial)
                    await apply_scorers(trial, self.scorers)
        except _SuiteFault as fault:
            await cut_off(trial, self.scorers, trial.why_cut_off() or str(fault))
        return trial

    async def _converse(self, trial: Trial) -> None:
        case = trial.case
        own = {"eval.case": case.name, "eval.hash": self.plan.hashes[case.name], "eval.trial": trial.number}
        tags = {**case.tags, **self.plan.tags, **own}
        while (prompt := await self._next_prompt(trial)) is not None:
            events: list[Event] = []
            start: dict[str, Any] = {"after": trial.run} if trial.runs else {"history": case.history}
            run = await self.agent.arun(
                prompt, deps=trial.deps, tags=tags, approve=self.approve, on_event=events.append, **start
            )
            trial.add_turn(run, _unmasked(events) or recording_of(run))
            if run.status != "completed" or trial.why_cut_off():
                return
        if not trial.runs:
            raise _SuiteFault("The case's user= said nothing.")

    async def _next_prompt(self, trial: Trial) -> Prompt | None:
        case, turns = trial.case, len(trial.runs)
        if turns < len(case.prompts):
            return case.prompts[turns]
        if case.user is None or turns >= case.max_turns:
            return None
        try:
            said: Prompt | None = await call(case.user, trial)
        except Exception as error:
            raise _SuiteFault(f"The case's user= raised {type(error).__name__}: {error}") from error
        if trial.outages:  # a model that plays the user was stopped, and did not choose what it said
            return None
        return None if isinstance(said, str) and not said.strip() else said

    @asynccontextmanager
    async def _deps_for(self, case: Case) -> AsyncIterator[Any]:
        """A function that yields its deps gets to clean up after the scorers, like a pytest fixture."""
        async with AsyncExitStack() as stack:
            try:
                if inspect.isasyncgenfunction(self.deps):
                    deps = await stack.enter_async_context(asynccontextmanager(self.deps)(case))
                elif inspect.isgeneratorfunction(self.deps):
                    manager = contextmanager(self.deps)(case)
                    deps = await call(manager.__enter__)
                    stack.push_async_callback(call, manager.__exit__, None, None, None)
                else:
                    deps = self.deps and await call(self.deps, case)
            except Exception as error:
                raise _SuiteFault(f"deps= raised {type(error).__name__}: {error}") from error
            try:
                yield deps
            finally:
                try:
                    await stack.aclose()
                except Exception as error:
                    self.cleanup_errors.append(f"{case.name}: {type(error).__name__}: {error}")

    async def _resumed(self, case: Case, number: int) -> Trial | None:
        """The trial from its cassette, with any scores that it lacked. None if it has to run again."""
        run_ids = self.plan.earlier.get((self.plan.hashes[case.name], str(number)), ())
        turns = [recording_of(run_id) for run_id in run_ids]
        if running := [turn.id for turn in turns if turn.status == "running"]:
            raise SetupError(f"Run {running[0]} of this execution is still running. Resume it once that has ended.")
        if not turns:
            return None
        last = max(range(len(turns)), key=lambda position: (bool(scores_of(turns[position])), position))
        turns, stored = turns[: last + 1], scores_of(turns[last])  # someone may have gone on with the conversation
        runs = [
            Run(turn, turn.output) if turn.ended and turn.ended.masked else typed_run(turn, self.agent)
            for turn in turns
        ]
        trial = Trial(case, runs, GONE if self.deps else None, number, masks_of(self.agent))
        for name, score in stored.items():
            if score.value is not None and any(scorer.name == name for scorer in self.scorers):
                trial.scores[name] = Score(score.value, score.comment, passed=score.passed)
        missing = [scorer for scorer in self.scorers if scorer.name not in trial.scores]
        if not missing:
            return trial
        if trial.is_masked or not ran_to_its_end(trial, case):
            return None
        return None if await apply_scorers(trial, missing) else trial


def _unmasked(events: list[Event]) -> Recording | None:
    """A run's listener sees its events before the masks do."""
    stored = [event for event in events if not isinstance(event, Transient)]
    return Recording(stored[0], stored) if stored and isinstance(stored[0], RunStarted) else None
