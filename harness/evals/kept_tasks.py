"""Scores for `harness test --live-model`: of a kept turn, and of the live runs that try it again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from harness.agent.config import AgentConfig
from harness.agent.schemas import Invalid
from harness.cassette.mask.masker import MASKED
from harness.cassette.recording import Recording
from harness.cassette.scores import RunScore
from harness.core.jsonio import dumps
from harness.evals.recorded import case_of, conversations, typed_run
from harness.evals.scoring import Scorer, apply_scorers
from harness.evals.trial import Trial
from harness.runtime.run import Run
from harness.runtime.wiring import Caller


async def score_turn(
    scorers: Sequence[Scorer], kept: Recording, agent: AgentConfig, deps: Any, live: Mapping[str, Run]
) -> dict[str, RunScore]:
    """Scores the conversation up to this turn, and expects the kept answer.

    The `live` runs take the place of the kept turns whose ids they have. Without any, no score is stored.
    """
    if not scorers:
        return {}
    [turns], is_as_it_was = conversations([Run(kept)]), MASKED not in dumps(kept.output)
    try:
        recorded = [typed_run(turn, agent) for turn in turns]
    except Invalid:  # the output type has changed since
        recorded, is_as_it_was = [Run(turn, turn.output) for turn in turns], False
    case, runs = replace(case_of(turns), expected=recorded[-1].output), [live.get(run.id, run) for run in recorded]
    trial = Trial(case, runs, deps, masks=Caller().masks_for(agent))
    trial.is_stored = bool(live)
    if live or is_as_it_was:
        await apply_scorers(trial, scorers)
    return {name: RunScore(name, score.value, score.passed, []) for name, score in trial.scores.items()}
