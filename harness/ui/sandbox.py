"""SQL from a web page: one SELECT, with no files, in a child process that is killed when its time is up.

DuckDB's own limits on time and memory are only checked now and then, and some queries run far past them.
"""

from __future__ import annotations

import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import duckdb
import msgspec

from harness.core.errors import HarnessError
from harness.core.home import Home
from harness.reports.dashboards.cells import is_number
from harness.reports.dashboards.panels import only_select
from harness.store.database import connect

SECONDS = 10
MEMORY_MB = 1000
ROWS = 1000
COLUMNS = 100
CELL_CHARS = 1000

_SETTINGS = {
    "threads": 2,
    "memory_limit": f"{MEMORY_MB // 2}MB",
    "max_temp_directory_size": "0B",
    "python_enable_replacements": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_access": False,
    "lock_configuration": True,
}
_OUT_OF_MEMORY = f"The query needs more than the console's {MEMORY_MB:,} MB of memory. `harness sql` has no such limit."
_one_at_a_time = threading.Lock()  # so that the limit on memory holds for the viewer as a whole


@dataclass(frozen=True)
class QueryResult:
    columns: list[str] = field(default_factory=list)
    rows: list[list[Any]] = field(default_factory=list)
    has_more: bool = False
    duration_ms: float = 0
    error: str | None = None


def ask(home: Home, query: str) -> QueryResult:
    command = [sys.executable, "-P", "-m", __name__, str(home.root), str(SECONDS)]
    with _one_at_a_time:
        child = subprocess.run(command, input=query.encode(errors="replace"), capture_output=True, check=False)
    if child.returncode == -signal.SIGALRM:
        return QueryResult(error=f"The query was stopped after {SECONDS} s. `harness sql` has no such limit.")
    if child.returncode:
        said = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return QueryResult(error=f"The query's process died, most likely for want of memory. {said}".strip())
    return msgspec.json.decode(child.stdout, type=QueryResult)


def _answer(home: str, seconds: int, query: str) -> QueryResult:
    try:
        with connect(home) as db:
            _confine(db, seconds)
            if (statement := only_select(db, query)) is None:
                return QueryResult(error="The console runs one SELECT at a time, and nothing else.")
            began = time.perf_counter()
            columns = [column[0] for column in db.execute(statement).description]
            if len(columns) > COLUMNS:
                return QueryResult(error=f"The console shows at most {COLUMNS} columns.")
            rows = [list(map(_plain, row)) for row in db.fetchmany(ROWS + 1)]
            return QueryResult(columns, rows[:ROWS], len(rows) > ROWS, (time.perf_counter() - began) * 1e3)
    except (duckdb.OutOfMemoryException, MemoryError):
        return QueryResult(error=_OUT_OF_MEMORY)
    except (duckdb.Error, HarnessError, ValueError, OverflowError) as error:
        return QueryResult(error=str(error)[:CELL_CHARS])


def _confine(db: duckdb.DuckDBPyConnection, seconds: int) -> None:
    for name, value in _SETTINGS.items():
        db.execute(f"SET {name} = ?", [value])
    signal.alarm(seconds)  # unhandled, so the kernel ends the process, even if the viewer has gone
    for limit, most in ((resource.RLIMIT_DATA, MEMORY_MB << 20), (resource.RLIMIT_FSIZE, 0), (resource.RLIMIT_CORE, 0)):
        with suppress(ValueError):  # it is lower already, or the system has no such limit
            resource.setrlimit(limit, (most, most))


def _plain(cell: Any) -> Any:
    """The cell as a value that JSON can hold."""
    if cell is None or is_number(cell):
        return float(cell) if isinstance(cell, Decimal) else cell
    text = str(cell)
    return text if len(text) <= CELL_CHARS else text[:CELL_CHARS] + "…"


if __name__ == "__main__":
    sys.stdout.buffer.write(
        msgspec.json.encode(_answer(sys.argv[1], int(sys.argv[2]), sys.stdin.buffer.read().decode()))
    )
