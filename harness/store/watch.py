"""Find the cassettes that differ from what the index has, without looking at every file of a large home.

- A file that is added, removed or replaced changes the folder's own time, and then shows in its listing.
- A file that harness appends to is named in the folder's list of changes.
- A file that another program edits in place is found by a sweep, which does look at every file.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.cassette.changes import LIST_NAME
from harness.core.home import Home
from harness.store import folder, schema

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

LARGE_HOME = 10_000  # cassettes; a smaller home is swept every time
SWEEP_SECONDS = 600.0

_CLOCK_TICK_NS = 2 * 10**9  # of the coarsest file systems


@dataclass
class Watch:
    """Its fields are kept from one query to the next, once the index has caught up with what it found."""

    swept_at: float = 0.0
    folder_time: int = 0

    def changed(self, db: DuckDBPyConnection, home: Home) -> set[str]:
        """Only for the process whose turn it is to index, since a sweep empties the list of changes."""
        folder_time = _settled_time(home)
        announced = _announced(home) if 0 <= time.time() - self.swept_at < SWEEP_SECONDS else None
        if announced is None:
            self.swept_at = _start_list(db, home)
            found = sweep(db, home)
        else:
            is_same_folder = folder_time and folder_time == self.folder_time
            found = _differing(db, "inode", None if is_same_folder else folder.inodes(home))
            found = _with_new_stamps(db, home, found | announced)
        self.folder_time = folder_time
        return found


def sweep(db: DuckDBPyConnection, home: Home) -> set[str]:
    return _differing(db, "stamp", folder.stamps(home))


def change_token(home: Home) -> str:
    """Differs after a run has begun, ended, gone or been scored. It is cheap enough to poll."""
    with suppress(OSError):
        changes = (home.runs / LIST_NAME).stat()
        return f"{home.runs.stat().st_ctime_ns}-{changes.st_size}"
    return str(sum(folder.stamps(home).values()))


def _differing(db: DuckDBPyConnection, column: str, on_disk: dict[str, int] | None) -> set[str]:
    if on_disk is None:
        return set()
    known = db.execute(f"SELECT name, {column} FROM internal.files").fetchall()
    return {name for name, value in known if on_disk.pop(name, None) != value} | on_disk.keys()


def _with_new_stamps(db: DuckDBPyConnection, home: Home, suspects: set[str]) -> set[str]:
    """A running run's file is always a suspect."""
    known = dict(db.execute(schema.sql("stamps_of_suspects"), {"files": list(suspects)}).fetchall())
    files = {name: folder.look_at(home, name) for name in suspects | known.keys()}
    return {name for name, file in files.items() if (file and file.stamp) != known.get(name)}


def _announced(home: Home) -> set[str] | None:
    with suppress(OSError):
        names = map(os.fsdecode, (home.runs / LIST_NAME).read_bytes().splitlines())
        return {name for name in names if name.endswith(".jsonl") and name.isprintable() and "/" not in name}
    return None


def _start_list(db: DuckDBPyConnection, home: Home) -> float:
    """Returns the time from which on it is complete, or 0 if there is no list."""
    [(files,)] = db.execute("SELECT count(*) FROM internal.files").fetchall()
    with suppress(OSError):
        if files >= LARGE_HOME:
            (home.runs / LIST_NAME).write_bytes(b"")
            return time.time()
        (home.runs / LIST_NAME).unlink()
    return 0.0


def _settled_time(home: Home) -> int:
    """0 if the folder changed so lately that another change could leave its time the same."""
    with suppress(OSError):
        changed = home.runs.stat().st_ctime_ns
        return changed if time.time_ns() - changed > _CLOCK_TICK_NS else 0
    return 0
