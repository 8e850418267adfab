"""The files that several packages read or write alike."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from harness.core.errors import SetupError
from harness.core.ids import new_id


def read_text(path: Path) -> str:
    """A file that a person saved, in whichever encoding their editor or spreadsheet chose."""
    from bs4 import UnicodeDammit  # slow to import

    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    return text.replace("\r\n", "\n").replace("\r", "\n")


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


def create_once(path: Path, data: bytes) -> None:
    """Write the file unless it exists. Of several processes the first wins, and none sees the file half written."""
    draft = path.with_name(f".{new_id()}.draft")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o640), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileExistsError):
            path.hardlink_to(draft)  # unlike a rename, this never replaces a file
            sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Make a file, or the names in a folder, outlast a loss of power."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_output(path: Path, content: str | bytes) -> None:
    """Write a file that the user named. If that fails, as on a full disk, the earlier file stays whole."""
    data = content.encode(errors="replace") if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
            path.write_bytes(data)
            return
        with replacing(Path(os.path.realpath(path))) as draft, draft.open("wb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())  # some file systems report a full disk only now
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None


@cache
def sql_of(package: str, name: str) -> str:
    from importlib.resources import files  # slow to import, and a replay reads no SQL

    return files(package).joinpath(f"sql/{name}.sql").read_text(encoding="utf-8")
