"""The viewer's routes. Each page is a plain function of a Visit, and runs on a thread."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.resources import files
from pathlib import Path

from aiohttp import web

from harness.core.errors import CassetteError, HarnessError, SetupError
from harness.core.home import Home
from harness.ui import guard, listing, queries, run
from harness.ui.rendering import Page, Visit

HOST = "127.0.0.1"

_PAGES: dict[str, Page] = {
    "/": listing.runs,
    "/runs/{run}": run.trace,
    "/runs/{run}/transcript": run.transcript,
    "/runs/{run}/cost": run.cost,
    "/runs/{run}/inspector": run.inspector,
    "/runs/{run}/request.json": run.request_body,
    "/runs/{run}/version": run.version,
    "/compare": run.compare,
    "/dashboards": queries.dashboard,
    "/dashboards/{name}": queries.dashboard,
    "/sql": queries.console,
}


@asynccontextmanager
async def serving(home: Home, port: int = 0) -> AsyncIterator[str]:
    """Yields the viewer's URL. Port 0 is any free one."""
    runner = web.AppRunner(_application(home), access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        await web.TCPSite(runner, HOST, port).start()
        yield f"http://{HOST}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def _application(home: Home) -> web.Application:
    app = web.Application(middlewares=[guard.only_our_own_pages])
    app.on_response_prepare.append(guard.add_headers)
    for path, page in _PAGES.items():
        app.router.add_get(path, partial(_answer, home, page))
    app.router.add_post("/sql", partial(_answer, home, queries.console_result))
    app.router.add_get("/charts.css", _chart_styles)
    app.router.add_static("/static", Path(__file__).parent / "static")
    app.router.add_get("/{anything:.*}", partial(_answer, home, _not_found))
    return app


async def _answer(home: Home, page: Page, request: web.Request) -> web.Response:
    form = {name: value for name, value in (await request.post()).items() if isinstance(value, str)}
    visit = Visit(home, request.rel_url, {**request.query, **form, **request.match_info})
    try:
        return await asyncio.to_thread(page, visit)
    except HarnessError as error:
        status = 404 if isinstance(error, CassetteError) else 400 if isinstance(error, SetupError) else 503
        return visit.render("problem", status=status, problem=str(error))


async def _chart_styles(_: web.Request) -> web.Response:
    styles = files("harness.analysis").joinpath("templates/charts.css").read_text(encoding="utf-8")
    return web.Response(text=styles, content_type="text/css")


def _not_found(visit: Visit) -> web.Response:
    return visit.render("problem", status=404, problem="There is no such page.")
