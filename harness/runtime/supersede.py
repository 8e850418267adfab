"""Close the calls that still wait for approval when their conversation goes on, so that none can run later."""

from __future__ import annotations

from contextlib import closing

from harness.cassette.claims import Claim
from harness.cassette.locate import by_whole_id
from harness.cassette.mask.masker import Masker
from harness.cassette.recording import Recording
from harness.cassette.writer import Writer
from harness.core.errors import CassetteError, SetupError
from harness.core.history import EMPTY
from harness.core.home import Home
from harness.events import ApprovalDecided, RunEnded
from harness.runtime.recorder import Recorder
from harness.shipping.shipper import ship

SUPERSEDED = "superseded"


def supersede(waiting: Recording, next_run_id: str, home: Home) -> None:
    assert waiting.path
    try:
        with Writer(waiting.path) as writer:
            run = writer.before.by_id[waiting.id]
            is_as_it_was = len(run.events) == len(waiting.events)
            if is_as_it_was:
                _close(run, next_run_id, writer, home)
    except CassetteError:
        is_as_it_was = False
    if is_as_it_was:
        ship(home, waiting.path)
    elif not (now := by_whole_id(waiting.id, home)) or now.reason != SUPERSEDED:
        raise SetupError(
            f"Run {waiting.id} waits for approval and cannot be closed: {waiting.path} is being written, or is "
            "read-only. Nothing was started. Try again once that has changed."
        )


def _close(run: Recording, next_run_id: str, writer: Writer, home: Home) -> None:
    detail = f"The conversation went on with run {next_run_id}, so what waited for approval will not run."
    with closing(Recorder(run.id, Masker(home=home), home=home, writer=writer, earlier=run.events)) as recorder:
        for call in run.held_calls:
            recorder.emit(ApprovalDecided(False, superseded_by=next_run_id, at=call.at))
            # So that no copy approves it later. Going on from a copy must not close the customer's own call.
            if writer.path.parent == home.runs and not run.started.parent_run_id:
                Claim.of(run.events, call.at, writer.path, home).take(has_decision=True)
        history = run.ended.history if run.ended else EMPTY
        recorder.masker.remember(history, history)
        was_masked = any(event.masked for event in run.events)
        recorder.emit(RunEnded("stopped", SUPERSEDED, detail, None, history, abrupt=True, masked=was_masked))
    if recorder.broken:
        raise recorder.broken
