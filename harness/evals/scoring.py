"""Apply scorers to trials, and store what they say as scores of the trials' runs."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from harness.cassette.scores import ScoreRecord, value_and_verdict
from harness.cassette.scores_file import scores_of
from harness.core.errors import HarnessError, RunError, SetupError
from harness.core.home import Home
from harness.core.loading import load_object
from harness.evals.cases import Case
from harness.evals.trial import NotRecorded, Score, Trial, noting_outages
from harness.runtime.live.execution import call
from harness.runtime.run import recording_of
from harness.runtime.scope import entering
from harness.runtime.score import MAX_COMMENT_CHARS, add_score

SCORED_BY = "eval"  # the query for executions knows it too

_CUT_OFF = "Cut off: "

Scorers = Sequence[Callable[..., Any]] | Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class Scorer:
    """A function of a Trial, with the name of its score."""

    name: str
    function: Callable[[Trial], Any]
    is_pass_or_fail: bool = False  # known to be, before it has run

    def __call__(self, trial: Trial) -> Any:
        return self.function(trial)


def as_scorers(given: Scorers) -> list[Scorer]:
    if not isinstance(given, Mapping | list | tuple):
        raise SetupError(f"scorers= takes a list of functions, or a dict of them by name, not {given!r:.80}.")
    named = given.items() if isinstance(given, Mapping) else [(None, function) for function in given]
    scorers = [_as_scorer(name, function) for name, function in named]
    for name, times in Counter(scorer.name for scorer in scorers).items():
        if times > 1:
            raise SetupError(f"{times} scorers are called {name!r}. Give each a name of its own.")
    return scorers


def _as_scorer(name: str | None, function: Any) -> Scorer:
    if not callable(function):
        raise SetupError(f"A scorer is a function of a trial, not {function!r:.80}.")
    returns = getattr(function, "__annotations__", {}).get("return")
    if returns == "Scorer":  # such as `equals`, given without its parentheses
        function = function()
    if isinstance(function, Scorer):
        return replace(function, name=name or function.name)
    name = name or getattr(function, "__name__", "<nameless>")
    if not name.strip() or name.startswith("<"):
        raise SetupError("A scorer's name is its score's, and this one has none. Give scorers={'NAME': function}.")
    return Scorer(name, function, returns in (bool, "bool"))


def load_scorer(reference: str) -> Scorer:
    """From `file.py:name`, `module:name`, or the name of one of ours."""
    ours = reference in ("equals", "contains", "calls", "audit")
    return _as_scorer(None, load_object(f"harness.evals:{reference}" if ours else reference))


async def apply_scorers(trial: Trial, scorers: Scorers) -> list[str]:
    """Each result is stored as soon as it is known. Returns the names of the scorers that lacked the trial's deps."""
    if reason := trial.why_cut_off():
        await cut_off(trial, scorers, reason)
        return []
    lacking = []
    for scorer in as_scorers(scorers):
        try:
            await _store(trial, scorer.name, await _score(trial, scorer))
        except NotRecorded as gone:
            trial.unscored[scorer.name] = str(gone)
            lacking.append(scorer.name)
        except Exception as error:
            cause = str(error) if isinstance(error, HarnessError) else f"{type(error).__name__}: {error}"
            trial.broken_scorers.add(scorer.name)
            await _store(trial, scorer.name, f"The scorer failed: {cause}")
    return lacking


async def cut_off(trial: Trial, scorers: Scorers, reason: str) -> None:
    for scorer in as_scorers(scorers):
        await _store(trial, scorer.name, _CUT_OFF + reason)


def ran_to_its_end(trial: Trial, case: Case | None) -> bool:
    """For an eval's trial that was read from its cassette, since a process can die between two turns."""
    stored = scores_of(trial.turns[-1]).values()
    if trial.why_cut_off() or any((score.unscored or "").startswith(_CUT_OFF) for score in stored):
        return False
    has_all_turns = case is not None and case.user is None and len(trial.turns) >= len(case.prompts)
    return bool(stored) or has_all_turns or trial.why_failed() is not None


async def fail_unanswered(trials: Sequence[Trial]) -> None:
    """A scorer may raise for lack of an answer. If other trials show that it gives a pass or a fail, that is a fail."""
    verdicts = {name for trial in trials for name, score in trial.scores.items() if score.passed is not None}
    for trial in trials:
        names = verdicts & trial.broken_scorers
        if names and (failure := trial.why_failed()):
            for name in names:
                await _store(trial, name, Score(0.0, failure, passed=False))


async def _score(trial: Trial, scorer: Scorer) -> Score:
    failure = trial.why_failed()
    if failure and scorer.is_pass_or_fail:
        return Score(0.0, failure, passed=False)
    # A judge's run holds the trial's text, so it takes its masks and is pruned with it.
    with noting_outages() as outages, entering(masks=trial.masks, tags={"eval.judged": trial.run.id}):
        given = await call(partial(scorer.function, trial))
    if outages:
        raise RunError(f"A run that it started was cut off. {outages[0]}")
    score = given if isinstance(given, Score) else Score(given)
    value, passed = value_and_verdict(scorer.name, score.value, score.passed)
    if failure and passed is not None:
        return Score(0.0, failure, passed=False)
    return replace(score, value=value, passed=passed)


def _earlier_turn(trial: Trial, score: Score) -> str:
    """The id of the turn that the score points into, if that is not the last."""
    if not score.at or score.turn in (None, len(trial.turns)):
        return ""
    turn = dict(enumerate(trial.turns, 1)).get(score.turn or 0)
    if not (turn and turn.has_address(str(score.at))):
        raise SetupError(f"The trial has no step or call {score.at!r:.60} in turn {score.turn!r:.60}.")
    return turn.id


async def _store(trial: Trial, name: str, result: Score | str) -> None:
    """`result` is a score, or why there is none. A reason is not stored over a score, nor in a finished execution."""
    if isinstance(result, str):
        result = trial.hide(result)
        record = ScoreRecord(name=name, comment=result[:MAX_COMMENT_CHARS], who=SCORED_BY)
    else:
        record = ScoreRecord(
            name=name,
            value=result.value,
            passed=result.passed,
            comment=str(result.comment or ""),
            at=str(result.at or ""),
            at_run_id=_earlier_turn(trial, result),
            label=result.label,
            who=SCORED_BY,
            judge_run_id=result.judge_run_id,
        )
    is_spared = record.value is None and trial.runs and (trial.is_rescored or name in trial.run.scores)
    if trial.runs and trial.is_stored and not is_spared:
        await asyncio.to_thread(add_score, recording_of(trial.run), record, Home.find(), trial.masks)
    if isinstance(result, str):
        trial.unscored[name] = result
    else:
        trial.scores[name] = result
        trial.unscored.pop(name, None)
