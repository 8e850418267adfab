"""The viewer's routes. Each page is a plain function of a PageRequest, and runs on a thread."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from aiohttp import web

from harness.core.errors import CassetteError, HarnessError, SetupError
from harness.core.home import Home
from harness.reports.dashboards.page import TEMPLATES
from harness.ui import comparing, guard, listing, patterns, quality, queries, reviewing, run
from harness.ui.page_request import Page, PageRequest, run_version

HOST = "127.0.0.1"
_MAX_ADDRESS_BYTES = 2**18  # the console's address holds its query

_PAGES: dict[str, Page] = {
    "/": listing.runs,
    "/version": listing.version,
    "/runs/{run}": run.trace,
    "/runs/{run}/transcript": run.transcript,
    "/runs/{run}/cost": run.cost,
    "/runs/{run}/inspector": run.inspector,
    "/runs/{run}/request.json": run.request_body,
    "/runs/{run}/version": run_version,
    "/runs/{run}/next": reviewing.next_unscored,
    "/conversations/{run}": run.conversation,
    "/quality": quality.page,
    "/patterns": patterns.page,
    "/patterns/runs": patterns.conversations,
    "/compare": comparing.compare,
    "/dashboards": queries.dashboard,
    "/dashboards/{name}": queries.dashboard,
    "/sql": queries.console,
}


@asynccontextmanager
async def serving(
    home: Home, tokens: guard.AccessTokens, port: int = 0, *, read_only: bool = False
) -> AsyncIterator[str]:
    """Yields the viewer's URL. Port 0 is any free one."""
    runner = web.AppRunner(
        _application(home, tokens, read_only),
        access_log=None,
        shutdown_timeout=0.5,
        max_line_size=_MAX_ADDRESS_BYTES,
        max_field_size=_MAX_ADDRESS_BYTES,
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, HOST, port).start()
        yield f"http://{HOST}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def _application(home: Home, tokens: guard.AccessTokens, read_only: bool) -> web.Application:
    answer = partial(_answer, home, read_only)

    async def save_score(request: web.Request) -> web.Response:
        guard.require_origin(request)
        return await answer(reviewing.save, request)

    app = web.Application(middlewares=[guard.only_our_own_pages, tokens.require])
    app.on_response_prepare.append(guard.add_headers)
    for path, page in _PAGES.items():
        app.router.add_get(path, partial(answer, page))
    app.router.add_post("/sql", partial(answer, queries.console_result))
    app.router.add_post("/runs/{run}/scores", save_score)
    app.router.add_get("/charts.css", _chart_styles)
    app.router.add_static("/static", Path(__file__).parent / "static")
    app.router.add_get("/{anything:.*}", partial(answer, _not_found))
    return app


async def _answer(home: Home, read_only: bool, page: Page, request: web.Request) -> web.Response:
    form = {name: value for name, value in (await request.post()).items() if isinstance(value, str)}
    page_request = PageRequest(
        home, request.rel_url, {**request.query, **form, **request.match_info}, read_only, guard.is_by_the_user(request)
    )
    try:
        return await asyncio.to_thread(page, page_request)
    except HarnessError as error:
        code = 404 if isinstance(error, CassetteError) else 400 if isinstance(error, SetupError) else 503
        return page_request.render("problem", code=code, problem=str(error))


async def _chart_styles(_: web.Request) -> web.FileResponse:
    return web.FileResponse(TEMPLATES / "charts.css")


def _not_found(page_request: PageRequest) -> web.Response:
    return page_request.render("problem", code=404, problem="There is no such page.")
