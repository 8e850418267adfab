"""Record the calls that pass through the proxy: all in one cassette, or a cassette for each conversation."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import cast
from urllib.parse import unquote

from msgspec import structs

from harness.cassette.locate import note_later_run
from harness.cassette.mask.masker import Mask, Masker
from harness.cassette.recording import Recording
from harness.cassette.writer import Writer
from harness.core.errors import CassetteError, SetupError
from harness.core.home import Home
from harness.core.ids import new_id, new_run_id
from harness.core.jsonio import well_formed
from harness.events import Event, ModelFinished, RunStarted
from harness.providers.prices import Prices
from harness.providers.table import ATTEMPT_HEADER
from harness.runtime.recorder import Recorder, new_cassette, refuse_or_carry_on, release
from harness.shipping.shipper import ship
from harness.traffic.builder import RunBuilder
from harness.traffic.conversations import Conversation, Conversations, ConversationStep
from harness.traffic.exchanges import RecordedExchange
from harness.traffic.requests import Request
from harness.traffic.run import Ending, ForeignRun

TAGS_HEADER = "x-harness-tags"
MAX_RESTING_RUNS = 256  # each holds two files open

_SENDER = re.compile(r"([\w-]{1,64})/([\w-]{1,64})", re.ASCII)


@dataclass(frozen=True, slots=True)
class Sender:
    """Who has recorded a call already: our own loop, or another proxy of ours."""

    run_id: str
    attempt_id: str

    @classmethod
    def of(cls, headers: Mapping[str, str]) -> Sender | None:
        found = _SENDER.fullmatch(headers.get(ATTEMPT_HEADER, ""))
        return cls(found[1], found[2]) if found else None

    def __str__(self) -> str:
        return f"{self.run_id}/{self.attempt_id}"


@dataclass
class _OpenCassette:
    capture_id: str
    writer: Writer | None
    builder: RunBuilder
    open_runs: dict[ForeignRun, None] = field(default_factory=dict)  # the one that was active last comes last
    secrets: set[str] = field(default_factory=set)
    last_call: float = field(default_factory=time.monotonic)

    def touch(self, run: ForeignRun) -> None:
        self.open_runs.pop(run, None)
        self.open_runs[run], self.last_call = None, time.monotonic()

    def end_finished_turns(self) -> None:
        """The run that was active last stays open, for the program's outcome."""
        others = [run for run in list(self.open_runs)[:-1] if not run.is_in_flight]
        for position, run in enumerate(others):
            if run.steps[-1].is_answer or len(others) - position > MAX_RESTING_RUNS:
                run.end()
                del self.open_runs[run]


