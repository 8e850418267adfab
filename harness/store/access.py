"""Open the database file, up to date, whatever state it is in and whoever else has it.

In DuckDB a writer locks out everyone and a reader locks out writers. So:

- Our processes take turns under `index.lock`, write over a short connection, and hand out read-only ones.
- If a reader stays, as a notebook does, a copy is updated and takes the file's place. The reader keeps its snapshot.
- The lock file notes how we left the database. If it has changed since, it is read through, and rebuilt if damaged.
"""

from __future__ import annotations

import logging
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TextIO, TypeVar

import duckdb
from duckdb import DuckDBPyConnection

from harness.core import locks
from harness.core.errors import HarnessError
from harness.store import schema
from harness.store.indexer import Indexer

T = TypeVar("T")

PATIENCE = 3.0  # seconds, for another program that has the database open for writing
_COPY_BYTES_PER_SECOND = 500e6

log = logging.getLogger("harness")


class DatabaseBusy(HarnessError):
    """Someone else has the database."""


def open_current(indexer: Indexer, *, wait: bool = True) -> DuckDBPyConnection:
    """Without `wait`, it gives up soon on another process of ours that is indexing."""
    home = indexer.home
    try:
        home.prepare(home.traces)
        with (home.traces / "index.lock").open("a+", errors="replace") as lock:
            _take_turn(lock, wait)
            return _open_in_turn(indexer, lock)
    except (OSError, duckdb.OperationalError, duckdb.FatalException) as error:
        log.warning(f"Cannot update {home.database}, so a temporary index is used: {_cause(error)}")
    try:
        return _open_elsewhere(indexer)
    except (OSError, duckdb.OperationalError, duckdb.FatalException) as error:
        raise HarnessError(f"Cannot write a temporary index either: {_cause(error)}. Free some space.") from None


def _open_in_turn(indexer: Indexer, lock: TextIO) -> DuckDBPyConnection:
    path = indexer.home.database
    lock.seek(0)
    reader, stale = _inspect(indexer, path, trusted=lock.read() == _seal(path))
    if stale is None:
        # The new database goes in place while still empty, so that a long build which is stopped keeps its work.
        with _replacing(path) as db:
            indexer.create(db)
            stale = indexer.stale(db)
    if stale:
        with _writing(path) as db:
            indexer.update(db, stale)
    lock.truncate(0)
    lock.write(_seal(path))
    lock.flush()
    return reader or _retry(partial(_reader, path), PATIENCE)


def _open_elsewhere(indexer: Indexer) -> DuckDBPyConnection:
    """For a home that is read-only or full. An open database outlives its file."""
    path = indexer.home.database
    reader, stale = _inspect(indexer, path, trusted=False)
    if reader:
        return reader
    with tempfile.TemporaryDirectory() as folder:
        with _replacing(Path(folder, path.name), copy_of=path if stale else None) as db:
            if not stale:
                indexer.create(db)
            indexer.update(db, indexer.stale(db))
        return _reader(Path(folder, path.name))


def _inspect(indexer: Indexer, path: Path, *, trusted: bool) -> tuple[DuckDBPyConnection | None, list[str] | None]:
    """A connection if the database is current, else the files to index, or neither if it must be built anew."""
    with ExitStack() as unless_current:
        try:
            if not path.is_file():
                return None, None
            db = unless_current.enter_context(_retry(partial(_reader, path), PATIENCE))
            if not indexer.fits(db):
                return None, None
            for table in () if trusted else (*schema.tables_of_runs(), "internal.files", "internal.ids"):
                db.execute(f"SELECT max(hash(COLUMNS(*))) FROM {table}").fetchall()
            if stale := indexer.stale(db):
                return None, stale
        except duckdb.Error as error:
            log.warning(f"{path} is damaged, so it is rebuilt from the cassettes: {_cause(error)}")
            return None, None
        unless_current.pop_all()
        return db, []


@contextmanager
def _writing(path: Path) -> Iterator[DuckDBPyConnection]:
    """Waits for readers about as long as a copy would take."""
    with ExitStack() as stack:
        try:
            db = stack.enter_context(_retry(partial(_writer, path), path.stat().st_size / _COPY_BYTES_PER_SECOND))
        except DatabaseBusy:
            db = stack.enter_context(_replacing(path, copy_of=path))
        yield db


@contextmanager
def _replacing(path: Path, copy_of: Path | None = None) -> Iterator[DuckDBPyConnection]:
    draft = path.with_name(f"draft-{path.name}")
    try:
        _remove(draft)
        if copy_of:
            shutil.copyfile(copy_of, draft)
            with suppress(FileNotFoundError):
                shutil.copyfile(_log_of(copy_of), _log_of(draft))
        with _writer(draft) as db:
            yield db
            db.execute("UPDATE internal.state SET inode = ?", [draft.stat().st_ino]).execute("CHECKPOINT")
        _log_of(path).unlink(missing_ok=True)
        draft.replace(path)
    finally:
        _remove(draft)


def _writer(path: Path) -> DuckDBPyConnection:
    # Each checkpoint compresses a table's last rows again, so one after every batch would double the cost of writing.
    with _naming_the_holder(path):
        return duckdb.connect(path, config={"memory_limit": "512MB", "checkpoint_threshold": "128MB"})


def _reader(path: Path) -> DuckDBPyConnection:
    with _naming_the_holder(path):
        db = duckdb.connect(path, read_only=True)
        with suppress(duckdb.Error):
            if db.execute("SELECT inode FROM internal.state").fetchall() == [(path.stat().st_ino,)]:
                return db
        # A process shares its open databases by path, so this may be one that has since been replaced.
        db.close()
        attach = f"ATTACH {schema.literal(path)} AS traces (TYPE duckdb, READ_ONLY); USE traces; DETACH memory"
        return duckdb.connect().execute(attach)


@contextmanager
def _naming_the_holder(path: Path) -> Iterator[None]:
    try:
        yield
    except (duckdb.IOException, duckdb.ConnectionException, duckdb.ResourceInUseException) as error:
        if isinstance(error, duckdb.IOException) and "Could not set lock" not in str(error):
            raise
        raise DatabaseBusy(
            f"{path} is locked: another program has it open for writing. Close that, or open it read-only. "
            f"Runs are recorded all the same. DuckDB says: {_cause(error)}"
        ) from None


def _take_turn(lock: TextIO, wait: bool) -> None:
    try:
        locks.lock(lock, PATIENCE)
    except BlockingIOError:
        busy = f"Another process is indexing, and holds {lock.name}."
        if not wait:
            raise DatabaseBusy(busy) from None
        log.warning(f"{busy} Waiting for it.")
        locks.lock(lock)


def _retry(attempt: Callable[[], T], seconds: float) -> T:
    give_up = time.monotonic() + seconds
    while time.monotonic() < give_up:
        with suppress(DatabaseBusy):
            return attempt()
        time.sleep(0.02)
    return attempt()


def _seal(path: Path) -> str:
    """Text that stays the same for as long as the database is as we left it."""
    statuses = (file.stat() for file in (path, _log_of(path)) if file.exists())
    return " ".join(f"{status.st_size} {status.st_ctime_ns}" for status in statuses)


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


def _remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    _log_of(path).unlink(missing_ok=True)


def _cause(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).partition("\n")[0]
