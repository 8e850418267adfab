"""The web app: one page, and a review whose steps stream to it as server-sent events."""

import json
import sqlite3
from collections.abc import AsyncGenerator
from contextlib import aclosing, closing, suppress
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from jinja2 import Environment, FileSystemLoader

from harness import Agent, HarnessError, events
from harness.examples.compliance import findings
from harness.examples.compliance.reviewer import PROMPT, Review
from harness.examples.compliance.samples import REPORTS

HERE = Path(__file__).parent
TEMPLATES = Environment(loader=FileSystemLoader(HERE), autoescape=True)


def make_app(agent: Agent, database: sqlite3.Connection) -> web.Application:
    async def page(_: web.Request) -> web.Response:
        html = TEMPLATES.get_template("page.html").render(reports=REPORTS, findings=findings.rows(database))
        return web.Response(text=html, content_type="text/html")

    async def review(request: web.Request) -> web.StreamResponse:
        if (report := request.query.get("report", "")) not in REPORTS:
            raise web.HTTPNotFound(text="There is no such report.")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-store"})
        await response.prepare(request)
        with suppress(ConnectionError):
            async with aclosing(run_review(agent, report, database)) as steps:
                async for step in steps:
                    message = {"step": step, "findings": findings.rows(database)}
                    await response.write(f"data: {json.dumps(message)}\n\n".encode())
        return response

    app = web.Application(middlewares=[only_our_own_page])
    app.add_routes([web.get("/", page), web.post("/review", review), web.static("/static", HERE / "static")])
    return app


async def run_review(agent: Agent, report: str, database: sqlite3.Connection) -> AsyncGenerator[str, None]:
    """Yields a line for each thing that happens. Closing it early ends the run as `interrupted`.

    The agent writes to a draft in memory, so a review that is cut short, even by a crash, leaves nothing in `database`.
    """
    try:
        with closing(findings.open_database(":memory:")) as draft:
            async with aclosing(agent.stream(PROMPT, deps=Review(report, draft), tags={"report": report})) as stream:
                async for event in stream:
                    if isinstance(event, events.RunEnded) and event.status == "completed":
                        findings.publish(draft, database, report)
                    if line := describe(event):
                        yield line
    except HarnessError as error:  # such as a missing key
        yield str(error)


def describe(event: events.Event) -> str | None:
    match event:
        case events.RunStarted():
            return f"Run {event.run_id}"
        case events.ToolStarted(call=call):
            return f"→ {call.name} {json.dumps(call.input, ensure_ascii=False)}"
        case events.ToolFinished(result=result):
            return f"← {result.output}"
        case events.ModelFailed(failure=failure) if event.retry_in is not None:
            return f"The model call failed ({failure.message}). Trying again in {event.retry_in:.1f} s."
        case events.RunEnded(status="completed"):
            return f"completed: {event.output}"
        case events.RunEnded():
            return f"{event.status}: {event.detail} This review's findings were not kept."
    return None


@web.middleware
async def only_our_own_page(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A review spends money, and any site that the user has open can post to a loopback port."""
    ours = f"http://{request.host}"
    if request.url.host not in ("127.0.0.1", "localhost") or request.headers.get("Origin", ours) != ours:
        raise web.HTTPForbidden(text="This app answers only to its own page.")
    return await handler(request)
