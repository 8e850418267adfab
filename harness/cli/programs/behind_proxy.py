"""Record, replay and fork a program behind the proxy. Each returns the exit status for the command."""

from __future__ import annotations

import os
import shlex
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from harness.analysis.transcript import Step, steps
from harness.cassette.calls import known_cost
from harness.cassette.locate import last_to_end
from harness.cassette.mask.masker import MASKED, Mask
from harness.cassette.recording import Recording
from harness.cli.output import err
from harness.core.errors import SetupError
from harness.core.formatting import count, dollars, printable
from harness.core.home import Home
from harness.events import RunStarted, ValueRecorded
from harness.providers.table import PROVIDERS
from harness.traffic.proxy.capture import Capture
from harness.traffic.proxy.playback import ProxyFork, ProxyPlayback
from harness.traffic.proxy.program import program_name, run_program, shell_status
from harness.traffic.proxy.server import Proxy
from harness.traffic.proxy.startup import sitecustomize
from harness.traffic.proxy.upstreams import URL_VARIABLES, Upstreams
from harness.traffic.run import Ending
from harness.traffic.unrecorded_requests import UnrecordedRequests

NameOption = Annotated[str | None, typer.Option("--name", help="The agent's name in the recorded runs.")]

_EXIT_STATUS = "exit_status"


def record_program(command: Sequence[str], home: Home, tags: dict[str, str], name: str | None = None) -> int:
    return _run_live(command, home, RunStarted(name or program_name(command), "", tags=tags, origin="proxy"))


def fork_program(
    recording: Recording,
    at: str,
    command: Sequence[str],
    home: Home,
    tags: dict[str, str],
    live_tools: list[str] | bool,
) -> int:
    fork = ProxyFork(recording, at)
    runs = fork.runs
    shared = dict(set.intersection(*(set(run.started.tags.items()) for run in runs)))  # the others came in headers
    started = RunStarted(
        recording.started.agent, "", tags=shared | tags, origin="proxy", parent_run_id=recording.id, forked_at=at
    )
    before = {(call.run.id, call.event.at) for call in fork.before}
    copied = (step for run in runs for step in steps(run).values() if (run.id, step.at) in before)
    _require_named(copied, live_tools, ["fork", recording.id, "--at", at], command)
    if any(call.request.thread_link.conversation_id for call in fork.calls):
        raise SetupError(
            f"The provider holds the conversation of {recording.id}, so a fork would see its later steps and add to "
            f"them. Record a new run:\n  {shlex.join(['harness', 'record', '--', *command])}"
        )
    return _run_live(command, home, started, fork)


def replay_program(
    recording: Recording,
    command: Sequence[str],
    live_tools: list[str] | bool,
    masks: Sequence[Mask],
    volatile: Sequence[Mask],
) -> int:
    """Raises Divergence. The status is 0 if the program also ends as it did when it was recorded."""
    playback = ProxyPlayback(recording, masks, volatile)
    runs = playback.runs
    played = (step for run in runs for step in steps(run).values())
    _require_named(played, live_tools, ["replay", str(recording.path or recording.id)], command)
    proxy = Proxy(playback)
    status = _run_behind(proxy, command)
    if proxy.stopped_by:
        raise proxy.stopped_by
    playback.require_all_used()
    recorded = next((e.value for run in runs for e in run.all(ValueRecorded) if e.name == _EXIT_STATUS), 0)
    err().print(f"Replayed {count(len(playback.calls), 'model call')} of {recording.id}.")
    if status == recorded:
        return 0
    err().print(f"The program exited with {shell_status(status)}, and with {shell_status(recorded)} when recorded.")
    return shell_status(status) or 1


