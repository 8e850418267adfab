"""Run today's code of some tools during a replay, and compare what they return with the recording."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from harness.agent.effects import ToolJob
from harness.cassette.mask import Masker
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import Divergence
from harness.events import ApprovalDecided, ToolFinished, Warned
from harness.runtime.live.effects import window_of
from harness.runtime.live.execution import OnError
from harness.runtime.live.tool_calls import Past, ToolCalls
from harness.runtime.recorded.difference import compare
from harness.runtime.recorder import Recorder

if TYPE_CHECKING:
    from harness.runtime.recorded.strict import Replayed

_NEVER_RAN = ("denied", "unknown_outcome", "masked_input", "unknown_tool", "cut_off")
_NOT_RUN = "live_tool_not_run"


def not_run(replayed: Recording) -> list[str]:
    """What to tell of the calls that were to run live, and could not."""
    return [event.message for event in replayed.all(Warned) if event.kind == _NOT_RUN]


class LiveTools:
    def __init__(self, names: Collection[str] | None, masker: Masker, on_error: OnError | None = None) -> None:
        """`names` is None for all of them."""
        self._names, self._masker = names, masker
        self.calls = ToolCalls(Recorder("", masker), on_error=on_error)

    async def compare(self, job: ToolJob, recorded: ToolFinished, replay: Replayed) -> None:
        name, before = job.call.name, recorded.result
        is_named = self._names is None or name in self._names
        if not is_named or job.delegate or recorded.edited or before.error in _NEVER_RAN:
            return
        past = Past(masked=replay.tape.past(job.at).masked, decided=ApprovalDecided(True))
        now = await self.calls.call(job, window_of(job.agent), past)
        if now.error == "masked_input":
            said = f"{name} was not run at {job.at}: its input is masked."
            replay.play([Warned(_NOT_RUN, said, at=job.at, run_id=recorded.run_id, time=recorded.time)])
            return
        step, field = address.parent(job.at), f"result of {name}"
        try:
            compare(step, field, before.output, self._masker.value(now.output))
            compare(step, f"error of {name}", before.error, now.error)
        except Divergence as divergence:
            divergence.explanation += f"\n{self._masker.text(now.traceback)}" if now.traceback else ""
            raise
