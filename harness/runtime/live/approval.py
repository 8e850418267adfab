"""Get the decision on a call that needs approval, or leave the run waiting."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from harness.agent.effects import Halt, ToolJob
from harness.cassette.claims import Claim
from harness.core.home import Home
from harness.core.threads import in_a_thread
from harness.core.values import ToolCall
from harness.events import ApprovalAsked, ApprovalDecided, RunStarted, Warned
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
    home: Home | None = None  # None for trials and replays, which settle nothing
    _one_question_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def decide(
        self, job: ToolJob, recorder: Recorder, was_asked: bool, earlier: ApprovalDecided | None
    ) -> ApprovalDecided:
        """Raises a Halt if the call has to wait. `earlier` is a decision that the cassette already holds."""
        if earlier and not (earlier.approved and self.home):
            return earlier
        decision = True if earlier else await self._ask(job, recorder, was_asked)
        claim = Claim.of(recorder.events, job.at, recorder.path, self.home) if self.home else None
        if claim and (other := await in_a_thread(partial(claim.take, has_decision=earlier is not None))):
            decided = ApprovalDecided(False, f"It was already settled in run {other}.", at=job.at)
        elif earlier:
            return earlier
        else:
            note = decision if isinstance(decision, str) else ""
            decided = ApprovalDecided(decision is True, note, self.who, at=job.at)
        recorder.emit(decided)
        if claim and not other:
            claim.confirm()
        return decided

    async def _ask(self, job: ToolJob, recorder: Recorder, was_asked: bool) -> Decision:
        if not was_asked:
            recorder.emit(ApprovalAsked(job.call, at=job.at))
            if self.home and isinstance(started := recorder.events[0], RunStarted) and started.after_run_id:
                _note_asking_turn(self.home, started.after_run_id, started.run_id)
        decision = self.given.get(job.at)
        if decision is None and self.approver:
            async with self._one_question_at_a_time:
                decision = await call(partial(self.approver, job.call))
        if decision is True and job.at in self.obstacles:
            recorder.emit(Warned("approval_refused", self.obstacles[job.at], at=job.at))
            decision = None
        if decision is None:
            raise waiting_for(job.call, job.at)
        return decision


def turns_that_asked(home: Home, after_run_id: str) -> list[str]:
    """The runs that followed this one and asked for approval, in the order in which they first did."""
    path = home.approvals / f"after-{after_run_id}"
    return list(dict.fromkeys(path.read_text().split())) if path.is_file() else []


def _note_asking_turn(home: Home, after_run_id: str, run_id: str) -> None:
    with (home.prepare(home.approvals) / f"after-{after_run_id}").open("a") as file:
        file.write(f"\n{run_id}\n")


def waiting_for(call: ToolCall, at: str) -> Halt:
    return Halt("waiting", "approval", f"The call to {call.name} at {at} waits for approval.")
