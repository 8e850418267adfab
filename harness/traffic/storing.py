"""Store conversations that were built from observed calls, in place of earlier builds that knew less."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec import structs

from harness.cassette import scores_file
from harness.cassette.branches import Received, receive
from harness.cassette.locate import cassette_of, note_later_run
from harness.cassette.recording import Recording
from harness.cassette.writer import Writer, save
from harness.core.home import Home
from harness.events import Event, RunEnded, RunStarted
from harness.shipping.shipper import ship
from harness.traffic.builder import imported_run_id, mark_of

Turns = Sequence[Recording]


def receive_runs(home: Home, runs: Turns, data: bytes | None = None) -> Received:
    """Store a cassette from another home. One that was built from a trace takes the place of earlier builds."""
    if runs and all(run.started.foreign and "requests" in run.started.lacks for run in runs):
        return Received(cassette_of(runs[0].id, home) if store_conversations(home, [runs]) else None)
    return receive(home, runs, data)


def store_conversations(home: Home, conversations: Sequence[Turns], replaces: Sequence[str] = ()) -> bool:
    """Returns whether anything changed. Scores and live turns that were added to an earlier build stay.

    `replaces` has ids of earlier builds from the same source, which go even if they hold what these do not.
    """
    home.prepare(home.runs)
    runs = [run for turns in conversations for run in turns]
    # A late call may move the start of a turn, so any call may have given its id to a run before.
    moved = {imported_run_id(a.request.time, mark_of(a.request.id)): run.id for run in runs for a in run.model_attempts}
    with ExitStack() as stack:
        paths = sorted(
            set(filter(None, (cassette_of(run_id, home) for run_id in [*moved, *moved.values(), *replaces])))
        )
        held = [run for path in paths for run in stack.enter_context(Writer(path)).before.runs]  # locked until replaced
        earlier = [run for run in held if run.started.foreign]
        built, new = _contents(earlier), _contents(runs)
        if [run.events for run in earlier] == [run.events for run in runs] if replaces else new <= built:
            return False
        if not runs and len(earlier) < len(held):  # live turns need the history that they went on from
            return False
        if replaces or _calls(built) <= _calls(new):
            _replace(home, paths, held, conversations, moved)
            return True
    stored = [receive(home, turns).path for turns in conversations]  # each has calls of its own, so both stay
    return any(stored)


def ship_rebuilt(home: Home, cassette: Path) -> None:
    """Sends it and its scores whole, since what the destination has of an earlier build is no start of them."""
    for file in filter(Path.exists, (cassette, scores_file.scores_path(cassette))):
        ship(home, file, change="replaced")


def message_count(runs: Turns) -> int:
    """Of their longest history, with what was said after the last reply."""
    replies = (each.request.history.length + 1 for run in runs for each in run.model_attempts)
    return max([0, *replies, *(end.history.length for run in runs for end in run.all(RunEnded))])


def _replace(
    home: Home, paths: list[Path], held: Turns, conversations: Sequence[Turns], moved: Mapping[str, str]
) -> None:
    """The new cassettes are whole before an old one goes. Until then both hold some calls, which count once."""
    first_of = {run.id: turns[0].id for turns in conversations for run in turns}
    live = [run for run in held if not run.started.foreign]
    for run in live:
        after = run.started.after_run_id or ""
        first_of[run.id] = first_of.get(moved.get(after, after), conversations[0][0].id)
    for turns in conversations:
        added = _going_on_from([run for run in live if first_of[run.id] == turns[0].id], moved, turns[0].id)
        save(home.cassette(turns[0].id), [*(event for run in turns for event in run.events), *added])
    for old in paths:  # merged, since someone may be adding a score right now
        for run_id, scores in scores_file.records_beside(old).items():
            if (now := moved.get(run_id, run_id)) in first_of:
                scores_file.merge(home.cassette(first_of[now]), [structs.replace(each, run_id=now) for each in scores])
    later = {run_id for run_id, first in first_of.items() if run_id != first}
    for run_id in later:
        note_later_run(home, run_id, home.cassette(first_of[run_id]))
    for run_id in {run.id for run in held} - later:
        (home.runs / f"{run_id}.ref").unlink(missing_ok=True)
    for old in set(paths) - set(map(home.cassette, first_of.values())):
        scores_file.scores_path(old).unlink(missing_ok=True)
        old.unlink()


def _going_on_from(live: Turns, moved: Mapping[str, str], conversation_id: str) -> Iterator[Event]:
    for event in (event for run in live for event in run.events):
        if isinstance(event, RunStarted) and (after := event.after_run_id):
            yield structs.replace(event, conversation_id=conversation_id, after_run_id=moved.get(after, after))
        else:
            yield event


def _contents(runs: Sequence[Recording]) -> set[tuple[str, str]]:
    """What the runs were built from, whichever turn has it and whatever masks hid."""
    found = {("span", event.span_id) for run in runs for event in run.events[1:] if hasattr(event, "span_id")}
    found |= {("message", str(number)) for number in range(message_count(runs))}
    for run in runs:
        found |= {("call", attempt.request.id) for attempt in run.model_attempts}
        found |= {("content", attempt.request.id) for attempt in run.model_attempts if attempt.request.history.length}
        found |= {("reply", each.request.id) for each in run.model_attempts if each.result and each.result.message}
        found |= {("usage", each.request.id) for each in run.model_attempts if each.result and each.result.charges}
    return found


def _calls(contents: set[tuple[str, str]]) -> set[tuple[str, str]]:
    return {each for each in contents if each[0] != "span"}
