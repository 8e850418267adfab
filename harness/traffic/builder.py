"""Model calls as conversations, with a run for each turn: for the proxy, vcrpy files, spans and transcripts."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from msgspec import structs

from harness.cassette.mask.masker import Masker
from harness.cassette.reader import Cassette
from harness.cassette.recording import Recording
from harness.events import ModelRequested, RunStarted
from harness.providers.prices import Prices
from harness.runtime.recorder import Recorder
from harness.traffic.conversations import Conversation, Conversations, ConversationStep
from harness.traffic.requests import without_credentials
from harness.traffic.run import ForeignRun, derived_id

MARK_LENGTH = 16


class RunBuilder:
    """Builds the runs of one cassette. The caller ends them, since only it knows what may still come."""

    def __init__(
        self,
        conversations: Conversations,
        prices: Prices,
        new_masker: Callable[[], Masker],
        new_recorder: Callable[[str, Masker], Recorder] = Recorder,
    ) -> None:
        self._conversations, self._prices = conversations, prices
        self._new_masker, self._new_recorder = new_masker, new_recorder
        self.runs: list[ForeignRun] = []
        self.run_of: dict[ConversationStep, ForeignRun] = {}
        # A masker notes each masked text once, and a turn finds such notes only within its own conversation.
        self._maskers: dict[Conversation, Masker] = {}
        self._requests = 0

    def masker_of(self, conversation: Conversation) -> Masker:
        if conversation not in self._maskers:
            self._maskers[conversation] = self._new_masker()
        return self._maskers[conversation]

    def requested(
        self,
        step: ConversationStep,
        started: RunStarted,
        attempt_id: str,
        provider: str,
        url: str | None = None,
        *,
        time: float = 0,
        copied: bool = False,
    ) -> ForeignRun:
        """Returns the run that has the call. A call that opens a turn gets a new run, which begins with `started`."""
        before = self.run_of[step.after] if step.after else None
        if before and not before.has_ended:
            before.followed_by(step, time)
        run = self.run_of.get(step) or (None if step.opens_a_turn else before)
        if run is None or run.has_ended:
            started = structs.replace(started, tags=step.request.tags | started.tags)
            run = self._begin(step.conversation, started, run or before)
        self.run_of[step], request = run, step.request
        sent = ModelRequested(
            id=attempt_id,
            api=request.api,
            provider=provider,
            params=request.params,
            history=request.history,
            attempt=step.attempt,
            url=url and without_credentials(url),
            cache_marks=request.cache_marks,
            sequence=self._requests,
            time=time,
            copied=copied,
        )
        self._requests += 1
        run.requested(step, sent)
        return run

    def recordings(self, path: Path | None = None) -> list[Recording]:
        """The runs as a cassette of them reads, in the order that they began."""
        cassette = Cassette(path or Path())
        for event in (event for run in self.runs for event in run.recorder.events):
            cassette.add(event)
        for recording in cassette.runs:
            recording.path = path
        return cassette.runs

    def forget(self) -> None:
        """No later call joins these conversations."""
        for conversation in self._maskers:
            self._conversations.forget(conversation)

    def _begin(self, conversation: Conversation, started: RunStarted, before: ForeignRun | None) -> ForeignRun:
        if before:
            first = before.started.conversation_id or before.started.run_id
            started = structs.replace(started, conversation_id=first, after_run_id=before.started.run_id)
        recorder = self._new_recorder(started.run_id, self.masker_of(conversation))
        self.runs.append(ForeignRun(recorder, started, self._conversations, self._prices))
        return self.runs[-1]


def microseconds_after(time: float, count: int) -> float:
    """Counted in whole microseconds, since adding a millionth to today's time can round back to the same one."""
    return (round(time * 1e6) + count) / 1e6


def imported_run_id(time: float, mark: str) -> str:
    """Sorts by time like any run's id. By the `mark` at its end, what was imported before is known."""
    return f"{round(time * 1e6):013x}{mark}"


def mark_of(attempt_id: str) -> str:
    return derived_id("run", attempt_id)
