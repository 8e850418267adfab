"""Run today's code of some tools on recorded calls, and compare what they return with the recording."""

from __future__ import annotations

from collections.abc import Collection

from harness.agent.config import AgentConfig
from harness.agent.effects import ToolJob
from harness.cassette.mask.masker import Masker
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import Divergence, SetupError
from harness.core.values import ToolResult
from harness.events import NEVER_RAN, ApprovalDecided, Warned
from harness.runtime.live.effects import window_of
from harness.runtime.live.execution import OnError
from harness.runtime.live.tool_calls import AlreadyRun, CallSoFar, ToolCalls, key_of
from harness.runtime.recorded.checks import Checks
from harness.runtime.recorder import Recorder

# Today's code may take an input that was invalid, so that call is tried again.
_NOTHING_TO_COMPARE = NEVER_RAN - {"invalid_input"} | {"unknown_outcome"}
_NOT_RUN = "live_tool_not_run"


def not_run(replayed: Recording) -> list[str]:
    """What to tell of the calls that were to run live, and could not."""
    return [event.message for event in replayed.all(Warned) if event.kind == _NOT_RUN]


def known_names(wanted: Collection[str], agent: AgentConfig, recording: Recording) -> set[str]:
    names = {wanted} if isinstance(wanted, str) else set(wanted)
    known = {tool.name for member in agent.family() for tool in member.own_tools} | recording.tool_names
    if unknown := sorted(names - known):
        raise SetupError(f"There is no tool {unknown[0]!r} to run live. The tools are: {', '.join(sorted(known))}.")
    return names


class LiveTools:
    def __init__(
        self,
        names: Collection[str] | None,
        masker: Masker,
        checks: Checks,
        on_error: OnError | None = None,
        already_run: AlreadyRun | None = None,
    ) -> None:
        """`names` is None for all of them. What runs is added to `already_run`, and what is there does not run."""
        self._names, self._masker, self._checks, self._already_run = names, masker, checks, already_run
        self.calls = ToolCalls(Recorder("", masker), on_error=on_error, already_run=already_run)

    async def run(self, job: ToolJob, recording: Recording) -> Warned | None:
        """Raises a Divergence if the result differs. Returns a warning if the call could not be made."""
        name, recorded = job.call.name, recording.final_result(job.at)
        is_named = self._names is None or name in self._names
        if (
            not (is_named and recorded)
            or job.delegate
            or recorded.edited
            or recorded.result.error in _NOTHING_TO_COMPARE
        ):
            return None
        approved = CallSoFar(masked=CallSoFar.of(recording, job.at).masked, decided=ApprovalDecided(True))
        now = await self.calls.call(job, window_of(job.agent), approved)
        if now.error == "masked_input":
            said = f"{name} was not run at {job.at}: its input is masked."
            return Warned(_NOT_RUN, said, at=job.at, run_id=recorded.run_id, time=recorded.time)
        if self._already_run is not None:
            self._already_run[key_of(job)] = now
        self._compare(job, recorded.result, now)
        return None

    def _compare(self, job: ToolJob, before: ToolResult, now: ToolResult) -> None:
        step, name = address.parent(job.at), job.call.name
        try:
            self._checks.same(step, f"result of {name}", before.output, now.output)
            self._checks.same(step, f"error of {name}", before.error, now.error)
        except Divergence as divergence:
            divergence.explanation += f"\n{self._masker.text(now.traceback)}" if now.traceback else ""
            raise
