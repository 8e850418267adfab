"""The page of a whole conversation."""

from __future__ import annotations

from aiohttp import web

from harness.analysis.loading import load_turns, turn_number
from harness.cassette.recording import Recording
from harness.reports.conversation import conversation_report
from harness.store.database import connect
from harness.ui.loading import names_of, of_run, version_shown
from harness.ui.page_request import PageRequest
from harness.ui.rendering import sql

TURNS_PER_PAGE = 50


@of_run
def conversation(request: PageRequest, run: Recording) -> web.Response:
    """Any turn's id names it. A conversation's own id is that of its first turn."""
    turns = load_turns(run, request.home)
    report = conversation_report(turns, request.home)
    asked = request.get("turn")
    wanted = next((each.number for each in report.turns if str(each.number) == asked), None)
    pager = request.pager(len(turns), TURNS_PER_PAGE, holding=(wanted or turn_number(run, turns)) - 1)
    with connect(request.home) as db:
        shown = {"conversation_id": run.conversation_id, "shown": [turn.id for turn in turns]}
        branches = db.execute(sql("other_branches"), shown).fetchall()
    return request.render(
        "conversation",
        report=report,
        turns=pager.of(list(zip(report.turns, turns, strict=True))),
        names=names_of(turns, request.home, request.get("run")),
        numbers={turn.id: number for number, turn in enumerate(turns, 1)},
        last=turns[-1],
        branches=branches,
        wanted=wanted,
        pager=pager,
        version=version_shown(turns[-1]),
    )