class Capture:
    """Records all calls in one cassette, with a run for each turn. `started` is the template of their first events."""

    keeps_duplicates = True  # also record calls that their sender has recorded, since a replay needs them
    id_ending = ""  # of its cassette's name, if that was promised to the program

    def __init__(
        self, home: Home, started: RunStarted, on_end: Callable[[list[Recording]], None], masks: Sequence[Mask] = ()
    ) -> None:
        self._home, self._on_end, self._masks = home, on_end, masks
        self._started = structs.replace(started, release=release(home))
        self._prices, self._conversations = Prices.load(home), Conversations()
        self._open: dict[Conversation | None, _OpenCassette] = {}
        self._asides: list[Event] = []
        self._secrets_of_asides: set[str] = set()
        self._has_reached_fork = False
        self.requests_sent = 0
        # So that a mistake in a setting shows now, and the first call does not wait for imports.
        Recorder("", Masker(masks, home=home), home=home).close()

    @property
    def open_runs(self) -> list[ForeignRun]:
        """The one that was active last comes last."""
        return [run for opened in self._open.values() for run in opened.open_runs]

    def touch(self, run: ForeignRun) -> None:
        if not run.has_ended:
            self._open[self._key(run.steps[-1])].touch(run)

    def place(self, request: Request, headers: Mapping[str, str], secrets: list[str]) -> ConversationStep:
        """Raises a HarnessError if the call must not go ahead."""
        step = self._conversations.place(request, scope=tuple(sorted(_tags(headers.get(TAGS_HEADER, "")).items())))
        key = self._key(step)
        try:
            opened = self._open[key] = self._open.get(key) or self._begin()
        except CassetteError:
            self._conversations.forget(step.conversation)
            raise
        opened.secrets.update(secrets)
        opened.builder.masker_of(step.conversation).add_secrets(opened.secrets)
        return step

    def has_run_of(self, sender: Sender | None) -> bool:
        """Whether the sender of a call records it in this home itself."""
        return sender is not None and any(
            self._home.cassette(sender.run_id).with_suffix(each).exists() for each in (".jsonl", ".ref")
        )

    def sent(self, step: ConversationStep, url: str, provider: str, sender: Sender | None) -> Sender:
        """A live call. It keeps the id that its sender gave it, so that it counts once wherever the two runs meet."""
        if sender and step.event and step.event.id == sender.attempt_id:
            sender = None  # something between us sent it again, and the sender knows of one attempt only
        step.is_duplicate, step.is_played_back = self.has_run_of(sender), False
        attempt_id = sender.attempt_id if sender else new_id()
        run = self._requested(step, url, provider, attempt_id, None)
        return sender if sender and step.is_duplicate else Sender(run.recorder.run_id, attempt_id)

    def played_back(self, step: ConversationStep, recorded: RecordedExchange, sender: Sender | None) -> None:
        step.is_duplicate, step.is_played_back = self.has_run_of(sender), True
        run = self._requested(step, recorded.event.url, recorded.event.provider, recorded.event.id, recorded.run)
        self.answered(step, recorded.first_answer, recorded.result.headers)
        run.polled(recorded.reply_id, recorded.result)

    def answered(self, step: ConversationStep, result: ModelFinished, headers: Mapping[str, str]) -> None:
        opened = self._open[self._key(step)]
        opened.touch(run := opened.builder.run_of[step])
        run.answered(step, result, headers)

    def awaits(self, reply_id: str) -> bool:
        """Whether a call is in the background under this id."""
        return any(run.awaiting(reply_id) for run in self.open_runs)

    def polled(self, reply_id: str, result: ModelFinished) -> None:
        for opened in self._open.values():
            if run := next((run for run in opened.open_runs if run.awaiting(reply_id)), None):
                opened.touch(run)
                run.polled(reply_id, result)
                return

    def note(self, aside: Event, secrets: Iterable[str] = ()) -> None:
        """Keep an event that belongs to no call. It goes to the run that is active last."""
        self._asides.append(aside)
        self._secrets_of_asides.update(secrets)

    def tidy(self) -> None:
        """End the conversations that have gone quiet. The proxy calls it twice a second."""

    def close(self, outcome: Ending | None = None) -> None:
        for key in list(self._open):
            self._end(key, outcome)

    def _requested(
        self, step: ConversationStep, url: str | None, provider: str, attempt_id: str, copy_of: Recording | None
    ) -> ForeignRun:
        """Raises CassetteError if the request cannot be written, since no call goes ahead unrecorded."""
        opened = self._open[self._key(step)]
        started = structs.replace(self._started, run_id=opened.capture_id, capture_id=opened.capture_id)
        started.tags = started.tags | dict(cast("Iterable[tuple[str, str]]", step.conversation.scope))
        if opened.builder.runs:
            started.run_id, started.time = new_run_id(), 0
        if started.parent_run_id:
            started.parent_run_id, started.forked_at = self._forked_from(copy_of)
        copied = bool(copy_of) or step.is_duplicate
        run = opened.builder.requested(step, started, attempt_id, provider, url, copied=copied)
        self.requests_sent += 1
        self._has_reached_fork |= run.started.parent_run_id == self._started.parent_run_id
        opened.touch(run)
        opened.end_finished_turns()
        if run.recorder.broken:
            raise run.recorder.broken
        return run

    def _forked_from(self, copy_of: Recording | None) -> tuple[str | None, str | None]:
        """The parent and step of a turn in a fork. Turns before the forked one are copies, and later ones are new."""
        parent_id, at = self._started.parent_run_id, self._started.forked_at
        if copy_of and copy_of.id != parent_id:
            return copy_of.id, str(copy_of.steps + 1)
        return (parent_id, at) if copy_of or not self._has_reached_fork else (None, None)

    def _key(self, step: ConversationStep) -> Conversation | None:
        return None

    def _begin(self) -> _OpenCassette:
        capture_id, writer = new_run_id(self.id_ending), None
        try:
            writer = new_cassette(self._home, capture_id)
            ship(self._home, writer.path, is_open=True)
        except CassetteError as error:
            if refusal := refuse_or_carry_on(error):
                raise refusal from None

        def new_recorder(run_id: str, masker: Masker) -> Recorder:
            if writer and run_id != capture_id:
                note_later_run(self._home, run_id, writer.path)
            return Recorder(run_id, masker, home=self._home, writer=writer)

        new_masker = partial(Masker, self._masks, home=self._home)
        return _OpenCassette(
            capture_id, writer, RunBuilder(self._conversations, self._prices, new_masker, new_recorder)
        )

    def _end(self, key: Conversation | None, outcome: Ending | None = None, *, when: float | None = 0) -> None:
        """`when` is as for ForeignRun.end."""
        opened = self._open.pop(key)
        for run in list(opened.open_runs)[:-1]:
            run.end()
        for last in list(opened.open_runs)[-1:]:
            last.recorder.masker.add_secrets(self._secrets_of_asides | opened.secrets)
            for aside in self._asides:
                last.recorder.emit(aside)
            last.end(outcome, time=when)
        opened.builder.forget()
        if opened.writer:
            opened.writer.close()
            ship(self._home, opened.writer.path)
        if broken := next(filter(None, (run.recorder.broken for run in opened.builder.runs)), None):
            logging.getLogger("harness").error("Run %s is incomplete. %s", opened.capture_id, broken)
        elif opened.builder.runs:
            self._on_end(opened.builder.recordings(opened.writer.path if opened.writer else None))


