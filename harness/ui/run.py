"""The pages of one run, and of two side by side. They read cassettes, and never wait for the index."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable
from typing import Any

from aiohttp import web
from msgspec.structs import astuple

from harness.analysis.changes import request_change, settings
from harness.analysis.cost.run import analyse_cost
from harness.analysis.dashboards import Panel, PanelData
from harness.analysis.diagnosis import diagnose
from harness.analysis.diagnosis.commands import Commands, reference_to
from harness.analysis.diff import diff_runs, measures, verdict
from harness.analysis.timeline import overview, timeline
from harness.analysis.transcript import Step, step_at, steps
from harness.cassette.locate import locate
from harness.cassette.recording import Recording
from harness.cassette.repricing import priced
from harness.core import address
from harness.core.errors import CassetteError
from harness.core.formatting import printable
from harness.core.home import Home
from harness.core.jsonio import dumps
from harness.core.values import Tokens, sum_known
from harness.formats import FORMATS
from harness.providers.prices import Prices
from harness.traffic.requests import Request
from harness.ui.rendering import run_link
from harness.ui.visit import Page, Visit

STEPS_PER_PAGE = 50
ITEMS_PER_PAGE = 25
MAX_BARS = 100

_NAME = re.compile(r"[\w-]{1,200}")  # of a run, and never a path


def _of_run(page: Callable[[Visit, Recording], web.Response]) -> Page:
    """`last` and parts of ids lead on to the run's own address, so that an open page never turns into another run's."""

    def loading(visit: Visit) -> web.Response:
        run = _load(visit.home, visit.get("run"))
        if (name := reference_to(run, visit.home, visit.get("run"))) != visit.get("run"):
            path = "/".join(["/runs", name, *visit.url.parts[3:]])
            raise web.HTTPFound(visit.url.with_path(path, keep_query=True))
        return page(visit, run)

    return loading


@_of_run
def trace(visit: Visit, run: Recording) -> web.Response:
    frame, known = _frame(visit, run), steps(run)
    blamed = (each.step for each in frame["diagnosis"].findings if each.severity != "note" and each.step in known)
    at = visit.get("step") or next(blamed, next(iter(known), ""))
    inspected = _inspection(visit, run, _step_for(run, at)) if at else {"step": None}
    return visit.render("trace", **frame | inspected, spans=timeline(run))


@_of_run
def inspector(visit: Visit, run: Recording) -> web.Response:
    """The part of the trace page that changes from step to step."""
    return visit.render("inspector", recording=run, **_inspection(visit, run, _step_for(run, visit.get("step"))))


@_of_run
def request_body(visit: Visit, run: Recording) -> web.Response:
    step = _step_for(run, visit.get("step"))
    return web.json_response(text=printable(dumps(Request.of(step.attempt.request).body(), indent=2), as_json=True))


@_of_run
def transcript(visit: Visit, run: Recording) -> web.Response:
    known = steps(run)
    wanted = _step_for(run, visit.get("step")).at if visit.get("step") else None
    pager = visit.pager(len(known), STEPS_PER_PAGE, holding=list(known).index(wanted) if wanted else 0)
    shown = pager.of(list(known.values()))
    systems = {step.at: settings(step.attempt.request).get("system") for step in shown if not step.previous}
    return visit.render("transcript", **_frame(visit, run), steps=shown, wanted=wanted, systems=systems, pager=pager)


@_of_run
def cost(visit: Visit, run: Recording) -> web.Response:
    analysis = analyse_cost(run)
    items = sorted(analysis.items, key=lambda item: (item.cost_usd or 0, item.tokens * item.calls), reverse=True)
    pager = visit.pager(len(items), ITEMS_PER_PAGE)
    return visit.render(
        "cost",
        **_frame(visit, run),
        by_step=_by_step([step for step in steps(run).values() if not step.copied]),
        items=pager.of(items),
        link_to_step=lambda _, row, index: None if index else run_link(visit.get("run"), row[0]),
        misses=analysis.misses,
        pager=pager,
    )


@_of_run
def version(visit: Visit, run: Recording) -> web.Response:
    """A page of a run in progress asks for this, and loads itself again when it changes."""
    return web.Response(text=_version(run))


def compare(visit: Visit) -> web.Response:
    names = [name.strip() for name in visit.url.query.getall("run", []) if name.strip()]
    if len(names) != 2:
        return visit.render("compare", names=names, diff=None)
    a, b = (_load(visit.home, name) for name in names)
    diff = diff_runs(a, b)
    names = [reference_to(run, visit.home, name) for run, name in zip((a, b), names, strict=True)]
    return visit.render("compare", names=names, diff=diff, verdict=verdict(diff), measures=measures(diff))


def _by_step(spent: list[Step]) -> tuple[PanelData, PanelData]:
    """Cost and tokens. In a long run, each bar adds up several steps."""
    size = math.ceil(len(spent) / MAX_BARS) or 1
    bars = {spent[first].at: spent[first : first + size] for first in range(0, len(spent), size)}
    costs = [(at, sum_known(step.cost_usd for step in bar)) for at, bar in bars.items()]
    tokens = [(at, *astuple(Tokens.sum(step.tokens for step in bar))) for at, bar in bars.items()]
    note = f"Each bar adds up {size} steps." if size > 1 else ""
    return (
        PanelData(Panel("Cost by step", "bar", note), ["step", "cost_usd"], costs if any(c for _, c in costs) else []),
        PanelData(Panel("Tokens by step", "bar", note), ["step", *Tokens.__struct_fields__], tokens),
    )


def _step_for(run: Recording, at: str) -> Step:
    """The step to show for a `path` from SQL, which may be a tool call's, or that of a step which a limit prevented."""
    known = steps(run)
    if at not in known and any(event.at == at for event in run.events):
        before = [each for each in known if address.numbers(each) < address.numbers(at)]
        nearest = [
            address.step_of(at),
            *(each for each in known if address.is_within(each, at)),
            *reversed(before),
            *known,
        ]
        at = next((each for each in nearest if each in known), at)
    return known.get(at) or step_at(run, at)


