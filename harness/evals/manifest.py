"""What one execution was held to and came to, in a file that only one process writes at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TypedDict

import msgspec
from filelock import FileLock, Timeout

from harness.core.errors import SetupError
from harness.core.files import write_whole
from harness.core.home import Home


class Outcome(StrEnum):
    SCORED = "scored"
    UNSCORED = "unscored"


class Gate(TypedDict, total=False):
    baseline: str | None
    gate: list[str]
    minimum: dict[str, float]


class Manifest(msgspec.Struct):
    """It names scorers and cases by hash, so it holds nothing that a mask would hide."""

    execution: str
    scorers: dict[str, str] = {}  # by name, the hash of the scorer that gave the stored scores
    trials: dict[str, Outcome] = {}  # by `CASE_HASH/NUMBER`
    held_to: Gate = msgspec.field(default_factory=Gate)  # a resume keeps it
    passed_gate: bool | None = False  # None where a release without manifests ran it

    @classmethod
    def load(cls, execution: str, home: Home) -> Manifest:
        path = home.executions / f"{execution}.json"
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except FileNotFoundError:
            return cls(execution, passed_gate=None)
        except msgspec.DecodeError as error:
            raise SetupError(f"Cannot read {path}: {error}.") from None

    def save(self, home: Home) -> None:
        write_whole(home.executions / f"{self.execution}.json", msgspec.json.encode(self))


@contextmanager
def as_only_writer(execution: str, home: Home) -> Iterator[None]:
    lock = FileLock(home.prepare(home.executions) / f"{execution}.lock", blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise SetupError(f"The execution {execution} is still running. Resume it once that has ended.") from None
    try:
        yield
    finally:
        lock.release()
