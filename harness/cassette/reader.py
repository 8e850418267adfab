"""Read a cassette. It is data: nothing that it names is imported or run."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

import msgspec

from harness.cassette.codec import FORMAT, MAX_LINE_BYTES, Codec, FromALaterRelease
from harness.cassette.recording import Recording
from harness.core.errors import CassetteError
from harness.core.jsonio import MAX_VALUES, check_values
from harness.core.locks import is_locked
from harness.events import Event, RunStarted, Unknown


class _Header(msgspec.Struct, tag="cassette"):
    format: int


@dataclass
class Cassette:
    """A file as far as it has been read. Reading can go on from there."""

    path: Path
    by_id: dict[str, Recording] = field(default_factory=dict)  # empty if its writer has only just begun
    size: int = 0  # in bytes, without a torn last line
    lines: int = 0
    codec: Codec = field(default_factory=Codec)
    _growing: set[str] = field(default_factory=set)  # the runs that nobody has been handed yet

    @property
    def runs(self) -> list[Recording]:
        return list(self.by_id.values())

    def add(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            if event.run_id in self.by_id or not event.run_id:
                raise ValueError(f"run {event.run_id!r} has no id of its own")
            earlier = _turn_before(event, self.by_id)
            self.by_id[event.run_id] = Recording(event, [event], self.path, earlier=earlier)
            self._growing.add(event.run_id)
            if earlier:
                earlier.continued_by = earlier.continued_by or event.run_id
        elif event.run_id in self.by_id:
            self._events_of(event.run_id).append(event)
        elif not isinstance(event, Unknown):
            raise ValueError(f"run {event.run_id!r} has not started")
        elif self.by_id:
            self._events_of(next(reversed(self.by_id))).append(event)

    def hand_out(self, *, being_written: bool = False) -> Cassette:
        """Freeze the Recordings, since callers now hold them. A run that grows later gets a new Recording."""
        self._growing.clear()
        for run in self.by_id.values():
            run.being_written = being_written
        return self

    def _events_of(self, run_id: str) -> list[Event]:
        if run_id not in self._growing:
            self.by_id[run_id] = replace(self.by_id[run_id], events=list(self.by_id[run_id].events))
            self._growing.add(run_id)
        return self.by_id[run_id].events


def read(path: Path, known: Callable[[BinaryIO], Cassette | None] = lambda file: None) -> Cassette:
    """`known` may return what was read of this file before, so that only the rest is parsed."""
    try:
        with path.open("rb", buffering=2**18) as file:
            # Asked first, so that a run which ends meanwhile is never taken for killed.
            being_written = is_locked(file)
            return parse(file, path, known(file)).hand_out(being_written=being_written)
    except OSError as error:
        raise CassetteError(f"Cannot read {path}: {error.strerror}.") from None


def is_being_written(path: Path) -> bool:
    """False for a file that is gone or cannot be read."""
    with suppress(OSError), path.open("rb") as file:
        return is_locked(file)
    return False


def parse(file: BinaryIO, path: Path, known: Cassette | None = None) -> Cassette:
    cassette = known or Cassette(path)
    if known:
        file.seek(known.size)
    lines = _lines(file, cassette)
    if not cassette.size and (header := next(lines, None)):
        cassette.lines, line, cassette.size = header
        _check_header(line, path)
    for number, line, end in lines:
        try:
            if len(line) > MAX_VALUES:
                check_values(line)
            cassette.add(cassette.codec.decode(line))
        except FromALaterRelease as error:
            raise CassetteError(f"{path} is from a later release: {error}. Upgrade replay-harness.") from None
        except ValueError as error:
            if _looks_torn(line, error) and next(lines, None) is None:
                break
            raise CassetteError(
                f"{path} is damaged at line {number}: {error}. Restore it from a copy, or record it again."
            ) from None
        cassette.size, cassette.lines = end, number
    return cassette


def _lines(file: BinaryIO, so_far: Cassette) -> Iterator[tuple[int, bytes, int]]:
    """Each line that is not blank, with its number and the offset of its end."""
    number, end, path = so_far.lines, so_far.size, so_far.path
    while line := file.readline(MAX_LINE_BYTES + 1):
        number, end = number + 1, end + len(line)
        if len(line) > MAX_LINE_BYTES:
            raise CassetteError(f"{path}: line {number} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB.")
        if (text := line.removeprefix(codecs.BOM_UTF8)) and not text.isspace():
            yield number, text, end
        if not line.endswith(b"\n"):
            return  # what a writer adds from now on is the rest of this line


def _check_header(line: bytes, path: Path) -> None:
    try:
        header = msgspec.json.decode(line, type=_Header)
    except (ValueError, RecursionError):
        raise CassetteError(
            f"{path} is not a harness cassette: line 1 is not the header of one, in UTF-8 JSON Lines. "
            "For a vcrpy file, use `harness import`."
        ) from None
    if header.format > FORMAT:
        raise CassetteError(
            f"{path} has format {header.format}, and this release reads up to {FORMAT}. Upgrade replay-harness."
        )


def _turn_before(started: RunStarted, runs: dict[str, Recording]) -> Recording | None:
    if started.after_run_id or not started.conversation_id:
        return runs.get(started.after_run_id or "")
    # The first release did not name the turn before. Take the one that ended with this history, or else the latest.
    latest = None
    for run in reversed(runs.values()):
        if run.conversation_id == started.conversation_id:
            latest = latest or run
            if getattr(run.events[-1], "history", None) is started.history:
                return run
    return latest


def _looks_torn(line: bytes, error: ValueError) -> bool:
    """An editor may have put a line ending after the tear."""
    is_bad_json = isinstance(error, msgspec.DecodeError) and not isinstance(error, msgspec.ValidationError)
    return is_bad_json and line.startswith(b"{") and not (line.endswith(b"\n") and line.rstrip().endswith(b"}"))
