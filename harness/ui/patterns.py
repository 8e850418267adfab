"""The patterns page, and the conversations behind each pattern."""

from __future__ import annotations

from aiohttp import web

from harness.core.errors import SetupError
from harness.reports.patterns.report import Feature, occurrences, patterns, share, summary
from harness.reports.quality.queries import score_names
from harness.store.database import connect
from harness.store.filters import RunFilter
from harness.ui.listing import PAGE_SIZE, usable_choice
from harness.ui.page_request import PageRequest


def page(request: PageRequest) -> web.Response:
    """It opens on the score that was given last. An empty `score` asks for tool errors."""
    where, mistakes = _filter(request)
    with connect(request.home) as db:
        scores = score_names(db)
        score = request.get("score") if "score" in request.given else next(iter(scores), "")
        report = patterns(db, score or None, where)
    return request.render(
        "patterns",
        code=400 if mistakes else 200,
        mistakes=mistakes,
        report=report,
        score=score,
        scores=scores,
        summary=summary(report),
        share=share,
    )


def conversations(request: PageRequest) -> web.Response:
    feature = Feature(*(request.given.get(part, "") for part in ("kind", "subject", "detail")))
    where, mistakes = _filter(request)
    if mistakes:
        raise SetupError(" ".join(mistakes.values()))
    with connect(request.home) as db:
        found = occurrences(db, request.get("score") or None, where, feature)
    pager = request.pager(len(found), PAGE_SIZE)
    return request.render("pattern", feature=feature, score=request.get("score"), rows=pager.of(found), pager=pager)


def _filter(request: PageRequest) -> tuple[RunFilter, dict[str, str]]:
    choice, mistakes = usable_choice({name: request.get(name) for name in ("agent", "tag", "since", "until")})
    return choice.where, mistakes
