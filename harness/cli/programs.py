"""Record, replay and fork a program behind the proxy. Each returns the exit status for the command."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer

from harness.cassette.recording import Recording
from harness.cli.output import err
from harness.core.formatting import count, dollars, printable
from harness.core.home import Home
from harness.events import RunStarted, ValueRecorded
from harness.traffic.proxy.capture import Capture
from harness.traffic.proxy.playback import Fork, Playback
from harness.traffic.proxy.program import program_name, run_program, shell_status
from harness.traffic.proxy.server import Proxy
from harness.traffic.proxy.upstreams import Upstreams, pointing_at
from harness.traffic.run import Ending

NameOption = Annotated[str | None, typer.Option("--name", help="The agent's name in the recorded runs.")]

_EXIT_STATUS = "exit_status"


def record_program(command: Sequence[str], home: Home, tags: dict[str, str], name: str | None = None) -> int:
    return _run_live(command, home, RunStarted(name or program_name(command), "", tags=tags, origin="proxy"))


def fork_program(recording: Recording, at: str, command: Sequence[str], home: Home, tags: dict[str, str]) -> int:
    parent, at = recording.started, str(at)
    started = RunStarted(
        parent.agent, "", tags=parent.tags | tags, origin="proxy", parent_run_id=recording.id, forked_at=at
    )
    return _run_live(command, home, started, Fork(recording, at))


def replay_program(recording: Recording, command: Sequence[str]) -> int:
    """Raises Divergence. The status is 0 if the program also ends as it did when it was recorded."""
    playback = Playback(recording)
    proxy = Proxy(playback)
    status = _run_behind(proxy, command)
    if proxy.stopped_by:
        raise proxy.stopped_by
    playback.require_all_used()
    recorded = next((e.value for e in recording.all(ValueRecorded) if e.name == _EXIT_STATUS), 0)
    err().print(f"Replayed {count(len(playback.calls), 'model call')} of {recording.id}. The program's own tools ran.")
    if status == recorded:
        return 0
    err().print(f"The program exited with {shell_status(status)}, and with {shell_status(recorded)} when recorded.")
    return shell_status(status) or 1


def announce(run: Recording) -> None:
    facts = f"{count(len(run.spent), 'model call')}, {dollars(run.cost_usd, run.unpriced_calls)}"
    with suppress(OSError):  # a standing proxy outlives its terminal
        print(printable(f"Recorded {run.id}: {run.status} ({run.reason}), {facts}"), file=sys.stderr)


def _run_live(command: Sequence[str], home: Home, started: RunStarted, playback: Playback | None = None) -> int:
    from harness.store.database import refresh  # no replay needs DuckDB

    runs: list[Recording] = []
    upstreams = Upstreams.from_environment()
    started.time = round(time.time(), 6)
    capture = Capture(home, started, runs.append)
    proxy = Proxy(playback, upstreams, capture)
    status = _run_behind(proxy, command)
    capture.note(ValueRecorded(_EXIT_STATUS, status))
    capture.close(_outcome(status))
    for run in runs:
        announce(run)
        refresh(home)
    if proxy.stopped_by:
        raise proxy.stopped_by
    if playback and runs and not runs[0].spent:
        err().print("No call went live: the recording answered them all. Fork at an earlier step.", style="yellow")
    if not runs:
        err().print("Nothing was recorded: no model call came to ANTHROPIC_BASE_URL or OPENAI_BASE_URL.")
    return shell_status(status)


def _run_behind(proxy: Proxy, command: Sequence[str]) -> int:
    with proxy.serving() as url:
        return run_program(command, pointing_at(url, offline=not proxy.upstreams), lambda: proxy.stopped_by)


def _outcome(status: int) -> Ending | None:
    if status < 0:
        return Ending("interrupted", "cancelled", f"The program was ended by signal {-status}.")
    return Ending("failed", _EXIT_STATUS, f"The program exited with status {status}.") if status else None
