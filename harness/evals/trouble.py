"""Move recorded cases' starts to where the trouble began."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from harness.cassette.recording import Recording
from harness.cassette.scores import ScoreRecord
from harness.cassette.scores_file import records_of
from harness.core import address
from harness.core.home import Home
from harness.evals.bisect import EarlierForks
from harness.evals.cases import Case
from harness.evals.recorded import conversations
from harness.reports.explain import explain

TROUBLE = "trouble"

Lead = tuple[Recording, str, str]  # a turn, a step or call in it, and why it is chosen


def starting_at(cases: Iterable[Case], place: str) -> Iterator[Case]:
    """`place` is "trouble", or a tool, for its first call. A conversation without such a place is left out."""
    forks = EarlierForks()
    for case in cases:
        [turns] = conversations([case.metadata["run_id"]])
        leads = _signs_of_trouble(turns, forks) if place == TROUBLE else _calls(turns, place.__eq__, "the tool")
        steps = ((turn, address.step_of(at), why) for turn, at, why in leads)
        if found := next((each for each in steps if each[0].was_requested(each[1])), None):
            turn, at, why = found
            metadata = {**case.metadata, "chosen_by": why}
            yield replace(case, prompt=None, turns=(), history=None, run=turn.id, at=at, metadata=metadata)


def _signs_of_trouble(turns: list[Recording], forks: EarlierForks) -> Iterator[Lead]:
    """The best evidence first. A failed score that names no step says nothing of where."""
    yield from ((turn, step, "a bisection") for turn in turns if (step := forks.bisection_of(turn).step))
    by_id = {turn.id: turn for turn in turns}
    scores = (each for turn in turns for each in records_of(turn) if isinstance(each, ScoreRecord))
    placed_scores = {(score.at_run_id or score.run_id, score.name) for score in scores if score.at}
    for finding in explain(turns[-1], Home.find(), whole=True, turns=turns).findings:
        turn = by_id[finding.run_id]
        is_placed = finding.cause != "failed_score" or (turn.id, finding.subject) in placed_scores
        if finding.severity != "note" and is_placed:
            yield turn, finding.step, f"the finding {finding.cause}"
    tools = [tool for turn in turns for spec in turn.specs.values() for tool in spec.tools]
    if reads := {tool.name for tool in tools if tool.read_only}:
        yield from _calls(turns, lambda name: name not in reads, "a guess: the first write")
    yield from ((turn, "1", "a guess: the last turn with a tool call") for turn in reversed(turns) if turn.calls)
    yield turns[-1], "1", "a guess: the last turn"


def _calls(turns: list[Recording], is_wanted: Callable[[str], bool], why: str) -> Iterator[Lead]:
    return ((turn, at, why) for turn in turns for at, each in turn.calls.items() if is_wanted(each.call.name))