class StandingCapture(Capture):
    """A cassette for each conversation, which ends when it has been silent for `idle` seconds."""

    keeps_duplicates = False

    def __init__(self, home: Home, started: RunStarted, on_end: Callable[[list[Recording]], None], idle: float) -> None:
        super().__init__(home, started, on_end)
        self._conversations, self._idle = Conversations(many_clients=True), idle

    def note(self, aside: Event, secrets: Iterable[str] = ()) -> None:
        """Drop the event: a standing proxy has no single run to file it under."""

    def tidy(self) -> None:
        resting = [key for key, each in self._open.items() if not any(run.is_in_flight for run in each.open_runs)]
        for position, key in enumerate(sorted(resting, key=self._last_call)):
            if len(resting) - position > MAX_RESTING_RUNS or time.monotonic() - self._last_call(key) > self._idle:
                self._end(key)

    def _key(self, step: ConversationStep) -> Conversation | None:
        return step.conversation

    def _last_call(self, key: Conversation | None) -> float:
        return self._open[key].last_call

    def _end(self, key: Conversation | None, outcome: Ending | None = None, *, when: float | None = 0) -> None:
        super()._end(key, outcome, when=None)  # the silence is no part of it


def _tags(header: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in well_formed(header).split(",") if pair.strip()]
    if not all(name.strip() and equals for name, equals, _ in pairs):
        raise SetupError(f"{TAGS_HEADER} takes NAME=VALUE pairs with commas between them, not {header!r}.")
    return {unquote(name.strip()): unquote(value.strip()) for name, _, value in pairs}
