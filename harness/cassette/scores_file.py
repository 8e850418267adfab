"""The scores and later tags of the runs in `NAME.jsonl` are JSON Lines in `NAME.scores`, so neither changes a run.

The file is only appended to, under a lock. Each line stands alone, so two copies merge by the union of their lines.
"""

from __future__ import annotations

import codecs
import logging
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec
from msgspec import structs

from harness.cassette.recording import Recording
from harness.cassette.scores import Annotation, RunScore, ScoreRecord, TagRecord, combine
from harness.core.errors import CassetteError
from harness.core.files import write_whole
from harness.core.formatting import count, printable
from harness.core.jsonio import encode
from harness.core.locks import locked

A = TypeVar("A", bound=Annotation)

SUFFIX = ".scores"

_LAST_TIME = re.compile(rb'"time":([0-9]+\.[0-9]+)}\n\Z')
_decode: Callable[[bytes], Annotation] = msgspec.json.Decoder(Annotation).decode


def scores_path(cassette: Path) -> Path:
    """The branches of a cassette share its scores."""
    return cassette.with_name(trunk_name(cassette.stem) + SUFFIX)


def trunk_name(stem: str) -> str:
    """`NAME` for `NAME~2`, which is how harness.cassette.branches names a branch."""
    trunk, _, number = stem.rpartition("~")
    return trunk if trunk and number.isdecimal() else stem


def scores_of(run: Recording) -> dict[str, RunScore]:
    """The run's current scores, by name. A score that could not be given is included, without a value."""
    return combine(record for record in records_of(run) if isinstance(record, ScoreRecord))


def tags_of(run: Recording) -> dict[str, str]:
    """The run's current tags. `run.started.tags` are those that it ran with, which a replay or a resume needs."""
    changes = sorted((each for each in records_of(run) if isinstance(each, TagRecord)), key=lambda each: each.time)
    tags = run.started.tags | {each.name: each.value for each in changes}
    return {name: value for name, value in tags.items() if value is not None}


def records_of(run: Recording) -> Sequence[Annotation]:
    """Every score and later tag that the run was given, including those that were since replaced."""
    return records_beside(run.path).get(run.id, ()) if run.path else ()


def records_beside(cassette: Path) -> Mapping[str, Sequence[Annotation]]:
    """The records of all the runs in a cassette, by run id."""
    path = scores_path(cassette)
    try:
        status = path.stat()
        return _read(path, (status.st_ino, status.st_size, status.st_ctime_ns))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise CassetteError(f"Cannot read {path}: {error.strerror}.") from None


@lru_cache(maxsize=32)  # every turn of a conversation asks for the same file
def _read(path: Path, version: object) -> dict[str, list[Annotation]]:
    by_run: dict[str, list[Annotation]] = {}
    for record in parse(path.read_bytes(), path):
        by_run.setdefault(record.run_id, []).append(record)
    return by_run


def parse(data: bytes, source: object) -> list[Annotation]:
    """A damaged line costs a warning, but for a last one that is still being written."""
    records, damaged = [], []
    for number, line in enumerate(data.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True), 1):
        try:
            records.append(_decode(line))
        except (ValueError, RecursionError) as error:
            if line.strip() and line.endswith(b"\n"):
                damaged.append(f"line {number}: {error}")
    if damaged:
        warning = f"Left out {count(len(damaged), 'damaged line')} of {source}, first {damaged[0]}."
        logging.getLogger("harness").warning(printable(warning))
    return records


def append(cassette: Path, record: A) -> A:
    """Returns the record with its time, which is after that of the line before even if the clock has stepped back."""
    with _appending(cassette) as file:
        last = _LAST_TIME.search(_tail(file))
        record = structs.replace(record, time=round(max(time.time(), float(last[1]) + 2e-6 if last else 0), 6))
        _write(file, [record])
    return record


def merge(cassette: Path, records: Sequence[Annotation]) -> int:
    """Add the records that the file lacks, and return how many those were."""
    if not records:
        return 0
    with _appending(cassette) as file:
        file.seek(0)
        known = set(map(_identity, parse(file.read(), file.name)))
        new = [record for key, record in {_identity(each): each for each in records}.items() if key not in known]
        _write(file, new)
    return len(new)


def _identity(record: Annotation) -> object:
    """Leaves `who` out, since in a copy that was masked further it would count as another scorer."""
    return (type(record), record.run_id, record.name, record.time) if record.time else record


def replace(cassette: Path, records: Sequence[Annotation]) -> None:
    """Rewrite the scores of a cassette that has just been written whole. Without records there is no file."""
    path = scores_path(cassette)
    try:
        if records:
            write_whole(path, _lines(records))
        else:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise CassetteError(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def _appending(cassette: Path) -> Iterator[BinaryIO]:
    path = scores_path(cassette)
    try:
        with path.open("a+b") as file, locked(file):
            yield file
            file.flush()
    except OSError as error:
        raise CassetteError(f"Cannot write {path}: {error.strerror}.") from None


def _tail(file: BinaryIO) -> bytes:
    return os.pread(file.fileno(), 64, max(0, os.fstat(file.fileno()).st_size - 64))


def _write(file: BinaryIO, records: Sequence[Annotation]) -> None:
    is_torn = _tail(file)[-1:] not in (b"", b"\n")
    file.write(b"\n" * is_torn + _lines(records) if records else b"")


def _lines(records: Iterable[Annotation]) -> bytes:
    return b"".join(encode(record) + b"\n" for record in records)
