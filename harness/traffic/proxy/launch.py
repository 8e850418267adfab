"""Run a program behind the proxy: live, forked at a step, or replayed. Each function blocks, on any thread."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.agent.spend import SharedBudget
from harness.cassette.mask.masker import Mask, Masker
from harness.cassette.recording import Recording
from harness.core.errors import Divergence, HarnessError, SetupError
from harness.core.home import Home
from harness.core.ids import new_ending
from harness.events import RunStarted
from harness.providers.table import PROVIDERS
from harness.runtime.protection import masks_for_new_text
from harness.traffic.invocation import PROXY_ATTRIBUTE, REPLAY, Invocation
from harness.traffic.proxy import startup
from harness.traffic.proxy.capture import Capture
from harness.traffic.proxy.forking import ProxyFork
from harness.traffic.proxy.playback import ProxyPlayback
from harness.traffic.proxy.program import Exit, Program, program_name, run_program
from harness.traffic.proxy.recorded_tools import NO_TOOLS, AllowedTools
from harness.traffic.proxy.server import Proxy
from harness.traffic.proxy.startup.harness_startup.hooks import REPLAY_VARIABLE
from harness.traffic.proxy.upstreams import Upstreams
from harness.traffic.run import Ending
from harness.traffic.unrecorded_requests import UnrecordedRequests

_STDERR_CHARS = 2800
_RESOURCE_VARIABLE = "OTEL_RESOURCE_ATTRIBUTES"


@dataclass(frozen=True)
class ProgramResult:
    runs: list[Recording]  # one for each turn, and none if it called no model
    exit: Exit
    live_calls: int
    unrecorded_requests: UnrecordedRequests
    stopped_by: HarnessError | None  # why the proxy ended the program


def record_program(
    program: Program,
    home: Home,
    tags: Mapping[str, str] | None = None,
    *,
    name: str | None = None,
    masks: Sequence[Mask] = (),
    budget: SharedBudget | None = None,
) -> ProgramResult:
    started = RunStarted(name or program_name(program.command), "", tags=dict(tags or {}), origin="proxy")
    return capture_program(program, Proxy(upstreams=Upstreams.from_environment(), budget=budget), home, started, masks)


def fork_program(
    program: Program,
    run: Recording,
    at: str,
    home: Home,
    tags: Mapping[str, str] | None = None,
    *,
    live_tools: AllowedTools = NO_TOOLS,
    masks: Sequence[Mask] = (),
    volatile: Sequence[Mask] = (),
    allow_masked: bool = False,
) -> ProgramResult:
    """The model calls and tool calls before step `at` of `run` are played back, and the rest are live."""
    masks = masks_for_new_text(run, masks, home, "its fork")
    fork = ProxyFork(run, at, masks, volatile, live_tools, unseal_in=home)
    if not allow_masked:
        fork.require_originals(home)
    return run_fork(program, fork, home, shared_tags(fork.runs) | dict(tags or {}), masks=masks)


def run_fork(
    program: Program,
    fork: ProxyFork,
    home: Home,
    tags: Mapping[str, str],
    *,
    masks: Sequence[Mask] = (),
    budget: SharedBudget | None = None,
) -> ProgramResult:
    run = fork.run
    if any(call.request.thread_link.conversation_id for call in fork.calls):
        raise SetupError(
            f"The provider holds the conversation of {run.id}, so a fork would see its later steps and add to them. "
            "Record a new run:\n  harness record -- COMMAND"
        )
    started = RunStarted(
        run.started.agent, "", tags=dict(tags), origin="proxy", parent_run_id=run.id, forked_at=fork.at
    )
    return capture_program(program, Proxy(fork, Upstreams.from_environment(), budget=budget), home, started, masks)


def replay_program(
    program: Program,
    run: Recording,
    live_tools: AllowedTools = NO_TOOLS,
    masks: Sequence[Mask] = (),
    volatile: Sequence[Mask] = (),
) -> Exit:
    """Raises Divergence, or SetupError rather than let a tool run that was not named. It leaves no run."""
    proxy = Proxy(ProxyPlayback(run, masks, volatile, live_tools))
    ended = _run_behind(proxy, program)
    require_faithful(proxy, ended)
    return ended


def require_faithful(proxy: Proxy, ended: Exit) -> None:
    """Raises unless the program made just the calls that the proxy had to play back."""
    assert proxy.playback
    if proxy.stopped_by:
        raise proxy.stopped_by
    try:
        proxy.playback.require_all_used()
    except Divergence as divergence:
        if ended.status and not ended.was_shown:
            divergence.explanation += f"\n{proxy.playback.masker.text(ended.stderr)[-_STDERR_CHARS:]}"
        raise


def capture_program(
    program: Program, proxy: Proxy, home: Home, started: RunStarted, masks: Sequence[Mask] = ()
) -> ProgramResult:
    """Keeps what passes the proxy as runs that begin like `started`."""
    runs: list[Recording] = []
    started.time = round(time.time(), 6)
    proxy.capture = capture = Capture(home, started, runs.extend, masks)
    capture.id_ending = new_ending()
    ended = _run_behind(proxy, program)
    folder = Path(program.cwd or Path.cwd()).resolve()
    folder = folder.relative_to(home.root.resolve()) if folder.is_relative_to(home.root.resolve()) else folder
    stderr = _end_of(ended.stderr, Masker(masks, home=home)) if ended.status else ""
    for event in Invocation(list(program.command), str(folder), ended.status, stderr).events():
        capture.note(event)
    capture.close(_outcome(ended.status))
    return ProgramResult(runs, ended, proxy.live_calls, proxy.unrecorded_requests, proxy.stopped_by)


def shared_tags(runs: Sequence[Recording]) -> dict[str, str]:
    """A run's other tags came in its requests' headers, and will come again."""
    return dict(sorted(set.intersection(*(set(run.started.tags.items()) for run in runs))))


def _run_behind(proxy: Proxy, program: Program) -> Exit:
    if proxy.playback:
        proxy.playback.tools.require_named()
    with proxy.serving() as url:
        path = [str(Path(startup.__file__).parent), program.env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))]
        variables = proxy.variables(url) | {"PYTHONPATH": os.pathsep.join(filter(None, path)), REPLAY_VARIABLE: ""}
        label = f"{PROXY_ATTRIBUTE}={proxy.capture.id_ending if proxy.capture and proxy.upstreams else REPLAY}"
        own = program.env.get(_RESOURCE_VARIABLE, os.environ.get(_RESOURCE_VARIABLE))
        variables[_RESOURCE_VARIABLE] = ",".join(filter(None, [own, label]))
        if not proxy.upstreams:
            variables[REPLAY_VARIABLE] = url
            # A call that still goes round the proxy cannot be paid for.
            given = {*os.environ, *program.env}
            variables |= {name: "replay" for each in PROVIDERS for name in each.key_variables if name in given}
        return run_program(program, variables, lambda: proxy.stopped_by)


def _end_of(stderr: str, masker: Masker) -> str:
    """It is masked before it is cut, and cut between words, so that no part of a secret is left unrecognised."""
    if len(stderr) <= _STDERR_CHARS:
        return stderr  # whoever stores it masks it
    end = masker.text(stderr)[-_STDERR_CHARS:]
    return end.partition("\n")[2] or end.partition(" ")[2]


def _outcome(status: int) -> Ending | None:
    if status < 0:
        return Ending("interrupted", "cancelled", f"The program was ended by signal {-status}.")
    return Ending("failed", "exit_status", f"The program exited with status {status}.") if status else None
