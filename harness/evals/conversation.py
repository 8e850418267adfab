"""An eval's trial: an ordinary, tagged conversation from a case's start, with real tools and deps of its own."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from harness.evals.cases import Case
from harness.evals.plan import Plan
from harness.evals.programs import ProgramAgent
from harness.evals.runner import Start, SuiteFault
from harness.evals.trial import Trial, as_it_happened
from harness.events import Event
from harness.runtime.agent import Agent
from harness.runtime.live.execution import call
from harness.runtime.task import Prompt


@dataclass
class FromCase(Start):
    agent: Agent | ProgramAgent
    plan: Plan
    deps: Callable[[Case], Any] | None

    async def play(self, trial: Trial, cleanup: AsyncExitStack) -> bool:
        try:
            trial.deps = await self._make_deps(cleanup)
        except Exception as error:
            raise SuiteFault(f"deps= raised {type(error).__name__}: {error}") from error
        await self.converse(trial)
        return True

    async def converse(self, trial: Trial) -> None:
        """Plays the turns that the trial does not have yet."""
        case = self.case
        name = trial.name if case.is_named_by_prompt else case.name
        own = {"eval.case": name, "eval.hash": self.plan.hashes[case.name], "eval.trial": self.number}
        point = self.plan.fork_points.get(case.name)
        if recording := point.run.id if point else case.metadata.get("run_id"):
            own["eval.recording"] = str(recording)  # so that erasing a customer's runs erases this copy of their words
        tags = {**case.tags, **self.plan.tags, **own}
        if point and not trial.runs:
            # Without the run's own tags, which would put the trial on a real customer's bill.
            caller = replace(self.caller, tags=tags | {"eval.from": point.run.id})
            await point.without_tags().play(trial, self.agent, caller, self.deps is not None)
        if isinstance(self.agent, ProgramAgent):
            if not point:
                await self.agent.play(trial, replace(self.caller, tags=tags))
            return
        while (prompt := await self._next_prompt(trial)) is not None:
            events: list[Event] = []
            start: dict[str, Any] = {"after": trial.run} if trial.runs else {"history": case.history}
            start["allow_masked"] = point is not None
            run = await self.agent.arun(
                prompt, deps=trial.deps, tags=tags, approve=self.caller.approve, on_event=events.append, **start
            )
            trial.add_turn(run, as_it_happened(events))
        if not trial.runs:
            raise SuiteFault("The case's user= said nothing.")

    async def _next_prompt(self, trial: Trial) -> Prompt | None:
        case, turns = self.case, len(trial.own_runs)
        if turns and (trial.run.status != "completed" or trial.why_cut_off()):
            return None
        if turns < len(case.prompts):
            return case.prompts[turns]
        if case.user is None or turns >= case.max_turns:
            return None
        try:
            said: Prompt | None = await call(partial(case.user, trial))
        except Exception as error:
            raise SuiteFault(f"The case's user= raised {type(error).__name__}: {error}") from error
        if trial.outages:  # a model that plays the user was stopped, and did not choose what it said
            return None
        return None if isinstance(said, str) and not said.strip() else said

    async def _make_deps(self, cleanup: AsyncExitStack) -> Any:
        """A function that yields its deps gets to clean up after the scorers, like a pytest fixture."""
        if inspect.isasyncgenfunction(self.deps):
            return await cleanup.enter_async_context(asynccontextmanager(self.deps)(self.case))
        if inspect.isgeneratorfunction(self.deps):
            manager = contextmanager(self.deps)(self.case)
            deps = await call(manager.__enter__)
            cleanup.push_async_callback(call, partial(manager.__exit__, None, None, None))
            return deps
        return self.deps and await call(partial(self.deps, self.case))
