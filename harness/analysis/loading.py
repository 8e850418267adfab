"""The one way that analyses get a run or its conversation, so that the terminal and the viewer agree."""

from __future__ import annotations

from dataclasses import replace

from harness.cassette.locate import locate, turns_up_to
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.core.home import Home
from harness.events import ModelFinished
from harness.providers.prices import Prices
from harness.runtime.run import Run, RunLike, recording_of


def load_run(run: RunLike | Recording, home: Home) -> Recording:
    """With today's prices for the calls that were recorded without a cost."""
    return priced(_recording(run, home), Prices.load(home))


def load_turns(run: RunLike | Recording, home: Home) -> list[Recording]:
    """The conversation that a run is part of, oldest turn first, and priced like `load_run`.

    A conversation grows in one file. If this file is a branch of another, the turns that led to it come first.
    """
    chosen, prices = _recording(run, home), Prices.load(home)
    filed = read(chosen.path).runs if chosen.path and chosen.path.is_file() else []
    turns = {turn.id: turn for turn in filed if turn.conversation_id == chosen.conversation_id}
    turns[chosen.id] = turns.get(chosen.id, chosen) if isinstance(run, Run) else chosen
    leading = [turn for turn in turns_up_to(next(iter(turns.values())), home) if turn.id not in turns]
    return [priced(turn, prices) for turn in (*leading, *turns.values())]


def turn_number(run: Recording, turns: list[Recording]) -> int:
    return [turn.id for turn in turns].index(run.id) + 1


def _recording(run: RunLike | Recording, home: Home) -> Recording:
    if isinstance(run, Recording):
        return run
    return recording_of(run) if isinstance(run, Run) else locate(run, home)


def priced(run: Recording, prices: Prices) -> Recording:
    billed = {a.request.id: prices.bill(a.request, a.result) for a in run.spent if a.result and a.cost_usd is None}
    if not billed:
        return run
    return replace(run, events=[billed.get(e.id, e) if isinstance(e, ModelFinished) else e for e in run.events])