def _load(home: Home, name: str) -> Recording:
    if not _NAME.fullmatch(name):
        raise CassetteError(f"{name!r} is no run id or kept name. To view a file, `harness import` it first.")
    return priced(locate(name, home), Prices.load(home))


def _version(run: Recording) -> str:
    return f"{len(run.events)} {run.status}"


def _reference(visit: Visit) -> list[str]:
    """A command is pasted into another shell, which may lack our HARNESS_HOME."""
    elsewhere = ["--home", str(visit.home.root)] if os.environ.get("HARNESS_HOME") else []
    return [visit.get("run"), *elsewhere]


def _frame(visit: Visit, run: Recording) -> dict[str, Any]:
    """What every page of a run shows at its top."""
    return {
        "name": visit.get("run"),
        "run": overview(run),
        "recording": run,
        "diagnosis": diagnose(run, _reference(visit)),
        "version": _version(run),
    }


def _inspection(visit: Visit, run: Recording, step: Step) -> dict[str, Any]:
    request, order = step.attempt.request, list(steps(run))
    view = visit.get("view") if visit.get("view") in ("sent", "changes") else "step"
    before = step.previous.attempt.request if step.previous and view != "sent" else None
    position, commands = order.index(step.at), Commands(run, _reference(visit))
    return {
        "name": visit.get("run"),
        "step": step,
        "view": view,
        "earlier": order[position - 1] if position else None,
        "later": order[position + 1] if position + 1 < len(order) else None,
        "settings": settings(request),
        "change": request_change(before, request),
        "parts_of": FORMATS[request.api].parts,
        "suggestions": [commands.fork(step.at, "Go live from this step"), commands.keep()],
    }
