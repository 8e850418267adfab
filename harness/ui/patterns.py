"""The patterns page, and the conversations behind each pattern."""

from __future__ import annotations

from aiohttp import web

from harness.reports.patterns.report import Feature, occurrences, patterns, share, summary
from harness.reports.quality.queries import score_names
from harness.store.database import connect
from harness.store.filters import RunFilter
from harness.ui.listing import PAGE_SIZE, ListChoice
from harness.ui.page_request import PageRequest


def page(request: PageRequest) -> web.Response:
    """It opens on the score that was given last. An empty `score` asks for tool errors."""
    with connect(request.home) as db:
        scores = score_names(db)
        score = request.get("score") if "score" in request.given else next(iter(scores), "")
        report = patterns(db, score or None, _filter(request))
    return request.render("patterns", report=report, score=score, scores=scores, summary=summary(report), share=share)


def conversations(request: PageRequest) -> web.Response:
    feature = Feature(*(request.given.get(part, "") for part in ("kind", "subject", "detail")))
    with connect(request.home) as db:
        found = occurrences(db, request.get("score") or None, _filter(request), feature)
    pager = request.pager(len(found), PAGE_SIZE)
    return request.render("pattern", feature=feature, score=request.get("score"), rows=pager.of(found), pager=pager)


def _filter(request: PageRequest) -> RunFilter:
    return ListChoice.parse({name: request.get(name) for name in ("agent", "tag", "since", "until")}).where
