"""Where a run's events go: through the masks, then to telemetry, the cassette, the spend ledger and listeners."""

from __future__ import annotations

import logging
import os
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import structs

from harness.cassette.mask.masker import Masker
from harness.cassette.mask.user_masks import digest_of
from harness.cassette.recording import Recording
from harness.cassette.sealed import Seal, seal_key
from harness.cassette.writer import Writer
from harness.core.errors import CassetteError
from harness.core.home import Home
from harness.core.ids import new_id, new_trace_id
from harness.core.threads import in_a_thread
from harness.events import Event, RunStarted, Sink, ToolStarted, Transient
from harness.providers.prices import Prices
from harness.runtime.spending import Spending

if TYPE_CHECKING:
    from harness.telemetry.observer import Observer

E = TypeVar("E", bound=Event)

_SET_BY_TELEMETRY = ("span_id", "trace_id", "parent_span_id", "sampled")


class Recorder:
    """Takes the events of one run. Without a `home` it leaves no trace, as a replay must."""

    def __init__(
        self,
        run_id: str,
        masker: Masker,
        *,
        home: Home | None = None,
        writer: Writer | None = None,
        listeners: Sequence[Sink | None] = (),
        earlier: Sequence[Event] = (),
        spending: Spending | None = None,
    ) -> None:
        """The writer stays its opener's to close. `earlier` holds the events so far of a run that is being resumed."""
        self.run_id, self.masker = run_id, masker
        self.events = list(earlier)  # as stored, so masked
        self.originals: list[Event] = []  # of the events that a user's mask changed
        self._seal = Seal(home, run_id) if home and masker.has_user_masks and seal_key() else None
        self.broken: CassetteError | None = None  # set once the cassette cannot be written: start no further effect
        self.write_to(writer)
        self._tell_listeners = Listeners(run_id, *listeners)
        self._home, self._spending = home, spending
        self._observer = _observer(home, run_id, earlier) if home else None
        self._mutex = threading.RLock()  # a tool's own spans end on its thread
        self._closed = False

    def write_to(self, writer: Writer | None) -> None:
        self._writer, self.path = writer, writer.path if writer else None

    def emit(self, event: E) -> E:
        """Fills in the run's id, and the time and span ids where they are empty. Returns the event as stored."""
        event.run_id = self.run_id
        event.time = event.time or round(time.time(), 6)
        with self._mutex:
            if self._closed:
                return event  # from the thread of a tool that timed out
            stored = event if isinstance(event, Transient) else self._store(event)
            self._tell_listeners(event)
        return stored

    async def emit_text(self, event: E) -> E:
        """For an event that may hold much new text."""
        try:
            await self.mask_ahead(event)
        finally:
            stored = self.emit(event)  # also when cancelled, so that no result is lost
        return stored

    async def mask_ahead(self, value: object) -> None:
        """Users' masks can be slow, so they first see new text on a thread. The masker remembers what it has seen."""
        if self.masker.has_user_masks:
            await in_a_thread(partial(self.masker.value, value))

    async def sync(self) -> None:
        """Make the cassette so far outlast a loss of power."""
        try:
            if self._writer:
                await in_a_thread(self._writer.sync)
        except CassetteError as error:
            self._writer, self.broken = None, refuse_or_carry_on(error)

    def inside(self, start: Event, code: Callable[..., Any] | None = None) -> AbstractContextManager[None]:
        """Make the span of a stored event the current one. `code` is a tool's function, which may open spans too."""
        if not self._observer:
            return nullcontext()
        tool = (start.at, self._emit_aside) if isinstance(start, ToolStarted) else None
        return self._observer.inside(getattr(start, "span_id", ""), tool, code)

    def recording(self) -> Recording:
        started = self.events[0]
        assert isinstance(started, RunStarted)
        return Recording(started, list(self.events), self.path)

    def close(self) -> None:
        with self._mutex:
            self._closed = True
            if self._observer:
                self._observer.close()

    @cached_property
    def mask_digests(self) -> list[str]:
        return sorted({digest_of(mask, self._home) for mask in self.masker.masks}) if self._home else []

    @cached_property
    def _keys_masker(self) -> Masker:
        return self.masker.for_keys_only()

    def _emit_aside(self, event: Event) -> None:
        self.emit(event)

    def _store(self, event: E) -> E:
        if getattr(event, "span_id", None) == "":
            event.span_id = new_id()  # type: ignore[attr-defined]
        if isinstance(event, RunStarted) and not event.trace_id:
            event.trace_id = new_trace_id()
        if isinstance(event, RunStarted):
            event.masks = self.mask_digests
        stored = self.masker.event(event)
        if self._observer:
            self._observer.observe(stored)
        self.events.append(stored)
        original = None
        if stored is not event and self.masker.has_user_masks:
            span = {name: getattr(stored, name) for name in _SET_BY_TELEMETRY if hasattr(stored, name)}
            self.originals.append(original := structs.replace(event, **span))
        if self._writer:
            self._write(stored, original, self._writer)
        if self._home:
            self._note_spend(event, self._home)
        return stored

    def _note_spend(self, event: Event, home: Home) -> None:
        if isinstance(event, RunStarted) and not self._spending:
            self._spending = Spending(home, Prices.load(home), event.tags)
        try:
            if self._spending:
                self._spending.note(event)
        except OSError as error:
            self._spending = None
            _warn(f"Run {self.run_id} is missing from today's spend ledger: {error}")

    def _write(self, event: Event, original: Event | None, writer: Writer) -> None:
        try:
            if original and self._seal:
                self._seal.write(self._keys_masker.event(original))
            writer.write(event)
        except CassetteError as error:
            self._writer = None
            self.broken = refuse_or_carry_on(error)


def refuse_or_carry_on(error: CassetteError) -> CassetteError | None:
    """The error to stop with, or None if the user chose to go on unrecorded."""
    if os.environ.get("HARNESS_UNRECORDED", "").lower() == "continue":
        _warn(f"{error} The run goes on unrecorded.")
        return None
    return CassetteError(f"{error} Free some space or set HARNESS_HOME. HARNESS_UNRECORDED=continue runs without it.")


def new_cassette(home: Home, run_id: str) -> Writer:
    try:
        home.prepare(home.runs)
    except OSError as error:
        raise CassetteError(f"Cannot create {home.runs}: {error.strerror}.") from None
    return Writer(home.cassette(run_id))


def release(home: Home) -> str | None:
    """The version of the user's program: HARNESS_RELEASE, else the git commit of the home folder."""
    return os.environ.get("HARNESS_RELEASE") or _git_commit(home.root)


@cache
def _git_commit(folder: Path) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "rev-parse", "--short=12", "HEAD"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True, timeout=5).stdout.strip()
    return None


def _observer(home: Home, run_id: str, earlier: Sequence[Event]) -> Observer:
    from harness.telemetry.observer import Observer  # OpenTelemetry and structlog are slow to import

    return Observer(home, run_id, earlier)


def _warn(message: str) -> None:
    logging.getLogger("harness").warning(message)


class Listeners:
    """One that raises is dropped, since observing never breaks a run."""

    def __init__(self, run_id: str, *listeners: Sink | None) -> None:
        self._run_id, self._listeners = run_id, [listener for listener in listeners if listener]

    def __call__(self, event: Event) -> None:
        for listener in self._listeners:
            try:
                listener(event)
            except Exception as error:
                self._listeners = [other for other in self._listeners if other is not listener]
                logging.getLogger("harness").warning(
                    f"Run {self._run_id} goes on without a listener that raised {error!r}."
                )
