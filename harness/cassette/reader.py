"""Read a cassette. It is data: nothing that it names is imported or run."""

from __future__ import annotations

import codecs
import fcntl
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import msgspec

from harness.cassette.codec import FORMAT, MAX_LINE_BYTES, Codec, FromALaterRelease
from harness.cassette.recording import Recording
from harness.core.errors import CassetteError
from harness.core.jsonio import MAX_VALUES, check_values
from harness.events import Event, RunStarted, Unknown


class _Header(msgspec.Struct, tag="cassette"):
    format: int


@dataclass
class Cassette:
    path: Path
    runs: list[Recording] = field(default_factory=list)  # empty if its writer has only just begun
    size: int = 0  # in bytes, without a torn last line
    codec: Codec = field(default_factory=Codec)

    @property
    def by_id(self) -> dict[str, Recording]:
        return {run.id: run for run in self.runs}


def read(path: Path) -> Cassette:
    try:
        with path.open("rb", buffering=2**18) as file:
            # Asked first, so that a run which ends meanwhile is never taken for killed.
            being_written = _is_locked(file)
            cassette = parse(file, path)
    except OSError as error:
        raise CassetteError(f"Cannot read {path}: {error.strerror}.") from None
    for run in cassette.runs:
        run.being_written = being_written
    return cassette


def is_being_written(path: Path) -> bool:
    with path.open("rb") as file:
        return _is_locked(file)


def parse(file: BinaryIO, path: Path) -> Cassette:
    cassette = Cassette(path)
    runs: dict[str, Recording] = {}
    lines = _lines(file, path)
    for _, line, end in lines:
        _check_header(line, path)
        cassette.size = end
        break
    for number, line, end in lines:
        try:
            if len(line) > MAX_VALUES:
                check_values(line)
            _file_event(cassette.codec.decode(line), runs, path)
        except FromALaterRelease as error:
            raise CassetteError(f"{path} is from a later release: {error}. Upgrade replay-harness.") from None
        except ValueError as error:
            if _looks_torn(line, error) and next(lines, None) is None:
                break
            raise CassetteError(
                f"{path} is damaged at line {number}: {error}. Restore it from a copy, or record it again."
            ) from None
        cassette.size = end
    cassette.runs = list(runs.values())
    return cassette


def _lines(file: BinaryIO, path: Path) -> Iterator[tuple[int, bytes, int]]:
    """Each line that is not blank, with its number and the offset of its end."""
    number = end = 0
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


def _file_event(event: Event, runs: dict[str, Recording], path: Path) -> None:
    if isinstance(event, RunStarted):
        if event.run_id in runs or not event.run_id:
            raise ValueError(f"run {event.run_id!r} has no id of its own")
        earlier = _turn_before(event, runs)
        runs[event.run_id] = Recording(event, [event], path, earlier=earlier)
        if earlier:
            earlier.continued_by = earlier.continued_by or event.run_id
    elif event.run_id in runs:
        runs[event.run_id].events.append(event)
    elif not isinstance(event, Unknown):
        raise ValueError(f"run {event.run_id!r} has not started")
    elif runs:
        runs[next(reversed(runs))].events.append(event)


def _turn_before(started: RunStarted, runs: dict[str, Recording]) -> Recording | None:
    if started.after_run_id or not started.conversation_id:
        return runs.get(started.after_run_id or "")
    # The first release did not name it. It is the turn that ended with this history, or else the latest.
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


def _is_locked(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    fcntl.flock(file, fcntl.LOCK_UN)
    return False
