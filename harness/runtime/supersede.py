"""Close the calls that still wait for approval when their conversation goes on, so that none can run later."""

from __future__ import annotations

import time

from harness.cassette.locate import by_whole_id
from harness.cassette.recording import Recording
from harness.cassette.writer import Writer
from harness.core.errors import CassetteError, SetupError
from harness.core.history import EMPTY
from harness.core.home import Home
from harness.events import ApprovalDecided, RunEnded
from harness.shipping.shipper import ship

SUPERSEDED = "superseded"


def supersede(waiting: Recording, next_run_id: str, home: Home) -> None:
    assert waiting.path
    try:
        with Writer(waiting.path) as writer:
            run = writer.before.by_id[waiting.id]
            is_as_it_was = len(run.events) == len(waiting.events)
            if is_as_it_was:
                _close(run, next_run_id, writer)
    except CassetteError:
        is_as_it_was = False
    if is_as_it_was:
        ship(home, waiting.path)
    elif not (now := by_whole_id(waiting.id, home)) or now.reason != SUPERSEDED:
        raise SetupError(
            f"Run {waiting.id} waits for approval and cannot be closed: {waiting.path} is being written, or is "
            "read-only. Nothing was started. Try again once that has changed."
        )


def _close(run: Recording, next_run_id: str, writer: Writer) -> None:
    now = round(time.time(), 6)
    for call in run.pending:
        writer.write(ApprovalDecided(False, superseded_by=next_run_id, at=call.at, run_id=run.id, time=now))
    detail = f"The conversation went on with run {next_run_id}, so what waited for approval will not run."
    history = run.ended.history if run.ended else EMPTY
    writer.write(RunEnded("stopped", SUPERSEDED, detail, None, history, abrupt=True, run_id=run.id, time=now))
