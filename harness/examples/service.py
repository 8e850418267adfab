"""A support desk as a web service, with approvals, a daily cap for each customer, feedback and a clean shutdown.

E-mail addresses are masked, so set HARNESS_SEAL_KEY: a later turn or an approval by id needs the originals.
Start it with `python -m harness.examples.service`. It trusts the headers X-Customer and X-Operator, so it belongs
behind a gateway that signs people in and sets them. They are account ids, so that no mask needs to hide them.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import TypeVar

from aiohttp import web
from bs4.dammit import UnicodeDammit
from pydantic import BaseModel, StrictBool, ValidationError

import harness
from harness import Agent, Context, Limits, Run, events, shipping, tool

Body = TypeVar("Body", bound=BaseModel)

AGENT = web.AppKey("agent", Agent)
RUN = "/runs/{run:[0-9a-f]{22}}"  # whole ids only, since harness would also take a path or `last`


@tool(approval=True)
def refund(ctx: Context[None], order: int) -> str:
    """Refund one of the customer's orders."""
    return f"Refunded order {order} of {ctx.tags.get('customer', 'the customer')}."


agent = Agent(
    name="support",
    system="You work at a shop's support desk. Be brief.",
    tools=[refund],
    mask=[r"[\w.+-]+@[\w-]+(\.[\w-]+)+"],
    limits=Limits(steps=5, seconds=60, daily_usd=2, daily_per="customer"),
)


class Message(BaseModel):
    text: str


class Decision(BaseModel):
    at: str  # the address of the call that the operator was shown
    approve: StrictBool


class Feedback(BaseModel):
    good: StrictBool
    comment: str = ""


async def say(request: web.Request) -> web.Response:
    """A first turn, or the one after the run in the address."""
    message = await _body(request, Message)
    after = await _customers_run(request) if "run" in request.match_info else None
    tags = {"customer": _header(request, "X-Customer")}
    run = await request.app[AGENT].arun(message.text, after=after and after.id, tags=tags)
    return _reply(run, 429 if run.reason == "daily_usd" else 502 if run.status == "failed" else 200)


async def decide(request: web.Request) -> web.Response:
    """Safe to retry: a second decision on a call changes nothing, and is told what became of it."""
    decision, operator = await _body(request, Decision), _header(request, "X-Operator")
    run_id = request.match_info["run"]
    run = await request.app[AGENT].aresume(run_id, approve={decision.at: decision.approve}, who=operator)
    return _reply(run, 200)  # the decision took effect, however the run went on


async def rate(request: web.Request) -> web.Response:
    feedback, run = await _body(request, Feedback), await _customers_run(request)
    who = _header(request, "X-Customer")
    await asyncio.to_thread(harness.score, run, "helpful", feedback.good, comment=feedback.comment, who=who)
    return web.json_response(run.scores)


async def flush(app: web.Application) -> None:
    """By now the requests in progress have ended, so every cassette is ready to be shipped."""
    await asyncio.to_thread(shipping.flush)


def make_app(agent: Agent) -> web.Application:
    app = web.Application(middlewares=[_refusals])
    app[AGENT] = agent
    routes = {"/runs": say, f"{RUN}/turns": say, f"{RUN}/decisions": decide, f"{RUN}/feedback": rate}
    app.add_routes(web.post(path, handler) for path, handler in routes.items())
    app.on_cleanup.append(flush)
    return app


@web.middleware
async def _refusals(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    try:
        return await handler(request)
    except ValidationError as error:
        return web.json_response({"error": str(error)}, status=400)
    except harness.CassetteError:  # its message names our own folders
        return web.json_response({"error": "That run is unknown, or busy just now."}, status=409)
    except harness.SetupError as error:
        return web.json_response({"error": str(error)}, status=409)


def _reply(run: Run, status: int) -> web.Response:
    facts = {"run": run.id, "status": run.status, "reason": run.reason, "answer": run.output}
    return web.json_response(facts | {"pending": [*map(asdict, run.pending)]}, status=status)


async def _customers_run(request: web.Request) -> Run:
    run = await asyncio.to_thread(harness.load, request.match_info["run"])
    started = run.events[0]
    if not (isinstance(started, events.RunStarted) and started.tags.get("customer") == _header(request, "X-Customer")):
        raise web.HTTPNotFound
    return run


async def _body(request: web.Request, kind: type[Body]) -> Body:
    return kind.model_validate_json(await request.read())


def _header(request: web.Request, name: str) -> str:
    if not (value := request.headers.get(name)):
        raise web.HTTPUnauthorized(text=f"{name} is missing.")
    return (
        UnicodeDammit(value.encode(errors="surrogateescape"), user_encodings=["utf-8", "windows-1252"]).unicode_markup
        or ""
    )


if __name__ == "__main__":
    web.run_app(make_app(agent), host="127.0.0.1", port=8080)
