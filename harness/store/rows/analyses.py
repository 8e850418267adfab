"""What the analyses make of a run. One that defeats an analysis still has its calls and its cost in the index."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.cassette.recording import Recording
from harness.core.formatting import printable
from harness.store.rows.cells import Row, Rows, moment, place


def analyse(run: Recording, earlier: Recording | None) -> Rows:
    # These are slow to import, and a query with nothing new to index needs neither.
    from harness.analysis.cost.run import analyse_cost
    from harness.analysis.diagnosis import findings

    of_run = {"run_id": run.id, "started_at": moment(run.started.time)}
    rows: Rows = {}
    with _or_else_without("cost items", run):
        cost = analyse_cost(run, earlier)
        rows["cost_items"] = (_fields(item) | of_run | {"path": item.at} for item in cost.items)
        rows["cache_misses"] = (_fields(miss) | of_run | {"path": miss.at} for miss in cost.misses)
        rows["cache_policies"] = (_fields(policy) | of_run for policy in cost.policies)
    with _or_else_without("findings", run):
        ranked = enumerate(findings(run), 1)
        rows["findings"] = (_fields(found) | of_run | place(found.step) | {"rank": rank} for rank, found in ranked)
    return rows


@contextmanager
def _or_else_without(what: str, run: Recording) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logging.getLogger("harness").warning(printable(f"Run {run.id} is indexed without {what}: {error!r}"))


def _fields(value: Any) -> Row:
    return {name: getattr(value, name) for name in value.__dataclass_fields__}
