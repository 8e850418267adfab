"""The web app: one page, and a review whose steps stream to it as server-sent events."""

import json
import sqlite3
from collections.abc import AsyncGenerator
from contextlib import aclosing, closing, suppress
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from jinja2 import Environment, FileSystemLoader

from harness import Agent, HarnessError, events
from harness.examples.compliance import findings
from harness.examples.compliance.reviewer import PROMPT, Review
from harness.examples.compliance.samples import REPORTS

HERE = Path(__file__).parent
TEMPLATES = Environment(loader=FileSystemLoader(HERE), autoescape=True)

Message = dict[str, Any]  # a "step" to add to the page's list, or the "findings" for its table


def make_app(agent: Agent, database: sqlite3.Connection) -> web.Application:
    async def page(_: web.Request) -> web.Response:
        try:
            html = TEMPLATES.get_template("page.html").render(reports=REPORTS, findings=findings.rows(database))
        except sqlite3.Error as error:
            raise web.HTTPServiceUnavailable(text=f"Cannot read the findings: {error}.") from None
        return web.Response(text=html, content_type="text/html")

    async def review(request: web.Request) -> web.StreamResponse:
        if (report := request.query.get("report", "")) not in REPORTS:
            raise web.HTTPNotFound(text="There is no such report.")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-store"})
        await response.prepare(request)
        with suppress(ConnectionError):
            async with aclosing(run_review(agent, report, database)) as messages:
                async for message in messages:
                    await response.write(f"data: {json.dumps(message)}\n\n".encode())
        return response

    app = web.Application(middlewares=[only_our_own_page])
    app.add_routes([web.get("/", page), web.post("/review", review), web.static("/static", HERE / "static")])
    return app


async def run_review(agent: Agent, report: str, database: sqlite3.Connection) -> AsyncGenerator[Message, None]:
    """Yields a message for each thing that happens. Closing it early ends the run as `interrupted`.

    The agent writes to a draft in memory, so a review that is cut short, even by a crash, leaves nothing in `database`.
    """
    try:
        with closing(findings.open_database(":memory:")) as draft:
            async with aclosing(agent.stream(PROMPT, deps=Review(report, draft), tags={"report": report})) as stream:
                async for event in stream:
                    if line := describe(event):
                        yield {"step": line}
                    if isinstance(event, events.RunEnded) and event.status == "completed":
                        yield publish(draft, database, report, event.run_id)
    except HarnessError as error:  # such as a missing key
        yield {"step": str(error)}


def publish(draft: sqlite3.Connection, database: sqlite3.Connection, report: str, run_id: str) -> Message:
    if not findings.rows(draft):  # as when the model says that it cannot review the report
        return {"step": "This review wrote no finding, so the report keeps those that it had."}
    try:
        return {"findings": findings.publish(draft, database, report)}
    except sqlite3.Error as error:
        return {"step": f"The findings could not be saved: {error}. `harness show {run_id}` has them."}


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
