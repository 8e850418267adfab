"""The pages of one run, and of the conversation that it is a turn of."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from aiohttp import web
from msgspec.structs import astuple

from harness.analysis.changes import request_change, requests_before, unrecorded_start
from harness.analysis.cost.run import run_cost, subtotals
from harness.analysis.diagnosis.commands import Commands
from harness.analysis.diagnosis.facts import Finding
from harness.analysis.loading import load_turns, turn_number
from harness.analysis.timeline import overview, timeline
from harness.analysis.transcript import Step, step_at, steps
from harness.cassette.locate import turn_before, turns_up_to
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import SetupError
from harness.core.formatting import printable
from harness.core.jsonio import dumps
from harness.core.values import Tokens, sum_known
from harness.formats import FORMATS
from harness.formats.request import Settings
from harness.reports.dashboards.panels import Panel, PanelData
from harness.reports.explain import conversation_report, explain
from harness.store.database import connect
from harness.traffic.requests import Request
from harness.ui.page_request import PageRequest, names_of, of_run, version_shown
from harness.ui.rendering import run_link, sql
from harness.ui.reviewing import own_review

STEPS_PER_PAGE = 50
ITEMS_PER_PAGE = 25
TURNS_PER_PAGE = 50
MAX_BARS = 100


@of_run
def trace(request: PageRequest, run: Recording) -> web.Response:
    frame, (asked, mistake) = _frame(request, run), _asked_step(request, run)
    step = asked or _opening_step(run, frame["diagnosis"].findings, request.get("finding"))
    inspected = _inspection(request, run, step) if step else {"step": None}
    return request.render("trace", **frame | inspected | mistake, spans=timeline(run))


@of_run
def inspector(request: PageRequest, run: Recording) -> web.Response:
    """The part of the trace page that changes from step to step."""
    return request.render("inspector", recording=run, **_inspection(request, run, _step_for(run, request.get("step"))))


@of_run
def request_body(request: PageRequest, run: Recording) -> web.Response:
    step = _step_for(run, request.get("step"))
    return web.json_response(text=printable(dumps(Request.of(step.attempt.request).body(), indent=2), as_json=True))


@of_run
def transcript(request: PageRequest, run: Recording) -> web.Response:
    known, (asked, mistake) = steps(run), _asked_step(request, run)
    wanted = asked.at if asked else None
    pager = request.pager(len(known), STEPS_PER_PAGE, holding=list(known).index(wanted) if wanted else 0)
    if (last := request.get("through")) in known:  # an open page loses no step when sub-agents add earlier ones
        pager = replace(pager, extra=max(0, list(known).index(last) + 1 - pager.end))
    shown = pager.of(list(known.values()))
    systems = {step.at: _settings(step).system_text for step in shown if not step.previous}
    return request.render(
        "transcript", **_frame(request, run) | mistake, steps=shown, wanted=wanted, systems=systems, pager=pager
    )


@of_run
def cost(request: PageRequest, run: Recording) -> web.Response:
    analysis = run_cost(run, turn_before(run, request.home))
    pager = request.pager(len(analysis.items), ITEMS_PER_PAGE)
    return request.render(
        "cost",
        **_frame(request, run),
        by_step=_by_step([step for step in steps(run).values() if not step.copied]),
        items=pager.of(analysis.items),
        link_to_step=lambda _, row, index: None if index else run_link(request.get("run"), row[0]),
        kinds=subtotals(analysis.items, lambda item: (item.kind, item.name)),
        misses=next(iter(subtotals(analysis.cache_misses)), None),
        causes=subtotals(analysis.cache_misses, lambda miss: (miss.cause, str(miss.field).partition("[")[0])),
        pager=pager,
    )


@of_run
def conversation(request: PageRequest, run: Recording) -> web.Response:
    """Any turn's id names it. A conversation's own id is that of its first turn."""
    turns = load_turns(run, request.home)
    report = conversation_report(turns, request.home)
    asked = request.get("turn") or (run.id != turns[0].id and str(turn_number(run, turns)))
    wanted = next((each.number for each in report.turns if str(each.number) == asked), None)
    pager = request.pager(len(turns), TURNS_PER_PAGE, holding=(wanted or 1) - 1)
    with connect(request.home) as db:
        shown = {"conversation_id": run.conversation_id, "shown": [turn.id for turn in turns]}
        branches = db.execute(sql("other_branches"), shown).fetchall()
    return request.render(
        "conversation",
        report=report,
        failures=[(each.number, score) for each in report.turns for score in each.scores if score.passed is False]
        + [(number, turn.status) for number, turn in enumerate(turns[:-1], 1) if turn.went_badly],
        turns=pager.of(list(zip(report.turns, turns, strict=True))),
        names=names_of(turns, request.home, request.get("run")),
        numbers={turn.id: number for number, turn in enumerate(turns, 1)},
        last=turns[-1],
        own_review=own_review(turns[-1], request.home),
        branches=branches,
        wanted=wanted,
        pager=pager,
        version=version_shown(turns[-1]),
    )


def _by_step(spent: list[Step]) -> tuple[PanelData, PanelData]:
    """Cost and tokens. In a long run, each bar adds up several steps."""
    size = math.ceil(len(spent) / MAX_BARS) or 1
    bars = {spent[first].at: spent[first : first + size] for first in range(0, len(spent), size)}
    costs = [
        (at, sum_known(step.cost_usd for step in bar), sum(step.unpriced_calls for step in bar))
        for at, bar in bars.items()
    ]
    tokens = [(at, *astuple(Tokens.sum(step.tokens for step in bar))) for at, bar in bars.items()]
    has_costs = any(cost_usd for _, cost_usd, _ in costs)
    note = f"Each bar adds up {size} steps." if size > 1 else ""
    return (
        PanelData(
            Panel("Cost by step", "bar", note), ["step", "cost_usd", "unpriced_calls"], costs if has_costs else []
        ),
        PanelData(Panel("Tokens by step", "bar", note), ["step", *Tokens.__struct_fields__], tokens),
    )


def _asked_step(request: PageRequest, run: Recording) -> tuple[Step | None, dict[str, Any]]:
    """The step that the address names, or else what the page needs in order to say that there is no such step."""
    try:
        return _step_for(run, request.get("step")) if request.get("step") else None, {}
    except SetupError as error:
        return None, {"wrong_step": str(error), "code": 400}


def _opening_step(run: Recording, findings: list[Finding], cause: str) -> Step | None:
    """That of the finding which the reader looked for, else that of the first on the page, else the run's first."""
    placed = [each for each in findings if each.step and each.run_id == run.id]
    blamed = [each for each in placed if each.cause == cause] or placed
    first = next(iter(steps(run).values()), None)
    with suppress(SetupError):
        return _step_for(run, blamed[0].step) if blamed else first
    return first


