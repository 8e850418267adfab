"""One execution of a suite: run each planned trial as an ordinary conversation, tagged, and score it."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any

from harness.agent.spend import SharedBudget
from harness.cassette.mask.masker import Masker
from harness.cassette.recording import Recording
from harness.cassette.scores_file import scores_of
from harness.core.errors import SetupError
from harness.core.home import Home
from harness.core.ids import new_run_id
from harness.evals.cases import Case
from harness.evals.hashing import hash_with_helpers
from harness.evals.manifest import Manifest, Outcome
from harness.evals.plan import Plan, masks_of
from harness.evals.recorded import typed_run
from harness.evals.scoring import Scorer, apply_scorers, cut_off, fail_unanswered, ran_to_its_end, withdraw
from harness.evals.tasks import call, in_parallel
from harness.evals.trial import GONE, Score, Trial, noting_outages
from harness.events import Event, RunStarted, ToolStarted, Transient
from harness.reports.quality.queries import trial_runs
from harness.runtime.agent import Agent
from harness.runtime.run import Run, recording_of
from harness.runtime.scope import current_scope, entering
from harness.runtime.task import Prompt
from harness.store.database import connect


class _SuiteFault(Exception):
    """The suite's own `deps` or `user` function raised."""


@dataclass
class TrialRunner:
    agent: Agent
    plan: Plan
    manifest: Manifest
    scorers: Sequence[Scorer]
    deps: Callable[[Case], Any] | None
    approve: Callable[..., Any] | None
    budget: SharedBudget
    cleanup_errors: list[str] = field(default_factory=list)

    async def run(self, concurrency: int) -> list[Trial]:
        """Every case runs once before any runs twice, so that a budget which runs out has covered the most."""
        jobs = [(case, number) for number in range(1, self.plan.repeat + 1) for case in self.plan.cases]
        done: dict[tuple[str, int], Trial] = {}
        earlier = await asyncio.to_thread(self._earlier_turns)
        await self._note_scorers(earlier.values())

        async def work(job: tuple[Case, int]) -> None:
            case, number = job
            turns = earlier.get((self.plan.hashes[case.name], str(number)))
            with entering(sandbox=turns[0].started.sandbox if turns else new_run_id()):
                trial = await self._resumed(case, number, turns) if turns else None
            with entering(sandbox=new_run_id()):
                done[case.name, number] = trial or await self._fresh(case, number)

        with entering(shared=self.budget, masks=[*current_scope().masks, *masks_of(self.agent)]):
            await in_parallel(jobs, work, concurrency)
        trials = [done[case.name, number] for case, number in jobs]
        await fail_unanswered(trials)
        for trial in trials:
            key = f"{self.plan.hashes[trial.case.name]}/{trial.number}"
            self.manifest.trials[key] = Outcome.UNSCORED if trial.unscored else Outcome.SCORED
        return trials

    def _earlier_turns(self) -> dict[tuple[str, str], list[Recording]]:
        """Of each trial that has begun, by its case's hash and its number."""
        if not self.plan.is_resumed:
            return {}
        with connect() as db:
            run_ids = trial_runs(db, self.plan.execution)
        found = {}
        for key, ids in run_ids.items():
            turns = [recording_of(run_id) for run_id in ids]
            if running := [turn.id for turn in turns if turn.status == "running"]:
                raise SetupError(f"Run {running[0]} of this execution is still running. Resume it once that has ended.")
            last = max(range(len(turns)), key=lambda position: (bool(scores_of(turns[position])), position))
            found[key] = turns[: last + 1]  # someone may have gone on with the conversation
        return found

    async def _note_scorers(self, begun: Iterable[list[Recording]]) -> None:
        """Scores are withdrawn before the manifest names the new scorer, so that a kill leaves no old one standing."""
        hashes = {scorer.name: hash_with_helpers(scorer.function) for scorer in self.scorers}
        changed = {name for name, now in hashes.items() if self.manifest.scorers.get(name) != now}
        for turns in begun:
            trial = Trial(self.plan.cases[0], [Run(turns[-1], None)], masks=masks_of(self.agent))
            for name, score in scores_of(turns[-1]).items():
                if name in changed and score.value is not None:
                    await withdraw(trial, name)
        self.manifest.scorers |= hashes
        self.manifest.passed_gate = False
        self.manifest.save(Home.find())

    async def _fresh(self, case: Case, number: int) -> Trial:
        trial = Trial(case, number=number, masks=masks_of(self.agent))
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
        name = trial.name if case.is_named_by_prompt else case.name
        own = {"eval.case": name, "eval.hash": self.plan.hashes[case.name], "eval.trial": trial.number}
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
                    hide = Masker(masks_of(self.agent)).text
                    self.cleanup_errors.append(hide(f"{case.name_behind(hide)}: {type(error).__name__}: {error}"))

    async def _resumed(self, case: Case, number: int, turns: list[Recording]) -> Trial | None:
        """The trial from its cassette, with any scores that it lacked. None if it may and must run again."""
        stored = scores_of(turns[-1])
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
        is_whole = ran_to_its_end(trial, case)
        if is_whole and not trial.is_masked and not await apply_scorers(trial, missing):
            return trial
        if self.plan.rerun or not (self._has_acted(turns) or (is_whole and self.deps)):
            return None
        can_go_on = trial.run.status != "completed" or not stored  # else it was told of an outage, and answered
        if can_go_on and not (self.deps or is_whole or trial.is_masked) and await self._finished(trial):
            return trial
        why = "Its tools have run, and what it needs of them was not stored. --rerun starts it anew."
        trial.unscored |= {scorer.name: why for scorer in missing if scorer.name not in trial.scores}
        return trial

    def _has_acted(self, turns: list[Recording]) -> bool:
        tools = [tool for member in self.agent.family() for tool in member.own_tools]
        harmless = {tool.name for tool in tools if tool.idempotent} | {member.name for member in self.agent.family()}
        return any(
            turn.calls[started.at].call.name not in harmless for turn in turns for started in turn.all(ToolStarted)
        )

    async def _finished(self, trial: Trial) -> bool:
        """Resumes its last run, which repeats no tool call, and goes on with its turns. False if it cannot."""
        with noting_outages() as trial.outages:
            try:
                if trial.run.status != "completed":
                    run = await self.agent.aresume(trial.run.id, approve=self.approve)
                    trial.runs[-1], trial.turns[-1] = run, recording_of(run)
                if trial.run.status == "completed":
                    await self._converse(trial)
            except (SetupError, _SuiteFault):
                return False
            await apply_scorers(trial, self.scorers)
        return True


def _unmasked(events: list[Event]) -> Recording | None:
    """A run's listener sees its events before the masks do."""
    stored = [event for event in events if not isinstance(event, Transient)]
    return Recording(stored[0], stored) if stored and isinstance(stored[0], RunStarted) else None
