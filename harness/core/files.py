"""The files that several packages read or write alike."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from harness.core.ids import new_id


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write. Whatever was at `path` stays until the draft is complete."""
    draft = path.absolute().parent / f".{new_id()}.draft"
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)


@cache
def sql_of(package: str, name: str) -> str:
    from importlib.resources import files  # slow to import, and a replay reads no SQL

    return files(package).joinpath(f"sql/{name}.sql").read_text(encoding="utf-8")
