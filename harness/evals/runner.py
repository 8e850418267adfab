"""The one runner of trials, behind `harness eval`, `harness test --live-model` and `--each-step`.

A trial is a start, an agent and scorers. A start knows how to play its conversation: from a case's prompt
(`conversation.py`, `resume.py`), or from a place in a kept one (`regression/live_model.py`, `regression/each_step.py`).
All else is here: the order, the budget, the masks, the sandbox, the outages, the scoring and the cleaning up.
"""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from harness.agent.spend import SharedBudget
from harness.core.errors import SetupError
from harness.core.ids import new_run_id
from harness.evals.cases import Case
from harness.evals.programs import TrialAgent, loop_of
from harness.evals.scoring import Scorer, apply_scorers, cut_off, fail_unanswered
from harness.evals.trial import Trial, noting_outages
from harness.runtime.scope import entering
from harness.runtime.wiring import Caller

T = TypeVar("T")
R = TypeVar("R")


class SuiteFault(Exception):
    """The suite's own code, such as `deps=` or `user=`, failed. That says nothing of the agent."""


@dataclass
class Start(ABC):
    """Where one trial begins."""

    case: Case
    agent: TrialAgent
    caller: Caller
    number: int

    async def resumed(self) -> Trial | None:
        """The scored trial, if an earlier process began it and it is not to be played anew."""
        return None

    @abstractmethod
    async def play(self, trial: Trial, cleanup: AsyncExitStack) -> bool:
        """Gives the trial its deps and turns, and says whether to score it. `cleanup` runs after the scorers."""


async def run_trials(
    starts: Sequence[Start], scorers: Sequence[Scorer], budget: SharedBudget, concurrency: int = 1
) -> list[Trial]:
    """A trial for each start, in order. One that the budget left no room for has no runs."""

    async def run(start: Start) -> Trial:
        with entering(shared=budget, masks=start.caller.masks_for(loop_of(start.agent)), sandbox=new_run_id()) as scope:
            if resumed := await start.resumed():
                return resumed
            trial = Trial(start.case, number=start.number, masks=scope.masks)
            if budget.is_spent:
                await cut_off(trial, scorers, "The budget ran out before it began.")
            else:
                await _play_and_score(start, trial, scorers)
            return trial

    trials = await in_parallel(starts, run, concurrency)
    await fail_unanswered(trials)
    return trials


async def _play_and_score(start: Start, trial: Trial, scorers: Sequence[Scorer]) -> None:
    cleanup = AsyncExitStack()
    with noting_outages() as trial.outages:
        try:
            if await start.play(trial, cleanup):
                await apply_scorers(trial, scorers)
        except SuiteFault as fault:
            await cut_off(trial, scorers, trial.why_cut_off() or str(fault))
        finally:
            try:
                await cleanup.aclose()
            except Exception as error:
                trial.cleanup_error = trial.hide(f"{type(error).__name__}: {error}")


async def in_parallel(jobs: Sequence[T], work: Callable[[T], Awaitable[R]], concurrency: int) -> list[R]:
    """Jobs start in order, under a progress bar on a terminal. An error or a cancellation ends them all."""
    if concurrency < 1:
        raise SetupError(f"concurrency must be 1 or more, not {concurrency}.")
    queue, results, console = enumerate(jobs), dict[int, R](), Console(stderr=True)
    columns = "Trials", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
    row = bar.add_task("", total=len(jobs))

    async def worker() -> None:
        for position, job in queue:
            results[position] = await work(job)
            bar.advance(row)

    try:
        with bar:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(concurrency, len(jobs))):
                    group.create_task(worker())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [results[position] for position in range(len(jobs))]