def _require_named(played: Iterable[Step], allowed: list[str] | bool, words: list[str], command: Sequence[str]) -> None:
    """A program that is given a recorded reply runs the tools that it calls, and nothing here can stop it."""
    calls = [call for step in played if step.turn for call in step.turn.calls]
    if masked := next((call for call in calls if MASKED in str(call.input)), None):
        raise SetupError(
            f"The program would really run {masked.name}, with {MASKED} in its input. Fork at or before that call's "
            f"step, or replay without the program:\n  {shlex.join(['harness', 'replay', words[1]])}"
        )
    names = list(dict.fromkeys(call.name for call in calls))
    if allowed is not True and (unnamed := [name for name in names if name not in (allowed or ())]):
        works = shlex.join(["harness", *words, "--live-tools", ",".join(names), "--", *command])
        raise SetupError(f"The program would really run {', '.join(unnamed)} again. If that is safe:\n  {works}")


def announce(runs: Sequence[Recording]) -> None:
    spent, last = [attempt for run in runs for attempt in run.spent], last_to_end(runs)
    facts = f"{count(len(spent), 'model call')}, {dollars(known_cost(spent), sum(run.unpriced_calls for run in runs))}"
    if others := sum(len(run.model_attempts) for run in runs) - len(spent):
        facts += f"; {count(others, 'more call')} paid for in other runs"
    if len(runs) > 1:
        facts += f"; {count(len(runs), 'turn')} of {count(len({run.conversation_id for run in runs}), 'conversation')}"
    _say(f"Recorded {last.id}: {last.status} ({last.reason}), {facts}")


def report(unrecorded_requests: UnrecordedRequests) -> None:
    for line in unrecorded_requests.lines():
        _say(line)


def _say(line: str) -> None:
    with suppress(OSError):  # a standing proxy outlives its terminal
        print(printable(line), file=sys.stderr)


def _run_live(command: Sequence[str], home: Home, started: RunStarted, playback: ProxyPlayback | None = None) -> int:
    from harness.store.database import refresh  # no replay needs DuckDB

    runs: list[Recording] = []
    upstreams = Upstreams.from_environment()
    started.time = round(time.time(), 6)
    capture = Capture(home, started, runs.extend)
    proxy = Proxy(playback, upstreams, capture)
    status = _run_behind(proxy, command)
    capture.note(ValueRecorded(_EXIT_STATUS, status))
    capture.close(_outcome(status))
    if runs:
        announce(runs)
        refresh(home)
    report(proxy.unrecorded_requests)
    if proxy.stopped_by:
        raise proxy.stopped_by
    if playback and runs and not proxy.live_calls:
        err().print("No call went live: the recording answered them all. Fork at an earlier step.", style="yellow")
    if not runs:
        _say(f"Nothing was recorded: {_why_nothing(proxy.unrecorded_requests)}")
    return shell_status(status)


def _why_nothing(unrecorded_requests: UnrecordedRequests) -> str:
    if unrecorded_requests.model_calls:
        return "no model call was in a format that harness reads."
    return (
        f"the proxy saw no model call. The program must take its base URL from one of {', '.join(URL_VARIABLES)}. "
        "If it sets its own, point that at `harness proxy --upstream URL`."
    )


def _run_behind(proxy: Proxy, command: Sequence[str]) -> int:
    with proxy.serving() as url:
        variables = proxy.variables(url)
        if not proxy.upstreams:
            path = [str(Path(sitecustomize.__file__).parent), os.environ.get("PYTHONPATH")]
            variables |= {"PYTHONPATH": os.pathsep.join(filter(None, path)), sitecustomize.URL_VARIABLE: url}
            # A call that still goes round the proxy cannot be paid for.
            variables |= {name: "replay" for each in PROVIDERS for name in each.key_variables if name in os.environ}
        return run_program(command, variables, lambda: proxy.stopped_by)


def _outcome(status: int) -> Ending | None:
    if status < 0:
        return Ending("interrupted", "cancelled", f"The program was ended by signal {-status}.")
    return Ending("failed", _EXIT_STATUS, f"The program exited with status {status}.") if status else None
