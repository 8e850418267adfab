"""Record the calls that pass through the proxy: all in one run, or a run for each conversation."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from msgspec import structs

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
from harness.traffic.conversations import Conversation, Conversations, ConversationStep
from harness.traffic.proxy.playback import RecordedExchange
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
class _OpenRun:
    run: ForeignRun
    writer: Writer | None
    in_flight: int = 0
    last_call: float = 0.0


class _Call(NamedTuple):
    request: Request
    headers: Mapping[str, str]
    secrets: list[str]


class Capture:
    """Records all calls in one run, which begins with the first. `started` is the template of its first event."""

    keeps_duplicates = True  # also record calls that their sender has recorded, since a replay needs them

    def __init__(
        self, home: Home, started: RunStarted, on_end: Callable[[Recording], None], masks: Sequence[Mask] = ()
    ) -> None:
        self._home, self._on_end, self._masks = home, on_end, masks
        self._started = structs.replace(started, release=release(home))
        self._prices, self._conversations = Prices.load(home), Conversations()
        self._open: dict[Conversation | None, _OpenRun] = {}
        self._asides: list[Event] = []
        # Calls with other tags than the run's first are paid for in a run of their own, and are copies here.
        self._first_tags: dict[str, str] = {}
        self._payers: dict[frozenset[tuple[str, str]], Capture] = {}
        self._unsent: dict[int, _Call] = {}  # by the step's id()
        self._paid: dict[int, tuple[Capture, ConversationStep]] = {}
        self._secrets_of_asides: set[str] = set()
        # So that a mistake in a setting shows now, and the first call does not wait for imports.
        Recorder("", Masker(masks, home=home), home=home).close()

    def place(self, request: Request, headers: Mapping[str, str], secrets: list[str]) -> ConversationStep:
        """Raises a HarnessError if the call must not go ahead."""
        tags = _tags(headers.get(TAGS_HEADER, ""))
        unplaced = copy(request)  # placing a request uses up its prefixes
        step = self._conversations.place(request, scope=frozenset(tags.items()))
        key = self._key(step)
        try:
            if key not in self._open:
                self._open[key], self._first_tags = self._begin(tags), tags
        except CassetteError:
            self._conversations.forget(step.conversation)
            raise
        self._open[key].run.recorder.masker.add_secrets(secrets)
        if key is None and tags != self._first_tags:
            self._unsent[id(step)] = _Call(unplaced, headers, secrets)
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
        if (call := self._unsent.pop(id(step), None)) and not self.has_run_of(sender):
            payer = self._payer(call.headers, self._run_of(step).recorder.run_id)
            self._paid[id(step)] = payer, (paid := payer.place(*call))
            sender = payer.sent(paid, url, provider, sender)
        step.is_duplicate = self.has_run_of(sender)
        attempt_id = sender.attempt_id if sender else new_id()
        self._requested(step, url, provider, attempt_id, copied=step.is_duplicate)
        return sender if sender and step.is_duplicate else Sender(self._run_of(step).recorder.run_id, attempt_id)

    def played_back(self, step: ConversationStep, recorded: RecordedExchange, sender: Sender | None) -> None:
        self._unsent.pop(id(step), None)
        step.is_duplicate = self.has_run_of(sender)
        self._requested(step, recorded.event.url, recorded.event.provider, recorded.event.id, copied=True)
        self.answered(step, recorded.first_answer, recorded.result.headers)
        self._run_of(step).polled(recorded.reply_id, recorded.result)

    def answered(self, step: ConversationStep, result: ModelFinished, headers: Mapping[str, str]) -> None:
        opened = self._open[self._key(step)]
        opened.in_flight, opened.last_call = opened.in_flight - 1, time.monotonic()
        if id(step) in self._paid:
            payer, paid = self._paid.pop(id(step))
            payer.answered(paid, structs.replace(result), headers)
        opened.run.answered(step, result, headers)

    def awaits(self, reply_id: str) -> bool:
        """Whether a call is in the background under this id."""
        return any(opened.run.awaiting(reply_id) for opened in self._open.values())

    def polled(self, reply_id: str, result: ModelFinished) -> None:
        for payer in self._payers.values():
            payer.polled(reply_id, structs.replace(result))
        if opened := next((each for each in self._open.values() if each.run.awaiting(reply_id)), None):
            opened.last_call = time.monotonic()
            opened.run.polled(reply_id, result)

    def note(self, aside: Event, secrets: Iterable[str] = ()) -> None:
        """Keep an event that belongs to no call."""
        self._asides.append(aside)
        self._secrets_of_asides.update(secrets)

    def tidy(self) -> None:
        """End the runs that have gone quiet. The proxy calls it twice a second."""

    def close(self, outcome: Ending | None = None) -> None:
        for key in list(self._open):
            self._end(key, outcome)
        for payer in self._payers.values():
            payer.close(outcome)

    def _requested(
        self, step: ConversationStep, url: str | None, provider: str, attempt_id: str, *, copied: bool
    ) -> None:
        """Raises CassetteError if the request cannot be written, since no call goes ahead unrecorded."""
        opened = self._open[self._key(step)]
        opened.run.requested(step, url, provider, attempt_id, copied=copied)
        if opened.run.recorder.broken:
            raise opened.run.recorder.broken
        opened.in_flight += 1

    def _payer(self, headers: Mapping[str, str], run_id: str) -> Capture:
        tags = frozenset(_tags(headers.get(TAGS_HEADER, "")).items())
        if tags not in self._payers:
            started = structs.replace(self._started, tags=self._started.tags | {"program.run": run_id})
            self._payers[tags] = Capture(self._home, started, lambda run: None, self._masks)
        return self._payers[tags]

    def _run_of(self, step: ConversationStep) -> ForeignRun:
        return self._open[self._key(step)].run

    def _key(self, step: ConversationStep) -> Conversation | None:
        return None

    def _begin(self, tags: dict[str, str]) -> _OpenRun:
        run_id, writer = new_run_id(), None
        try:
            writer = new_cassette(self._home, run_id)
        except CassetteError as error:
            if refusal := refuse_or_carry_on(error):
                raise refusal from None
        recorder = Recorder(run_id, Masker(self._masks, home=self._home), home=self._home, writer=writer)
        started = structs.replace(self._started, tags=self._started.tags | tags)
        if writer:
            ship(self._home, writer.path, is_open=True)
        return _OpenRun(ForeignRun(recorder, started, self._conversations, self._prices), writer)

    def _end(self, key: Conversation | None, outcome: Ending | None = None, *, when: float = 0) -> None:
        opened = self._open.pop(key)
        opened.run.recorder.masker.add_secrets(self._secrets_of_asides)
        for aside in self._asides:
            opened.run.recorder.emit(aside)
        opened.run.end(outcome, time=when)
        if opened.writer:
            opened.writer.close()
            ship(self._home, opened.writer.path)
        if broken := opened.run.recorder.broken:
            logging.getLogger("harness").error("Run %s is incomplete. %s", opened.run.recorder.run_id, broken)
        else:
            self._on_end(opened.run.recorder.recording())


class StandingCapture(Capture):
    """A run for each conversation, which ends when it has been silent for `idle` seconds."""

    keeps_duplicates = False

    def __init__(self, home: Home, started: RunStarted, on_end: Callable[[Recording], None], idle: float) -> None:
        super().__init__(home, started, on_end)
        self._conversations, self._idle = Conversations(many_clients=True), idle

    def note(self, aside: Event, secrets: Iterable[str] = ()) -> None:
        """Drop the event: a standing proxy has no single run to file it under."""

    def tidy(self) -> None:
        resting = sorted((key for key in self._open if not self._open[key].in_flight), key=self._last_call)
        for position, key in enumerate(resting):
            if len(resting) - position > MAX_RESTING_RUNS or time.monotonic() - self._last_call(key) > self._idle:
                self._end(key)

    def _key(self, step: ConversationStep) -> Conversation | None:
        return step.conversation

    def _last_call(self, key: Conversation | None) -> float:
        return self._open[key].last_call

    def _end(self, key: Conversation | None, outcome: Ending | None = None, *, when: float = 0) -> None:
        super()._end(key, outcome, when=self._open[key].run.recorder.events[-1].time)  # the silence is no part of it


def _tags(header: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in well_formed(header).split(",") if pair.strip()]
    if not all(name.strip() and equals for name, equals, _ in pairs):
        raise SetupError(f"{TAGS_HEADER} takes NAME=VALUE pairs with commas between them, not {header!r}.")
    return {unquote(name.strip()): unquote(value.strip()) for name, _, value in pairs}
