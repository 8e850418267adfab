"""Get the decision on a call that needs approval, or leave the run waiting."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from harness.agent.effects import Halt, ToolJob
from harness.core.values import ToolCall
from harness.events import ApprovalAsked, ApprovalDecided, Warned
from harness.runtime.live.execution import call
from harness.runtime.recorder import Recorder

Decision = bool | str  # True approves, and False or a reason denies
Approver = Callable[[ToolCall], Decision | Awaitable[Decision | None] | None]  # None leaves the run waiting


@dataclass
class Approvals:
    """Where one run's decisions come from."""

    approver: Approver | None = None
    who: str | None = None
    given: Mapping[str, Decision] = field(default_factory=dict)  # to a resume, by address
    obstacles: Mapping[str, str] = field(default_factory=dict)  # why a waiting call cannot run now, by address
    _one_question_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def decide(self, job: ToolJob, recorder: Recorder, *, was_asked: bool) -> ApprovalDecided:
        """Raises a Halt if the call has to wait."""
        asked = None if was_asked else recorder.emit(ApprovalAsked(job.call, at=job.at))
        decision = self.given.get(job.at)
        if decision is None and self.approver:
            async with self._one_question_at_a_time:
                decision = await call(partial(self.approver, job.call))
        if decision is True and job.at in self.obstacles:
            recorder.emit(Warned("approval_refused", self.obstacles[job.at], at=job.at))
            decision = None
        if decision is None:
            if asked and asked.masked and not job.delegate:
                told = f"The input of {job.call.name} is masked, so it cannot run after a resume. Approve it at once."
                recorder.emit(Warned("masked_input", told, at=job.at))
            raise waiting_for(job.call, job.at)
        note = decision if isinstance(decision, str) else ""
        recorder.emit(decided := ApprovalDecided(decision is True, note, self.who, at=job.at))
        return decided


def waiting_for(call: ToolCall, at: str) -> Halt:
    return Halt("waiting", "approval", f"The call to {call.name} at {at} waits for approval.")
