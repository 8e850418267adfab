"""The dashboards and the SQL console."""

from __future__ import annotations

from aiohttp import web

from harness.reports.dashboards.panels import find_dashboards, load_dashboard, overlooked_files, run_dashboard
from harness.store import schema
from harness.store.database import connect
from harness.ui import sandbox
from harness.ui.page_request import PageRequest
from harness.ui.rendering import sql


def dashboard(request: PageRequest) -> web.Response:
    paths, overlooked = find_dashboards(request.home), overlooked_files(request.home)
    name = request.given.get("name", "spend")
    if name not in paths:
        problem = " ".join([f"There is no dashboard {name!r}, only {', '.join(paths)}.", *overlooked])
        return request.render("problem", code=404, problem=problem)
    shown = load_dashboard(paths[name])
    with connect(request.home) as db:
        has_runs = db.execute("SELECT 1 FROM runs LIMIT 1").fetchall()
        panels = run_dashboard(db, shown)
    return request.render(
        "dashboard",
        code=400 if shown.error else 200,
        names=paths,
        overlooked=overlooked,
        dashboard=shown,
        panels=panels,
        is_new_home=not has_runs and not shown.path.is_relative_to(request.home.dashboards),
    )


def console(request: PageRequest) -> web.Response:
    """The address holds the query. A link from another site only fills it in."""
    return console_result(request) if request.by_the_user and "q" in request.given else _console(request, None)


def console_result(request: PageRequest) -> web.Response:
    return _console(request, sandbox.ask(request.home, request.get("q")))


def _console(request: PageRequest, result: sandbox.QueryResult | None) -> web.Response:
    query = request.given.get("q", sql("example"))
    code = 400 if result and result.error else 200
    return request.render(
        "console", code=code, query=query, result=result, tables=schema.tables_and_views(), limits=sandbox
    )
