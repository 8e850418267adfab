"""The DuckDB index of a home folder, with the analyses plugged into it."""

from __future__ import annotations

import logging
import os
from typing import TYPE_CHECKING, Any

from harness.cassette.recording import Recording
from harness.core.errors import HarnessError
from harness.core.files import sql_of
from harness.core.formatting import count, printable
from harness.core.home import Home
from harness.providers.prices import Prices
from harness.store.rows.cells import Row, Rows, moment, place

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from harness.store.parquet import Exported

_PROBLEMS_SHOWN = 5

log = logging.getLogger("harness")


def connect(home: Home | str | os.PathLike[str] | None = None) -> DuckDBPyConnection:
    """A read-only DuckDB connection to all the runs so far. It is a snapshot: connect again for later ones."""
    from harness.store.queries import problems

    db = _open(home if isinstance(home, Home) else Home.find(home), wait=True)
    left_out = problems(db)
    for problem in left_out[:_PROBLEMS_SHOWN]:
        log.warning(printable(f"Left out of the index: {problem}"))
    if more := left_out[_PROBLEMS_SHOWN:]:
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

    macros = sql_of("harness.analysis.cost", "macros") + sql_of("harness.analysis.quality", "macros")
    return open_current(Indexer(home, Prices.load(home), _analyse, macros), wait=wait)


def _analyse(run: Recording, earlier: Recording | None) -> Rows:
    """A run that defeats an analysis still has its calls and its cost in the index."""
    from harness.analysis.cost.run import analyse_cost
    from harness.analysis.diagnosis import findings

    try:
        cost, found = analyse_cost(run, earlier), findings(run)
    except Exception as error:
        log.warning(printable(f"Run {run.id} is indexed without cost items and findings: {error!r}"))
        return {}
    of_run = {"run_id": run.id, "started_at": moment(run.started.time)}
    return {
        "cost_items": (_fields(item) | of_run | {"path": item.at} for item in cost.items),
        "cache_misses": (_fields(miss) | of_run | {"path": miss.at} for miss in cost.misses),
        "cache_policies": (_fields(policy) | of_run for policy in cost.policies),
        "findings": (_fields(f) | of_run | place(f.step) | {"rank": rank} for rank, f in enumerate(found, 1)),
    }


def _fields(value: Any) -> Row:
    return {name: getattr(value, name) for name in value.__dataclass_fields__}
