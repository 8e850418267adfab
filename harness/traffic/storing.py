"""Store a conversation that was built from observed calls, in place of earlier builds that knew less."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec import structs

from harness.cassette import scores_file
from harness.cassette.branches import receive
from harness.cassette.locate import cassette_of, note_later_run
from harness.cassette.recording import Recording
from harness.cassette.writer import Writer, save
from harness.core.home import Home
from harness.events import Event, RunStarted
from harness.traffic.builder import imported_run_id, mark_of


def store_conversation(home: Home, turns: Sequence[Recording], replaces: Sequence[str] = ()) -> bool:
    """Returns whether anything changed. Scores and live turns that were added to an earlier build stay.

    `replaces` has ids of earlier builds from the same source, which go even if they hold what this one does not.
    """
    home.prepare(home.runs)
    # A late call may move the start of a turn, so any call may have given its id to a run before.
    turn_of = {imported_run_id(a.request.time, mark_of(a.request.id)): run for run in turns for a in run.model_attempts}
    with ExitStack() as stack:
        paths = sorted(set(filter(None, (cassette_of(run_id, home) for run_id in [*turn_of, *replaces]))))
        held = [run for path in paths for run in stack.enter_context(Writer(path)).before.runs]  # locked until replaced
        earlier = [run for run in held if run.started.foreign]
        built, new = _contents(earlier), _contents(turns)
        if [run.events for run in earlier] == [run.events for run in turns] if replaces else new <= built:
            return False
        if replaces or _calls(built) <= _calls(new):
            _replace(home, paths, held, turns, turn_of)
            return True
    return receive(home, turns).path is not None  # each has calls of its own, so both stay


def _replace(
    home: Home, paths: list[Path], held: list[Recording], turns: Sequence[Recording], turn_of: dict[str, Recording]
) -> None:
    """The new cassette is whole before an old one goes. Until then both hold some calls, which count once."""
    path, live = home.cassette(turns[0].id), [run for run in held if not run.started.foreign]
    moved = {run_id: run.id for run_id, run in turn_of.items()}
    save(path, [*(event for run in turns for event in run.events), *_going_on_from(live, moved, turns[0].id)])
    scores = [each for old in paths for its in scores_file.records_beside(old).values() for each in its]
    scores_file.replace(path, [structs.replace(each, run_id=moved.get(each.run_id, each.run_id)) for each in scores])
    later = {run.id for run in [*turns[1:], *live]}
    for run_id in later:
        note_later_run(home, run_id, path)
    for run_id in {run.id for run in held} - later:
        (home.runs / f"{run_id}.ref").unlink(missing_ok=True)
    for old in set(paths) - {path}:
        scores_file.scores_path(old).unlink(missing_ok=True)
        old.unlink()


def _going_on_from(live: list[Recording], moved: dict[str, str], conversation_id: str) -> Iterator[Event]:
    for event in (event for run in live for event in run.events):
        if isinstance(event, RunStarted) and (after := event.after_run_id):
            yield structs.replace(event, conversation_id=conversation_id, after_run_id=moved.get(after, after))
        else:
            yield event


def _contents(runs: Sequence[Recording]) -> set[tuple[str, str]]:
    """What the runs were built from, whichever turn has it and whatever masks hid."""
    found = {("span", event.span_id) for run in runs for event in run.events[1:] if hasattr(event, "span_id")}
    for run in runs:
        found |= {("call", attempt.request.id) for attempt in run.model_attempts}
        found |= {("content", attempt.request.id) for attempt in run.model_attempts if attempt.request.history.length}
        found |= {("reply", each.request.id) for each in run.model_attempts if each.result and each.result.message}
        found |= {("usage", each.request.id) for each in run.model_attempts if each.result and each.result.charges}
    return found


def _calls(contents: set[tuple[str, str]]) -> set[tuple[str, str]]:
    return {each for each in contents if each[0] != "span"}
