"""The DuckDB index of a home folder."""

from __future__ import annotations

import logging
import os
from typing import TYPE_CHECKING

from harness.core.errors import HarnessError
from harness.core.formatting import count, printable
from harness.core.home import Home
from harness.providers.prices import Prices

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from harness.store.parquet import Exported

_PROBLEMS_SHOWN = 5

log = logging.getLogger("harness")


def connect(home: Home | str | os.PathLike[str] | None = None) -> DuckDBPyConnection:
    """A read-only DuckDB connection to all the runs so far. It is a snapshot: connect again for later ones."""
    from harness.store.queries import problems

    db = _open(home if isinstance(home, Home) else Home.find(home), wait=True)
    unreadable = problems(db)
    for problem in unreadable[:_PROBLEMS_SHOWN]:
        log.warning(printable(f"Left out of the index: {problem}"))
    if more := unreadable[_PROBLEMS_SHOWN:]:
        log.warning(f"Left out of the index: {count(len(more), 'more cassette')}.")
    return db


def refresh(home: Home) -> None:
    """Index what is new, for other DuckDB clients. Whatever goes wrong costs a warning."""
    try:
        _open(home, wait=False).close()
    except HarnessError as error:
        log.warning(f"The next query will index the latest runs. {error}")


def export_parquet(home: Home, dest: str) -> Exported:
    """Add the runs that a folder or an object store's URL lacks."""
    from harness.store.parquet import export

    with connect(home) as db:
        return export(db, home, dest)


def _open(home: Home, *, wait: bool) -> DuckDBPyConnection:
    from harness.store.access import open_current
    from harness.store.indexer import Indexer

    if wait and home.spans.exists():
        _build_pending_spans(home)
    return open_current(Indexer(home, Prices.load(home)), wait=wait)


def _build_pending_spans(home: Home) -> None:
    """So that a query sees every span that a collector has acknowledged, even if it was then killed."""
    from harness.traffic.otlp.inbox import has_pending

    try:
        if has_pending(home):
            from harness.traffic.otlp.assembly import catch_up  # slow to import

            catch_up(home)
    except HarnessError as error:
        log.warning(f"The latest spans may be missing. {error}")
