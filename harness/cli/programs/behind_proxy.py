"""Record, replay and fork a program behind the proxy. Each returns the exit status for the command."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer

from harness.cassette.calls import known_cost
from harness.cassette.locate import captured_with, last_to_end
from harness.cassette.mask.masker import Mask
from harness.cassette.recording import Recording
from harness.cli.output import err
from harness.core.formatting import count, dollars, printable
from harness.core.home import Home
from harness.traffic.invocation import Invocation
from harness.traffic.proxy.launch import ProgramResult, fork_program, record_program, replay_program
from harness.traffic.proxy.program import Program, shell_status
from harness.traffic.proxy.recorded_tools import AllowedTools, live_tools_option
from harness.traffic.proxy.upstreams import URL_VARIABLES
from harness.traffic.unrecorded_requests import UnrecordedRequests

NameOption = Annotated[str | None, typer.Option("--name", help="The agent's name in the recorded runs.")]


def record(command: Sequence[str], home: Home, tags: dict[str, str], name: str | None = None) -> int:
    return _conclude(record_program(Program(command), home, tags, name=name), home)


def fork(
    recording: Recording,
    at: str,
    command: Sequence[str],
    home: Home,
    tags: dict[str, str],
    live_tools: list[str] | bool,
    masks: Sequence[Mask] = (),
    volatile: Sequence[Mask] = (),
    allow_masked: bool = False,
) -> int:
    words = ["fork", str(recording.path if recording.path and recording.path.parent != home.runs else recording.id)]
    words += ["--at", at, *_options(masks, volatile), *["--allow-masked"] * allow_masked]
    allowed = AllowedTools(live_tools, live_tools_option(words, command))
    result = fork_program(
        Program(command),
        recording,
        at,
        home,
        tags,
        live_tools=allowed,
        masks=masks,
        volatile=volatile,
        allow_masked=allow_masked,
    )
    status = _conclude(result, home)
    if result.runs and not result.live_calls:
        err().print("No call went live: the recording answered them all. Fork at an earlier step.", style="yellow")
    return status


def replay(
    recording: Recording,
    command: Sequence[str],
    live_tools: list[str] | bool,
    masks: Sequence[Mask],
    volatile: Sequence[Mask],
) -> int:
    """Raises Divergence. The status is 0 if the program also ends as it did when it was recorded."""
    words = ["replay", str(recording.path or recording.id), *_options(masks, volatile)]
    allowed = AllowedTools(live_tools, live_tools_option(words, command))
    status = replay_program(Program(command), recording, allowed, masks, volatile).status
    runs = captured_with(recording)
    recorded = Invocation.of(runs).exit_status
    err().print(f"Replayed {count(sum(len(run.model_attempts) for run in runs), 'model call')} of {recording.id}.")
    if status == recorded:
        return 0
    err().print(f"The program exited with {shell_status(status)}, and with {shell_status(recorded)} when recorded.")
    return shell_status(status) or 1


def _options(masks: Sequence[Mask], volatile: Sequence[Mask]) -> list[str]:
    """A mask's pattern may be the secret itself, so it is not repeated."""
    return [*["--mask=REGEX"] * len(masks), *(f"--volatile={pattern}" for pattern in volatile)]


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


def _conclude(result: ProgramResult, home: Home) -> int:
    from harness.store.database import refresh  # no replay needs DuckDB

    if result.runs:
        announce(result.runs)
        refresh(home)
    report(result.unrecorded_requests)
    if result.stopped_by:
        raise result.stopped_by
    if not result.runs:
        _say(f"Nothing was recorded: {_why_nothing(result.unrecorded_requests)}")
    return shell_status(result.exit.status)


def _why_nothing(unrecorded_requests: UnrecordedRequests) -> str:
    if unrecorded_requests.model_calls:
        return "no model call was in a format that harness reads."
    return (
        f"the proxy saw no model call. The program must take its base URL from one of {', '.join(URL_VARIABLES)}. "
        "If it sets its own, point that at `harness proxy --upstream URL`."
    )
