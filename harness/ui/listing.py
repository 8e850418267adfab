"""The list of runs."""

from __future__ import annotations

from typing import get_args

from aiohttp import web

from harness.core.errors import SetupError
from harness.core.values import Status
from harness.store.database import connect
from harness.store.queries import Order, RunFilter, find_runs, problems, rows_of
from harness.store.times import parse_time
from harness.ui.rendering import sql
from harness.ui.visit import Visit

PAGE_SIZE = 50


def runs(visit: Visit) -> web.Response:
    where = _filter(visit)
    order: Order = next((each for each in get_args(Order) if each == visit.get("sort")), "newest")
    with connect(visit.home) as db:
        matching = find_runs(db, where, order)
        pager = visit.pager(len(matching), PAGE_SIZE)
        rows = rows_of(db, matching[pager.offset : pager.offset + pager.size])
        found = db.execute(sql("first_findings"), {"run_ids": [row["run_id"] for row in rows]}).fetchall()
        [(agents, models)] = db.execute(sql("choices")).fetchall()
        unreadable = problems(db)
    return visit.render(
        "runs",
        runs=rows,
        findings={run_id: {"severity": severity, "summary": summary} for run_id, severity, summary in found},
        pager=pager,
        order=order,
        is_filtered=where != RunFilter(),
        choices={"status": list(get_args(Status)), "agent": agents or [], "model": models or []},
        unreadable=unreadable,
    )


def _filter(visit: Visit) -> RunFilter:
    name, equals, value = visit.get("tag").partition("=")
    if name and not equals:
        raise SetupError(f"A tag is NAME=VALUE, such as customer=acme, not {name!r}.")
    since, until = (parse_time(text) if text else None for text in (visit.get("since"), visit.get("until")))
    return RunFilter(
        status=visit.get("status") or None,
        agent=visit.get("agent") or None,
        model=visit.get("model") or None,
        conversation=visit.get("conversation") or None,
        tags={name: value} if name else {},
        since=since,
        until=until,
        search=visit.get("q") or None,
    )
