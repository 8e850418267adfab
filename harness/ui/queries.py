"""The dashboards and the SQL console."""

from __future__ import annotations

from aiohttp import web

from harness.reports.dashboards.panels import find_dashboards, load_dashboard, overlooked_files, run_dashboard
from harness.store import schema
from harness.store.database import connect
from harness.ui import sandbox
from harness.ui.rendering import sql
from harness.ui.visit import Visit


def dashboard(visit: Visit) -> web.Response:
    paths, overlooked = find_dashboards(visit.home), overlooked_files(visit.home)
    name = visit.given.get("name", "spend")
    if name not in paths:
        problem = " ".join([f"There is no dashboard {name!r}, only {', '.join(paths)}.", *overlooked])
        return visit.render("problem", code=404, problem=problem)
    shown = load_dashboard(paths[name])
    with connect(visit.home) as db:
        has_runs = db.execute("SELECT 1 FROM runs LIMIT 1").fetchall()
        panels = run_dashboard(db, shown)
    return visit.render(
        "dashboard",
        code=400 if shown.error else 200,
        names=paths,
        overlooked=overlooked,
        dashboard=shown,
        panels=panels,
        is_new_home=not has_runs and not shown.path.is_relative_to(visit.home.dashboards),
    )


def console(visit: Visit) -> web.Response:
    """The address holds the query. A link from another site only fills it in."""
    return console_result(visit) if visit.by_the_user and "q" in visit.given else _console(visit, None)


def console_result(visit: Visit) -> web.Response:
    return _console(visit, sandbox.ask(visit.home, visit.get("q")))


def _console(visit: Visit, result: sandbox.QueryResult | None) -> web.Response:
    query = visit.given.get("q", sql("example"))
    code = 400 if result and result.error else 200
    return visit.render("console", code=code, query=query, result=result, tables=schema.tables(), limits=sandbox)
