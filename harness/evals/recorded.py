"""Recorded conversations, as cases to run again and as trials to score."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from harness.agent.config import AgentConfig
from harness.agent.schemas import Typed
from harness.analysis.transcript import steps
from harness.cassette.locate import turns_up_to
from harness.cassette.recording import Recording
from harness.cassette.scores_file import scores_of, tags_of
from harness.core.errors import SetupError
from harness.core.formatting import count
from harness.core.home import Home
from harness.evals.cases import Case
from harness.reports.quality.queries import last_matching_turns
from harness.runtime.run import Run, RunLike, recording_of
from harness.runtime.task import Prompt
from harness.store.database import connect
from harness.store.filters import RunFilter

_NO_CONTENT = "from a trace with no messages in it. Have your instrumentation capture message content."


def recorded_cases(
    *,
    scores: Sequence[str] = (),
    since: str | None = None,
    until: str | None = None,
    agent: str | None = None,
    tags: Mapping[str, str] | None = None,
    finding: str | None = None,
) -> list[Case]:
    """A case for each conversation that matches, up to its last turn that does. `scores` is like `["ok=false"]`."""
    chosen: dict[str, Any] = {"agent": agent, "tags": dict(tags or {}), "finding": finding}
    where = RunFilter.parse(scores=scores, since=since, until=until, **chosen)
    found = conversations(matching_runs(where))
    cases = [case_of(turns) for turns in found if not any("content" in turn.started.lacks for turn in turns)]
    if not cases:
        raise SetupError(f"Every run that matches is {_NO_CONTENT}")
    if left_out := len(found) - len(cases):
        logging.getLogger("harness").warning(f"Left out {count(left_out, 'conversation')} {_NO_CONTENT}")
    return cases


def matching_runs(where: RunFilter, midway_trials: bool = False) -> list[str]:
    """The last that matches of each conversation, oldest first. Forks and judges' runs are left out.

    Trials that start inside a recorded conversation are forks too, and count only if they are asked for.
    """
    with connect() as db:
        run_ids = last_matching_turns(db, where, midway_trials)
    if not run_ids:
        raise SetupError("No run matches. `harness runs` lists them, and takes the same filters.")
    return run_ids


def conversations(runs: Iterable[RunLike]) -> list[list[Recording]]:
    """Each run, after the turns that led to it."""
    home = Home.find()
    return [turns_up_to(recording_of(run), home) for run in runs]


def typed_run(turn: Recording, agent: AgentConfig) -> Run:
    """With its answer as a value of the agent's output type."""
    kind = agent.output
    return Run(
        turn, kind.validate(turn.output) if isinstance(kind, Typed) and turn.status == "completed" else turn.output
    )


def case_of(turns: Sequence[Recording]) -> Case:
    """The run's tags become metadata, since as tags they would put the trials on a real customer's account."""
    last = turns[-1]
    tags = {name: value for name, value in tags_of(last).items() if not name.startswith("eval.")}
    feedback = {name: score.comment for name, score in scores_of(last).items() if score.comment and not score.unscored}
    metadata = {name: value for name, value in {"run_id": last.id, "tags": tags, "feedback": feedback}.items() if value}
    prompts = [prompt for turn in turns for prompt in _prompts(turn)] or ["(nothing was said)"]
    said: dict[str, Any] = {"prompt": prompts[0]} if len(prompts) == 1 else {"turns": prompts}
    return Case(last.id, history=turns[0].started.history.messages() or None, metadata=metadata, **said)


def _prompts(run: Recording) -> list[Prompt]:
    """One run of another program may hold many turns."""
    if not run.started.foreign:
        return [run.started.prompt]
    own = (step for step in steps(run).values() if "." not in step.at)
    said = ("\n".join(part.text for part in step.said if part.kind == "text") for step in own)
    return [text for text in said if text.strip()]
