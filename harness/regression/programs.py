"""A kept program as a regression test: replay it, take a change in, or record it again."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from harness.cassette.locate import turns_up_to
from harness.cassette.mask.masker import Mask
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.core.background import wait_for
from harness.core.errors import CassetteError, Divergence
from harness.core.home import Home
from harness.evals.programs import ProgramAgent, answering_run
from harness.events import RunStarted
from harness.regression.behaviour import behaviour_change
from harness.regression.causes import cause_of
from harness.regression.deps import DepsFactory
from harness.regression.suite import Verdict, shown_path, verdict_on
from harness.runtime.keep import holds_good_runs, readable_runs, store
from harness.runtime.replay import ReplayMode
from harness.runtime.wiring import Caller
from harness.traffic.invocation import Invocation
from harness.traffic.proxy.forking import ProxyAccept
from harness.traffic.proxy.launch import (
    ProgramResult,
    capture_program,
    replay_program,
    require_faithful,
    shared_tags,
)
from harness.traffic.proxy.playback import ProxyPlayback
from harness.traffic.proxy.program import Exit, Program, program_name, shell_status
from harness.traffic.proxy.recorded_tools import NO_TOOLS, AllowedTools, live_tools_option
from harness.traffic.proxy.server import Proxy
from harness.traffic.proxy.upstreams import Upstreams


@dataclass
class KeptProgram:
    path: Path
    home: Home
    record: Literal["missing", "diverged", "all"] | None = None
    accept: bool = False
    live_tools: AllowedTools = NO_TOOLS
    masks: Sequence[Mask] = ()
    volatile: Sequence[Mask] = ()
    divergence: Divergence | None = field(default=None, init=False)  # also one that was accepted or recorded anew
    before: list[Recording] = field(default_factory=list, init=False)
    after: list[Recording] = field(default_factory=list, init=False)  # what `save` writes, if anything

    @property
    def is_untried(self) -> bool:
        return any(run.started.untried for run in self.after or self.before)

    def run(self, program: Program) -> Exit:
        if not (self.record or self.path.exists()):
            raise CassetteError(f"There is no {self.path}. Record it with `pytest --harness-record=missing`.")
        if self.record == "all" or not self.path.exists():
            self.before = readable_runs(self.path)
            return self._record(program, None)
        self.before = read(self.path).runs
        if not self.before:
            raise CassetteError(f"{self.path} holds no run.")
        try:  # strictly first, to spare a cassette that still matches
            return self._same_end(replay_program(program, self.before[-1], self.live_tools, self.masks, self.volatile))
        except Divergence as divergence:
            self.divergence = divergence
            if self.record == "diverged":
                playback = ProxyPlayback(self.before[-1], self.masks, self.volatile, self.live_tools, goes_live=True)
                return self._record(program, None if playback.hides_users_text else playback)
            if self.accept:
                return self._accept(program)
            raise

    def save(self) -> None:
        """For a test that has passed. It can pass on a run that only met an outage, which replaces no good one."""
        if (bad := next((run for run in self.after if run.went_badly), None)) and holds_good_runs(self.path):
            raise CassetteError(f"{self.path} stays as it was, since the new recording is {bad.status}: {bad.detail}")
        if self.after:
            store(self.path, self.after, self.masks)

    def _record(self, program: Program, playback: ProxyPlayback | None) -> Exit:
        result = self._capture(program, Proxy(playback, Upstreams.from_environment()))
        if result.stopped_by:
            raise result.stopped_by
        if not result.runs:
            raise CassetteError(f"No model call came from {shlex.join(program.command)}.\n{result.exit.stderr}")
        self.after = result.runs
        return result.exit

    def _accept(self, program: Program) -> Exit:
        proxy = Proxy(ProxyAccept(self.before[-1], self.masks, self.volatile, self.live_tools))
        result = self._capture(program, proxy)
        require_faithful(proxy, result.exit)
        self._same_end(result.exit)
        self.after = result.runs
        return result.exit

    def _capture(self, program: Program, proxy: Proxy) -> ProgramResult:
        name = self.before[0].started.agent if self.before else program_name(program.command)
        tags = shared_tags(self.before) if self.before else {}
        started = RunStarted(name, "", tags=tags, origin="test", untried=not proxy.upstreams)
        return capture_program(program, proxy, self.home, started, self.masks)

    def _same_end(self, ended: Exit) -> Exit:
        if (recorded := Invocation.of(self.before).exit_status) == ended.status:
            return ended
        said = f"The program exited with {shell_status(ended.status)}, and with {shell_status(recorded)} when recorded."
        raise Divergence(str(self.before[-1].steps), "outcome", recorded, ended.status, said)


def check_programs(
    paths: Sequence[Path], program: ProgramAgent, deps: DepsFactory, mode: ReplayMode, caller: Caller
) -> list[Verdict]:
    verdicts = []
    for path in paths:
        allowed = AllowedTools(mode.live_tools, live_tools_option(["test", shown_path(path)], program.command))
        kept = KeptProgram(path, caller.home, None, mode.accept, allowed, caller.masks, caller.volatile)
        with verdict_on(path) as verdict:
            verdicts.append(verdict)
            if why := why_not_of(program, runs := read(path).runs, is_named_alone=len(paths) == 1):
                verdict.outcome, verdict.message = "skipped", why
                continue
            if not runs:
                raise CassetteError(f"{path} holds no run.")
            world = wait_for(deps.make(shared_tags(runs)))
            kept.run(program.asked_again(turns_up_to(answering_run(runs), caller.home), world))
            kept.save()
            verdict.untried = kept.is_untried
            if kept.divergence:
                verdict.outcome, verdict.cause = "accepted", cause_of(kept.divergence)
                verdict.message = behaviour_change(kept.before, kept.after)
    return verdicts


def why_not_of(program: ProgramAgent, runs: Sequence[Recording], *, is_named_alone: bool) -> str | None:
    """Among several cassettes, a command takes those that were recorded with its arguments."""
    if not all(run.started.foreign and "requests" not in run.started.lacks for run in runs):
        return "It is no recording of a program."
    if not (is_named_alone or program.may_have_been(recorded := Invocation.of(runs).command)):
        return f"It was recorded from {shlex.join(map(str, recorded)) or 'another command'}. Name it alone to run it."
    return None
