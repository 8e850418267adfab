"""The web app: one page, and a review whose steps stream to it as server-sent events."""

import json
import sqlite3
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from jinja2 import Environment, FileSystemLoader

from harness import Agent, HarnessError, events
from harness.examples.compliance.reviewer import PROMPT, Review
from harness.examples.compliance.samples import REPORTS

HERE = Path(__file__).parent
TEMPLATES = Environment(loader=FileSystemLoader(HERE), autoescape=True)


def make_app(agent: Agent, database: sqlite3.Connection) -> web.Application:
    def findings() -> list[Any]:
        return database.execute("SELECT * FROM findings ORDER BY rowid DESC").fetchall()

    async def page(_: web.Request) -> web.Response:
        html = TEMPLATES.get_template("page.html").render(reports=REPORTS, findings=findings())
        return web.Response(text=html, content_type="text/html")

    async def messages(report: str) -> AsyncGenerator[dict[str, Any], None]:
        stream = agent.stream(PROMPT, deps=Review(report, database), tags={"report": report})
        try:
            async with aclosing(stream):  # if the client leaves, this ends the run as `interrupted`
                async for event in stream:
                    if step := describe(event):
                        yield {"step": step, "findings": findings()}
        except HarnessError as error:  # such as a missing key
            yield {"step": str(error), "findings": findings()}

    async def review(request: web.Request) -> web.StreamResponse:
        if (report := request.query.get("report", "")) not in REPORTS:
            raise web.HTTPNotFound(text="There is no such report.")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-store"})
        await response.prepare(request)
        with suppress(ConnectionError):
            async with aclosing(messages(report)) as stream:
                async for message in stream:
                    await response.write(f"data: {json.dumps(message)}\n\n".encode())
        return response

    app = web.Application(middlewares=[only_our_own_page])
    app.add_routes([web.get("/", page), web.post("/review", review), web.static("/static", HERE / "static")])
    return app


def describe(event: events.Event) -> str | None:
    match event:
        case events.RunStarted():
            return f"Run {event.run_id}"
        case events.ToolStarted(call=call):
            return f"→ {call.name} {json.dumps(call.input, ensure_ascii=False)}"
        case events.ToolFinished(result=result):
            return f"← {result.output}"
        case events.RunEnded():
            return f"{event.status}: {event.detail or event.output}"
    return None


@web.middleware
async def only_our_own_page(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A review spends money, and any site that the user has open can post to a loopback port."""
    ours = f"http://{request.host}"
    if request.url.host not in ("127.0.0.1", "localhost") or request.headers.get("Origin", ours) != ours:
        raise web.HTTPForbidden(text="This app answers only to its own page.")
    return await handler(request)
