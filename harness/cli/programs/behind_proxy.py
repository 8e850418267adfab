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
from harness.traffic.endings import Ending
from harness.traffic.left_out import LeftOut
from harness.traffic.proxy.capture import Capture
from harness.traffic.proxy.playback import Fork, Playback
from harness.traffic.proxy.program import program_name, run_program, shell_status
from harness.traffic.proxy.server import Proxy
from harness.traffic.proxy.upstreams import URL_VARIABLES, Upstreams

NameOption = Annotated[str | None, typer.Option("--name", help="The agent's name in the recorded runs.")]

_EXIT_STATUS = "exit_status"


def record_program(command: Sequence[str], home: Home, tags: dict[str, str], name: str | None = None) -> int:
    return _run_live(command, home, RunStarted(name or program_name(command), "", tags=tags, origin="proxy"))


def fork_program(recording: Recording, at: str, command: Sequence[str], home: Home, tags: dict[str, str]) -> int:
    parent, at = recording.started, str(at)
    started = RunStarted(
        parent.agent, "", tags=parent.tags | tags, origin="proxy", parent_run_id=recording.id, forked_at=at
    )
    fork = Fork(recording, at)
    if any(call.request.thread_link.conversation_id for call in fork.calls):
        _say(
            "Warning: the provider holds this conversation as the recording left it. "
            "So a live call sees the later steps too, and adds to them."
        )
    return _run_live(command, home, started, fork)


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
    if others := len(run.model_attempts) - len(run.spent):
        facts += f"; {count(others, 'more call')} paid for in other runs"
    _say(f"Recorded {run.id}: {run.status} ({run.reason}), {facts}")


def report(left_out: LeftOut) -> None:
    for line in left_out.lines():
        _say(line)


def _say(line: str) -> None:
    with suppress(OSError):  # a standing proxy outlives its terminal
        print(printable(line), file=sys.stderr)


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
    report(proxy.left_out)
    if proxy.stopped_by:
        raise proxy.stopped_by
    if playback and runs and not proxy.live_calls:
        err().print("No call went live: the recording answered them all. Fork at an earlier step.", style="yellow")
    if not runs:
        _say(f"Nothing was recorded: {_why_nothing(proxy.left_out)}")
    return shell_status(status)


def _why_nothing(left_out: LeftOut) -> str:
    if left_out.model_calls:
        return "no model call was in a format that harness reads."
    return (
        f"the proxy saw no model call. The program must take its base URL from one of {', '.join(URL_VARIABLES)}. "
        "If it sets its own, point that at `harness proxy --upstream URL`."
    )


def _run_behind(proxy: Proxy, command: Sequence[str]) -> int:
    with proxy.serving() as url:
        return run_program(command, proxy.variables(url), lambda: proxy.stopped_by)


def _outcome(status: int) -> Ending | None:
    if status < 0:
        return Ending("interrupted", "cancelled", f"The program was ended by signal {-status}.")
    return Ending("failed", _EXIT_STATUS, f"The program exited with status {status}.") if status else None
