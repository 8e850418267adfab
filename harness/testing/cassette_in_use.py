"""A test's cassette. While it is in use, every agent run in the process is replayed from it or recorded into it."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from harness.agent.config import AgentConfig
from harness.cassette.mask.masker import Mask
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import CassetteError, Divergence, HarnessError, SetupError
from harness.core.formatting import count, shorten
from harness.core.values import Limits
from harness.formats.base import as_text
from harness.regression.suite import replay_or_accept
from harness.runtime.agent import Runner, runners
from harness.runtime.decisions import Decisions, by_address
from harness.runtime.fork import fork
from harness.runtime.keep import holds_good_runs, readable_runs, store
from harness.runtime.live.approval import Decision
from harness.runtime.live.tool_calls import AlreadyRun
from harness.runtime.protection import hides_users_text, read_by_the_model
from harness.runtime.recorded.cut import can_fork_at, cut, stage
from harness.runtime.recorded.difference import resembles
from harness.runtime.recorded.live_tools import not_run
from harness.runtime.replay import ReplayMode, replay
from harness.runtime.resume import resume
from harness.runtime.run import Run, recording_of
from harness.runtime.scope import current_scope
from harness.runtime.start import start
from harness.runtime.task import Task
from harness.runtime.wiring import Caller

Record = Literal["missing", "diverged", "all"]


@dataclass
class CassetteInUse:
    path: Path
    how_to_record: str  # a command, less its --harness-record
    record: Record | None = None
    accept: bool = False
    live_tools: Collection[str] | bool = False
    masks: Sequence[Mask] = ()
    volatile: Sequence[Mask] = ()
    error: HarnessError | None = field(default=None, init=False)  # kept, since application code may swallow it

    def __post_init__(self) -> None:
        self._exists = self.path.is_file()
        self._before = read(self.path).runs if self._exists and self.record != "all" else []
        self._goes_live = self.record == "all" or (self.record is not None and not self._exists)
        self._unused = list(self._before)
        self._replayed: dict[str, tuple[Recording, int]] = {}  # by id: the run, and how often it has been resumed
        self._after: dict[str, Recording] = {}  # what the cassette would hold now
        self.not_run: list[str] = []  # live tools' calls whose input is masked
        self.changes: list[tuple[Recording | None, Recording | None]] = []  # before and after a rewrite
        self._already_run: dict[str, AlreadyRun] = defaultdict(dict)  # a run may be replayed several times over
        self._has_changed = False
        self._lock = threading.Lock()
        self._runner = Runner(self._start, self._resume, self._fork)

    @property
    def is_untried(self) -> bool:
        return any(recording.started.untried for recording in self._after.values())

    @property
    def tool_names(self) -> set[str]:
        return {name for recording in self._after.values() for name in recording.tool_names}

    @property
    def ran_no_tool_code(self) -> bool:
        is_live = self.live_tools if isinstance(self.live_tools, bool) else self.tool_names & set(self.live_tools)
        return bool(self._replayed) and not is_live

    def insert(self) -> None:
        runners.append(self._runner)

    def eject(self) -> None:
        runners.remove(self._runner)

    def finish(self) -> None:
        """For a test that has passed so far. Raises if it should not have, and saves what was recorded."""
        if self.error:
            raise self.error
        unused = [each for each in self._unused if not (each.started.outer_run_id or each.started.foreign)]
        unused += [whole for whole, resumes in self._replayed.values() if stage(whole, resumes + 1)]
        if unused and self.record != "diverged":
            prompts = ", ".join(repr(shorten(as_text(each.started.prompt), 60)) for each in unused)
            why = f"The test left {count(len(unused), 'recorded run')} of {self.path} unused or unfinished: {prompts}"
            self.error = Divergence("1", "runs", len(self._before), len(self._after), why)
            raise self.error
        if self._after and (self._has_changed or unused):
            self._refuse_to_worsen()
            inner = [each for each in self._unused if each.started.outer_run_id in self._after]
            before, after = readable_runs(self.path), [*self._after.values(), *inner]
            store(self.path, after, self.masks)
            self.changes = list(zip_longest(before, read(self.path).runs)) if before else []

    async def _start(self, agent: AgentConfig, task: Task, caller: Caller) -> Run:
        caller = replace(caller, masks=self.masks, volatile=self.volatile, under_test=True)
        if self._goes_live:
            return self._note(await start(agent, task, caller))
        for waiting in {task.after.id} if task.after else task.left_waiting():
            if waiting in self._after:
                self._after[waiting].continued_by = "the next turn"
        recording = self._claim(agent, task, caller)
        caller = replace(caller, already_run=self._already_run[recording.id] if recording else None)
        if self.record != "diverged":
            return await self._replay(recording, 0, agent, caller, task)
        try:  # quietly first, so that a caller's listener sees one run and not two halves
            run = await self._replay(recording, 0, agent, replace(caller, on_event=None), task, remember=False)
        except Divergence as divergence:
            return self._note(await self._go_live(recording, divergence.step, agent, caller, task))
        return await replay(recording_of(run), agent, caller) if caller.on_event else run

    async def _resume(
        self, recording: Recording, agent: AgentConfig, caller: Caller, limits: Limits | None, decisions: Decisions
    ) -> Run:
        caller = replace(caller, masks=self.masks, volatile=self.volatile, under_test=True)
        if recording.id in self._replayed:
            whole, resumes = self._replayed[recording.id]
            given = by_address(decisions, self._after[recording.id])
            self._require_same_decisions(given, stage(whole, resumes + 1))
            caller = replace(caller, already_run=self._already_run[recording.id])
            return await self._replay(whole, resumes + 1, agent, caller, None)
        if self.record is None:
            raise self._fail(SetupError(f"Run {recording.id} is not from {self.path}, so resuming it would go live."))
        return self._note(await resume(recording, agent, caller, limits, decisions))

    def _require_same_decisions(self, given: Mapping[str, Decision], resumed: Recording | None) -> None:
        for at, decision in given.items() if resumed else ():
            decided = resumed.calls[at].decided if resumed else None
            if not decided or decided.approved != (decision is True):
                was = "left waiting" if not decided else "approved" if decided.approved else "denied"
                why = f"The call at {at} was {was}, and the test now {'approves' if decision is True else 'denies'} it."
                why += f" To record: {self.how_to_record} --harness-record=all"
                raise self._fail(Divergence(address.parent(at), "approve", decided and decided.approved, decision, why))

    async def _fork(self, *arguments: Any, **settings: Any) -> Run:
        raise self._fail(SetupError("A fork goes live, so it cannot be made under @pytest.mark.cassette."))

    def _claim(self, agent: AgentConfig, task: Task, caller: Caller) -> Recording | None:
        """By agent, conversation and prompt where that settles it, since concurrent runs start in any order."""
        conversation_id = task.after.conversation_id if task.after else ""

        def distance(recording: Recording) -> tuple[bool, ...]:
            started = recording.started
            is_nested = started.outer_run_id is not None
            return (
                is_nested != bool(current_scope().run_id),
                started.agent != agent.name,
                started.conversation_id != conversation_id,
                not resembles(started.prompt, task.prompt),
                started.history != task.history and not resembles(started.history.messages(), task.history.messages()),
                not caller.text_tags.items() <= started.tags.items(),
            )

        with self._lock:
            found = min(self._unused, key=distance, default=None)
            self._unused = [each for each in self._unused if each is not found]
        return found

    async def _replay(
        self,
        whole: Recording | None,
        resumes: int,
        agent: AgentConfig,
        caller: Caller,
        task: Task | None,
        *,
        remember: bool = True,
    ) -> Run:
        try:
            recording = whole and stage(whole, resumes)
            if not (whole and recording):
                raise self._nothing_to_replay(agent)
            today = task.start(agent, caller) if task else None
            mode = ReplayMode(self.live_tools, accept=self.accept)
            run, accepted = await replay_or_accept(recording, agent, caller, mode, today)
        except HarnessError as error:
            if isinstance(error, Divergence):
                what, option = ("it again", "all") if resumes else ("from here on", "diverged")
                error.explanation += f"\nTo record {what}: {self.how_to_record} --harness-record={option}"
            raise self._fail(error) if remember else error from None
        self.not_run += [each for each in not_run(recording_of(run)) if each not in self.not_run]
        if accepted:  # the next resume builds on the change
            recording, self._has_changed = recording_of(run), True
            whole = replace(
                whole, started=recording.started, events=recording.events + whole.events[len(recording.events) :]
            )
        self._replayed[whole.id], self._after[whole.id] = (whole, resumes), recording
        return run

    async def _go_live(
        self, recording: Recording | None, at: str, agent: AgentConfig, caller: Caller, task: Task
    ) -> Run:
        if recording and at != "1" and can_fork_at(recording, at):
            copied = cut(recording, at, {}).events
            if not hides_users_text(recording, read_by_the_model(copied)):
                return await fork(recording, at, agent, caller, task=task)
        return await start(agent, task, caller)

    def _nothing_to_replay(self, agent: AgentConfig) -> HarnessError:
        if not self._exists:
            return CassetteError(f"There is no {self.path}. Record it: {self.how_to_record} --harness-record=missing")
        why = f"The test runs or resumes {agent.name} once more than {self.path} holds."
        return Divergence("1", "runs", len(self._before), len(self._before) + 1, why)

    def _note(self, run: Run) -> Run:
        self._after[run.id], self._has_changed = recording_of(run), True
        return run

    def _fail(self, error: HarnessError) -> HarnessError:
        self.error = self.error or error
        return error

    def _refuse_to_worsen(self) -> None:
        """A test can pass on a run that only met an outage."""
        bad = next((each for each in self._after.values() if each.went_badly), None)
        if bad and holds_good_runs(self.path):
            raise CassetteError(
                f"{self.path} stays as it was, since the new run {bad.id} is {bad.status}: {bad.detail} "
                "If that is what the test is about, delete the file first."
            )
