"""Notes and their vectors in one SQLite file, searched by sqlite-vec. Any number of processes may share it."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from harness.cassette.identity import keyed_digest
from harness.core.errors import SetupError
from harness.core.files import sql_of
from harness.toolbox.extras import import_extra
from harness.toolbox.memory.embedding import Embed, vectors_of

_PROBE = "A note to know the embedder by: the quick brown fox ate 12 peanuts."
_PATIENCE_MS = 30_000  # for another process's write
_sql = partial(sql_of, "harness.toolbox.memory")


@dataclass(frozen=True)
class Note:
    id: int
    text: str
    saved_at: datetime


class NoteStore:
    """Each call opens the file anew, so that threads and forked processes need no care."""

    def __init__(self, folder: Path, embed: Embed) -> None:
        self._path, self._embed = folder / "notes.sqlite", embed
        self._checked_key: bytes | None = None  # of the store whose embedder is known to be ours

    def add(self, person: str, texts: list[str]) -> None:
        vectors = vectors_of(texts, self._embed)
        if not self._path.parent.is_dir():
            self._make_folder()
        with self._open() as database:
            key = _key(database) or self._create(database)
            self._require_same_embedder(database, key)
            note = {"person": keyed_digest(person, key), "saved_at": time.time()}
            rows = [note | {"text": text, "vector": row.tobytes()} for text, row in zip(texts, vectors, strict=True)]
            with database:
                database.executemany(_sql("save_note"), rows)

    def nearest(self, person: str, query: str, limit: int) -> list[Note]:
        with self._open_if_made() as (database, key):
            if not key:
                return []
            self._require_same_embedder(database, key)
            wanted = {"vector": vectors_of([query], self._embed)[0].tobytes(), "limit": limit}
            return _notes(database.execute(_sql("nearest_notes"), wanted | {"person": keyed_digest(person, key)}))

    def all(self, person: str) -> list[Note]:
        with self._open_if_made() as (database, key):
            return _notes(database.execute(_sql("all_notes"), {"person": keyed_digest(person, key)})) if key else []

    def delete(self, ids: list[int]) -> None:
        with self._open_if_made() as (database, key):
            if key:
                with database:
                    database.executemany(_sql("delete_note"), [{"id": each} for each in ids])

    def _make_folder(self) -> None:
        """Notes are personal, so they stay out of git and away from the machine's other users."""
        try:
            self._path.parent.mkdir(0o770, parents=True, exist_ok=True)
            self._path.with_name(".gitignore").write_text("*\n")
        except OSError as error:
            raise SetupError(f"Cannot create {self._path.parent} for the notes: {error.strerror}.") from None

    def _create(self, database: Any) -> bytes:
        [probe] = vectors_of([_PROBE], self._embed)
        with database:
            if not _key(database):  # another process may have been first
                database.execute(_sql("schema").format(dimensions=len(probe)), {"probe": probe.tobytes()})
        return _key(database)

    def _require_same_embedder(self, database: Any, key: bytes) -> None:
        """Compares vectors, since a function has no name to trust. Hosted models vary a little from call to call."""
        if key == self._checked_key:
            return
        numpy = import_extra("numpy", "memory")
        samples = dict(database.execute(_sql("samples"), {"probe_text": _PROBE}))
        for stored, now in zip(samples.values(), vectors_of(list(samples), self._embed), strict=True):
            before = numpy.frombuffer(stored, "float32")
            if before.shape != now.shape or numpy.linalg.norm(before - now) > 0.05 * numpy.linalg.norm(before):
                raise SetupError(
                    f"The notes in {self._path.parent} were made with another embedder. "
                    "Give the same embed=, or add their texts to a Memory in a new folder."
                )
        self._checked_key = key

    @contextmanager
    def _open_if_made(self) -> Iterator[tuple[Any, bytes]]:
        """The key is empty until there is a first note."""
        if not self._path.exists():
            yield None, b""
            return
        with self._open() as database:
            yield database, _key(database)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        """Through APSW, since many builds of Python's own sqlite3 cannot load an extension."""
        apsw, sqlite_vec = (import_extra(name, "memory") for name in ("apsw", "sqlite_vec"))
        try:
            with closing(apsw.Connection(str(self._path))) as database:
                database.set_busy_timeout(_PATIENCE_MS)
                database.transaction_mode = "IMMEDIATE"
                database.enable_load_extension(True)
                database.load_extension(sqlite_vec.loadable_path())
                database.execute(_sql("settings")).fetchall()
                yield database
        except apsw.Error as error:
            raise SetupError(f"Cannot use the notes in {self._path}: {error}.") from None


def _key(database: Any) -> bytes:
    return bytes(database.execute(_sql("key")).get) if database.pragma("schema_version") else b""


def _notes(rows: Iterator[tuple[int, str, float]]) -> list[Note]:
    return [Note(number, text, datetime.fromtimestamp(saved_at, UTC)) for number, text, saved_at in rows]


class SandboxNotes:
    """The notes of one trial or fork. It reads the real notes, and its own changes stay in this process."""

    def __init__(self, real: NoteStore, embed: Embed) -> None:
        self._real, self._embed = real, embed
        self._added: dict[tuple[str, str], Note] = {}  # by person and text
        self._deleted: set[int] = set()
        self._ids = count(-1, -1)  # no real note's

    def add(self, person: str, texts: list[str]) -> None:
        self._added |= {(person, text): Note(next(self._ids), text, datetime.now(UTC)) for text in texts}

    def nearest(self, person: str, query: str, limit: int) -> list[Note]:
        notes = self._with_changes(person, self._real.nearest(person, query, limit + len(self._deleted)))
        if self._added:
            wanted, *vectors = vectors_of([query, *(note.text for note in notes)], self._embed)
            closeness = [float(each @ wanted) / math.hypot(*each) if each.any() else -math.inf for each in vectors]
            notes = [note for _, note in sorted(zip(closeness, notes, strict=True), key=lambda pair: -pair[0])]
        return notes[:limit]

    def all(self, person: str) -> list[Note]:
        return self._with_changes(person, self._real.all(person))

    def delete(self, ids: list[int]) -> None:
        self._deleted.update(ids)

    def _with_changes(self, person: str, real: list[Note]) -> list[Note]:
        own = [note for (owner, _), note in self._added.items() if owner == person]
        notes = [note for note in real if (person, note.text) not in self._added] + own
        return [note for note in notes if note.id not in self._deleted]
