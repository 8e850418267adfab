"""Go on with an execution's trials from their cassettes, so that nothing is paid for twice and no tool acts twice."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from harness.cassette.locate import turns_up_to
from harness.cassette.mask.masker import Mask
from harness.cassette.recording import Recording
from harness.cassette.scores import ScoreRecord
from harness.cassette.scores_file import scores_of
from harness.core.errors import SetupError
from harness.core.home import Home
from harness.evals.conversation import FromCase
from harness.evals.programs import ProgramAgent, loop_of
from harness.evals.recorded import typed_run
from harness.evals.runner import SuiteFault
from harness.evals.scoring import SCORED_BY, Scorer, apply_scorers, ran_to_its_end
from harness.evals.trial import GONE, Score, Trial, noting_outages
from harness.events import ToolStarted
from harness.reports.quality.queries import trial_runs
from harness.runtime.run import Run, recording_of
from harness.runtime.scope import entering
from harness.runtime.score import add_score
from harness.store.database import connect


def begun_trials(execution: str) -> dict[tuple[str, str], list[Recording]]:
    """The turns of each trial that has begun, by its case's hash and its number."""
    with connect() as db:
        run_ids = trial_runs(db, execution)
    found = {}
    for key, ids in run_ids.items():
        turns = [recording_of(run_id) for run_id in ids]
        if running := [turn.id for turn in turns if turn.status == "running"]:
            raise SetupError(f"Run {running[0]} of this execution is still running. Resume it once that has ended.")
        last = max(range(len(turns)), key=lambda position: (bool(scores_of(turns[position])), position))
        found[key] = turns[: last + 1]  # someone may have gone on with the conversation
    return found


def withdraw_scores(names: Collection[str], begun: Iterable[list[Recording]], masks: Sequence[Mask]) -> None:
    for *_, last in begun:
        for name, score in scores_of(last).items():
            if name in names and score.value is not None:
                record = ScoreRecord(name=name, comment="Its scorer has changed since.", who=SCORED_BY)
                add_score(last, record, Home.find(), masks)


@dataclass
class FromCassette(FromCase):
    """A trial that has begun. It is played anew only if that does no harm, or with `--rerun`."""

    turns: list[Recording]
    scorers: Sequence[Scorer]

    async def resumed(self) -> Trial | None:
        with entering(sandbox=self.turns[0].started.sandbox):
            trial = self._as_stored()
            return trial if await self._settle(trial) else None

    def _as_stored(self) -> Trial:
        agent = loop_of(self.agent)
        turns = self.turns if agent else turns_up_to(self.turns[-1], self.caller.home)  # a program may hold others too
        runs = [
            typed_run(turn, agent) if agent and not (turn.ended and turn.ended.masked) else Run(turn, turn.output)
            for turn in turns
        ]
        trial = Trial(self.case, runs, GONE if self.deps else None, self.number, self.caller.masks_for(agent))
        if point := self.plan.fork_points.get(self.case.name):
            point.add_earlier_turns(trial)
        for name, score in scores_of(self.turns[-1]).items():
            if score.value is not None and any(scorer.name == name for scorer in self.scorers):
                trial.scores[name] = Score(score.value, score.comment, passed=score.passed)
        return trial

    async def _settle(self, trial: Trial) -> bool:
        """Gives the trial each score that it lacks, or the reason why not. False if it may and must be played anew."""
        missing = [scorer for scorer in self.scorers if scorer.name not in trial.scores]
        if not missing:
            return True
        was_scored, is_whole = bool(scores_of(self.turns[-1])), ran_to_its_end(trial, self.case)
        is_whole &= was_scored or not isinstance(self.agent, ProgramAgent)  # Ctrl-C may look like a program's failure
        if is_whole and not trial.is_masked and not await apply_scorers(trial, missing):
            return True
        if self.plan.rerun or not (self._has_acted() or (is_whole and self.deps)):
            return False
        can_go_on = trial.run.status != "completed" or not was_scored  # else it was told of an outage, and answered
        if can_go_on and not (self.deps or is_whole or trial.is_masked) and await self._finish(trial):
            return True
        why = "Its tools have run, and what it needs of them was not stored. --rerun starts it anew."
        trial.unscored |= {scorer.name: why for scorer in missing if scorer.name not in trial.scores}
        return True

    def _has_acted(self) -> bool:
        tools = [tool for member in self.agent.family() for tool in member.own_tools]
        harmless = {tool.name for tool in tools if tool.idempotent} | {member.name for member in self.agent.family()}
        called = (started.call.name for turn in self.turns for started in turn.all(ToolStarted) if not started.copied)
        return not harmless.issuperset(called)

    async def _finish(self, trial: Trial) -> bool:
        """Resumes its last run, which repeats no tool call, and goes on with its turns. False if it cannot."""
        if isinstance(self.agent, ProgramAgent):
            return False
        with noting_outages() as trial.outages:
            try:
                if trial.run.status != "completed":
                    run = await self.agent.aresume(trial.run.id, approve=self.caller.approve)
                    trial.runs[-1], trial.turns[-1] = run, recording_of(run)
                await self.converse(trial)
            except (SetupError, SuiteFault):
                return False
            await apply_scorers(trial, self.scorers)
        return True
