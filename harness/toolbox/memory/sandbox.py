"""The notes of one trial or fork. It reads the real notes, and its own changes stay in this process."""

from __future__ import annotations

from datetime import UTC, datetime
from itertools import count

from harness.toolbox.memory.embedding import Embed, vectors_of
from harness.toolbox.memory.store import Note, NoteStore


class SandboxNotes:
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
            closeness = [float(each @ wanted) / (float(each @ each) ** 0.5 or 1) for each in vectors]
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
