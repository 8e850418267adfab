"""The dashboards and the SQL console."""

from __future__ import annotations

from aiohttp import web

from harness.analysis.dashboards import find_dashboards, load_dashboard, run_panel
from harness.core.errors import SetupError
from harness.store import schema
from harness.store.database import connect
from harness.ui import sandbox
from harness.ui.rendering import Visit, sql


def dashboard(visit: Visit) -> web.Response:
    paths = find_dashboards(visit.home)
    name = visit.given.get("name", "spend")
    if name not in paths:
        return visit.render("problem", status=404, problem=f"There is no dashboard {name!r}, only {', '.join(paths)}.")
    try:
        shown = load_dashboard(paths[name])
    except SetupError as error:
        return visit.render("dashboard", status=400, names=paths, name=name, problem=str(error))
    with connect(visit.home) as db:
        has_runs = db.execute("SELECT 1 FROM runs LIMIT 1").fetchall()
        panels = [run_panel(db, panel) for panel in shown.panels] if has_runs else []
    return visit.render("dashboard", names=paths, name=name, problem=None, dashboard=shown, panels=panels)


def console(visit: Visit) -> web.Response:
    """A link only fills the query in. Running it takes a POST, which no other site can send."""
    return _console(visit, None)


def console_result(visit: Visit) -> web.Response:
    return _console(visit, sandbox.ask(visit.home, visit.get("q")))


def _console(visit: Visit, answer: sandbox.QueryResult | None) -> web.Response:
    query = visit.given.get("q", sql("example"))
    status = 400 if answer and answer.error else 200
    return visit.render("console", status=status, query=query, answer=answer, tables=schema.tables(), limits=sandbox)
