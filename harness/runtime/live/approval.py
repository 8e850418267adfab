"""Get the decision on a call that needs approval, or leave the run waiting.

A kept file or a fork can hold a copy of a waiting call. So whoever settles one first creates a file for it in
`traces/approvals/`, which only one can do. It names that cassette, and gets a second line once the decision is in it.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness.agent.effects import Halt, ToolJob
from harness.core import address
from harness.core.files import create_once
from harness.core.home import Home
from harness.core.jsonio import fingerprint
from harness.core.threads import in_a_thread
from harness.core.values import ToolCall
from harness.events import ApprovalAsked, ApprovalDecided, Event, ModelReplied, RunStarted, Warned
from harness.runtime.live.execution import call
from harness.runtime.recorder import Recorder

Decision = bool | str  # True approves, and False or a reason denies
Approver = Callable[[ToolCall], Decision | Awaitable[Decision | None] | None]  # None leaves the run waiting

_RECORDED = "recorded\n"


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


@dataclass(frozen=True)
class Claim:
    """One cassette's claim to settle one call of a model."""

    home: Home
    path: Path
    claimant: str

    @classmethod
    def of(cls, events: Sequence[Event], at: str, cassette: Path | None, home: Home) -> Claim:
        where = os.path.relpath(cassette, home.root) if cassette else ""
        return cls(home, home.approvals / call_key(events, at), f"{events[0].run_id} {where}\n")

    def rival(self, *, has_decision: bool = False) -> str | None:
        """The id of the run that settled the call, unless that is this very cassette."""
        holder = self.path.read_text(encoding="utf-8") if self.path.is_file() else self.claimant
        is_ours = holder == self.claimant or (has_decision and holder == self.claimant + _RECORDED)
        return None if is_ours else holder.partition(" ")[0]

    def rivals_cassette(self) -> Path | None:
        if self.rival(has_decision=True) is None:
            return None
        return self.home.root / self.path.read_text(encoding="utf-8").splitlines()[0].partition(" ")[2]

    def take(self, *, has_decision: bool) -> str | None:
        self.home.prepare(self.home.approvals)
        create_once(self.path, self.claimant.encode())
        return self.rival(has_decision=has_decision)

    def confirm(self) -> None:
        with self.path.open("a") as file:
            file.write(_RECORDED)


def call_key(events: Sequence[Event], at: str) -> str:
    """The same for all copies of a call, since a copied reply keeps its id."""
    replies = (each for each in reversed(events) if isinstance(each, ModelReplied) and each.at == address.parent(at))
    return fingerprint([next(replies, ModelReplied(None, id=events[0].run_id)).id, at])


def turns_that_asked(home: Home, after_run_id: str) -> list[str]:
    """The runs that followed this one and asked for approval, in the order in which they first did."""
    path = home.approvals / f"after-{after_run_id}"
    return list(dict.fromkeys(path.read_text().split())) if path.is_file() else []


def _note_asking_turn(home: Home, after_run_id: str, run_id: str) -> None:
    with (home.prepare(home.approvals) / f"after-{after_run_id}").open("a") as file:
        file.write(f"\n{run_id}\n")


def waiting_for(call: ToolCall, at: str) -> Halt:
    return Halt("waiting", "approval", f"The call to {call.name} at {at} waits for approval.")