def _step_for(run: Recording, at: str) -> Step:
    """The step to show for a `path` from SQL, which may be a tool call's, or that of a step which a limit prevented."""
    known = steps(run)
    if at not in known and any(event.at == at for event in run.events):
        before = [each for each in known if address.numbers(each) < address.numbers(at)]
        inside = [each for each in known if address.is_within(each, at)]
        nearest = [address.step_of(at), *inside, *reversed(before), *known]
        at = next((each for each in nearest if each in known), at)
    return known.get(at) or step_at(run, at)


def _settings(step: Step) -> Settings:
    return FORMATS[step.attempt.request.api].settings(step.attempt.request.params.value)


def _frame(request: PageRequest, run: Recording) -> dict[str, Any]:
    """What every page of a run shows at its top."""
    turns = load_turns(run, request.home)
    return {
        "name": request.get("run"),
        "run": overview(run),
        "recording": run,
        "diagnosis": explain(run, request.home, name=request.get("run"), turns=turns),
        "turns": turns,
        "turn": turn_number(run, turns),
        "names": names_of(turns, request.home, request.get("run")),
        "version": version_shown(run),
        "own_review": own_review(run, request.home),
        "wrong_step": None,
    }


def _inspection(request: PageRequest, run: Recording, step: Step) -> dict[str, Any]:
    sent, order = step.attempt.request, list(steps(run))
    view = request.get("view") if request.get("view") in ("sent", "changes") else "step"
    earlier_turns = turns_up_to(run, request.home)[:-1] if view != "step" else []
    before = next(requests_before(step, earlier_turns), None) if view == "changes" else None
    position, commands = order.index(step.at), Commands.of(run, request.home, request.get("run"))
    return {
        "name": request.get("run"),
        "step": step,
        "view": view,
        "earlier": order[position - 1] if position else None,
        "later": order[position + 1] if position + 1 < len(order) else None,
        "settings": _settings(step),
        "change": request_change(before, sent),
        "before": before,
        "unrecorded": unrecorded_start(step, earlier_turns) if view != "step" else None,
        "formats": FORMATS,
        "suggestions": commands.at_step(step.at),
    }
