"""Find the step at which a run was lost: fork it at several steps, and see from where the forks stop passing."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from harness.agent.spend import SharedBudget
from harness.analysis.change_point import SURE, StepTrials, likeliest, most_telling
from harness.cassette.recording import Recording
from harness.cassette.scores_file import scores_of
from harness.core import address
from harness.core.errors import SetupError
from harness.core.files import sql_of
from harness.core.formatting import count
from harness.core.ids import new_run_id
from harness.evals.hashing import by_file, stable_hash
from harness.evals.midway import ForkPoint, caveats, require_no_world, require_permission, whole_conversation
from harness.evals.programs import TrialAgent, version_of
from harness.evals.recorded import case_of
from harness.evals.runner import Start, run_trials
from harness.evals.scoring import Scorer, apply_scorers
from harness.evals.trial import Score, Trial
from harness.events import ApprovalAsked
from harness.runtime.scope import entering
from harness.runtime.wiring import Caller
from harness.store.database import connect

MAX_FORKS = 100
_MOST_UNSCORED = 3  # in a row

MakeDeps = Callable[[Mapping[str, str]], Awaitable[Any]]  # from the run's tags


@dataclass
class Bisection:
    """What the forks so far show. `step` is the last from which one still tends to pass, once that is clear."""

    run_id: str
    steps: list[StepTrials]
    id: str = field(default_factory=new_run_id)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, run: Recording) -> Bisection:
        return cls(run.id, [StepTrials(at) for at in _steps_in_line(run)])

    @property
    def forks(self) -> int:
        return sum(step.trials for step in self.steps)

    @property
    def outcome(self) -> Literal["found", "no_chance", "open"]:
        best = likeliest(self.steps)
        return "open" if best.chance < SURE else "found" if best.good_steps else "no_chance"

    @property
    def step(self) -> str | None:
        return self.steps[likeliest(self.steps).good_steps - 1].step if self.outcome == "found" else None

    def add(self, at: str, passed: bool) -> None:
        for step in (step for step in self.steps if step.step == at):
            step.passes, step.trials = step.passes + passed, step.trials + 1


def _steps_in_line(run: Recording) -> list[str]:
    """Sub-agents that ran side by side have no order, so they count as part of the step that called them."""
    callers = Counter(address.parent(at) for at in run.agents if at)
    crowded = [step for step, agents in callers.items() if agents > 1]
    steps = (at for at in run.attempts_by_step if not any(at.startswith(f"{step}.") for step in crowded))
    return sorted(steps, key=address.numbers)


class EarlierForks:
    """Forks are ordinary runs, so the index knows what every earlier bisection has paid for."""

    def __init__(self, setup: str | None = None) -> None:
        with connect() as db:
            rows = db.execute(sql_of(__package__, "bisections"), {"setup": setup}).fetchall()
        self._by_run: dict[str, list[list[Any]]] = defaultdict(list)
        for run_id, *fork in rows:
            self._by_run[run_id].append(fork)

    def bisection_of(self, run: Recording) -> Bisection:
        bisection = Bisection.of(run)
        for bisection_id, at, passed in self._by_run[run.id]:
            bisection.id = bisection_id
            bisection.add(at, passed)
        return bisection


@dataclass
class FromStep(Start):
    point: ForkPoint
    deps: MakeDeps | None

    async def play(self, trial: Trial, cleanup: AsyncExitStack) -> bool:
        trial.deps = await self.deps(self.point.run.started.tags) if self.deps else None
        await self.point.play(trial, self.agent, self.caller, bool(self.deps))
        return True


@dataclass
class Bisector:
    run: Recording
    agent: TrialAgent
    scorer: Scorer
    budget: SharedBudget = field(default_factory=lambda: SharedBudget(None))
    deps: MakeDeps | None = None
    live_tools: Collection[str] | bool = ()
    expected: Any = None
    caller: Caller = field(default_factory=Caller)
    max_forks: int = MAX_FORKS
    approve: bool | None = None  # the decision on every call that needs one

    @cached_property
    def setup(self) -> str:
        """Forks count together only if all of this is the same."""
        scorer = stable_hash(self.scorer.function, by_file)
        options = [self.expected, bool(self.deps), self.approve]
        return stable_hash([version_of(self.agent), self.scorer.name, scorer, *options])

    def so_far(self) -> Bisection:
        return EarlierForks(self.setup).bisection_of(self.run)

    async def forks(self, bisection: Bisection) -> AsyncIterator[tuple[str, bool | None]]:
        """Adds forks until the answer is clear or a limit is met. Yields each one's step, and whether it passed."""
        if not bisection.steps:
            raise SetupError(f"Run {self.run.id} took no step, so there is nothing to bisect.")
        last = ForkPoint(whole_conversation(self.run, self.caller.home), bisection.steps[-1].step)
        require_permission(self.agent, self.live_tools, self.run)
        self._require_decision(
            tool.name for each in self.agent.family() for tool in each.own_tools if tool.spec.approval
        )
        approver = None if self.approve is None else lambda call: bool(self.approve)
        caller = last.checked(self.agent, replace(self.caller, approve=approver), bool(self.deps))
        case = replace(case_of(last.turns), expected=self.expected)
        if not bisection.forks:
            await self._require_failure(last.recorded_trial(case, caller))
        tags = {"bisected": self.run.id, "bisection": bisection.id, "scorer": self.scorer.name, "setup": self.setup}
        caller = replace(caller, tags={f"eval.{name}": value for name, value in tags.items()})
        trials: list[Trial] = []
        while bisection.outcome == "open" and not (limit := self._limit_met(bisection, trials)):
            point = replace(last, at=most_telling(bisection.steps).step)
            start = FromStep(case, self.agent, caller, bisection.forks + 1, point, self.deps)
            trials += await run_trials([start], [replace(self.scorer, is_pass_or_fail=True)], self.budget)
            self._require_decision(
                each.call.name for turn in trials[-1].turns[-1:] for each in turn.all(ApprovalAsked) if not each.copied
            )
            passed = self._verdict(trials[-1].scores.get(self.scorer.name))
            if passed is not None:
                bisection.add(point.at, passed)
            yield point.at, passed
        bisection.notes += [limit] if bisection.outcome == "open" and limit else []
        if self.deps and bisection.step and all(step.passes == step.trials for step in bisection.steps):
            bisection.notes.append("No fork failed, even from the last step. The run itself may not have been lost.")
        if unscored := [trial.unscored[self.scorer.name] for trial in trials if trial.unscored]:
            bisection.notes.append(f"The rates leave out {count(len(unscored), 'unscored fork')}. {unscored[0]}")
        tried = [replace(last, at=step.step) for step in bisection.steps if step.trials]
        bisection.notes += caveats(tried, trials, self.agent, bool(self.deps))

    async def finish(self, bisection: Bisection) -> Bisection:
        async for _ in self.forks(bisection):
            pass
        return bisection

    def _require_decision(self, tools: Iterable[str]) -> None:
        """To leave out the forks that wait would count only those that never reach the tool, which may all fail."""
        if self.approve is None and (name := min(tools, default=None)):
            raise SetupError(f"{name} needs approval. Say what the forks' calls to it get: --approve or --deny.")

    async def _require_failure(self, recorded: Trial) -> None:
        """A scorer that needs the recorded run's world cannot say now, so its stored score counts."""
        with entering(shared=self.budget):
            await (apply_scorers if self.deps else require_no_world)(recorded, [self.scorer])
        if recorded.broken_scorers and not recorded.why_failed():
            raise SetupError(f"Run {self.run.id} cannot be scored. {recorded.unscored[self.scorer.name]}")
        score, stored = recorded.scores.get(self.scorer.name), scores_of(self.run).get(self.scorer.name)
        if self._verdict(score) if score else stored and stored.passed:
            raise SetupError(f"Run {self.run.id} passes {self.scorer.name}, so it was not lost at any step.")

    def _verdict(self, score: Score | None) -> bool | None:
        if score is None or score.passed is not None:
            return score.passed if score else None
        if score.value not in (0, 1):
            raise SetupError(f"{self.scorer.name} gave {score.value:g}. To bisect, it must say True or False.")
        return score.value == 1

    def _limit_met(self, bisection: Bisection, trials: list[Trial]) -> str | None:
        unscored = [trial.unscored[self.scorer.name] for trial in trials[-_MOST_UNSCORED:] if trial.unscored]
        if self.budget.is_spent:
            return "The budget ran out. The same command goes on from these forks."
        if len(unscored) == _MOST_UNSCORED:
            return f"{_MOST_UNSCORED} forks in a row went unscored."
        if bisection.forks + sum(bool(trial.unscored) for trial in trials) >= self.max_forks:
            return f"It stopped at {self.max_forks} forks. The same command with a higher --max-forks goes on."
        return None
