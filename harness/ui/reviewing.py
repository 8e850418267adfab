"""Mark a run good or bad, and go on to the next that has no score. This is all that the viewer ever writes."""

from __future__ import annotations

import getpass
from dataclasses import replace

from aiohttp import web
from yarl import URL

from harness.cassette.identity import known_suffix
from harness.cassette.mask.masker import Masker
from harness.cassette.recording import Recording
from harness.cassette.scores import ScoreRecord
from harness.cassette.scores_file import scores_of
from harness.core.errors import MaskedText, SetupError
from harness.core.home import Home
from harness.runtime.score import add_score, annotate
from harness.store.database import connect
from harness.store.queries import find_runs, without_settled
from harness.ui.listing import ListChoice
from harness.ui.page_request import PageRequest, load
from harness.ui.rendering import conversation_link, run_link, sql

SCORE_NAME = "review"


def save(request: PageRequest) -> web.Response:
    if request.read_only:
        return request.render("problem", code=403, problem="This viewer runs with --read-only, so it takes no scores.")
    run = load(request.home, request.get("run"))
    if "take_back" not in request.given:
        _give_verdict(run, request)
    elif own := own_review(run, request.home):  # its `who` is stored already, so it needs none of the run's masks
        withdrawal = ScoreRecord(name=SCORE_NAME, who=own.who, withdrawn=True)
        annotate(run, withdrawal, Masker((), home=request.home), request.home)
    if "next" in request.given:
        query = {field: request.get(field) for field in ("list", "whole")}
        raise web.HTTPSeeOther(URL(f"{run_link(request.get('run'))}/next").with_query(query))
    raise web.HTTPSeeOther((conversation_link if request.get("whole") else run_link)(request.get("run")))


def own_review(run: Recording, home: Home) -> ScoreRecord | None:
    """The reader's current verdict. On a masked run, their name may be stored as a digest."""
    score, user = scores_of(run).get(SCORE_NAME), _user()
    digest = user and known_suffix(user, home)
    records = reversed(score.records if score else [])
    return next((each for each in records if each.who == user or (digest and str(each.who).endswith(digest))), None)


def next_unscored(request: PageRequest) -> web.Response:
    """The next in the reader's list, which `list` gives as a query string. After its end comes its start."""
    listed = URL(f"/?{request.get('list').removeprefix('?')}")
    choice, whole = ListChoice.parse(listed.query), bool(request.get("whole"))
    run = load(request.home, request.get("run"))
    # In a list of, say, what a judge failed, every run has a score. There it is the reader's own that is missing.
    name = SCORE_NAME if choice.where.scores else None
    with connect(request.home) as db:
        unscored = dict(db.execute(sql("unscored"), {"whole": whole, "name": name}).fetchall())
        where = without_settled(db, choice.where, request.home)
        ordered = find_runs(db, replace(where, scores=()), choice.order)  # a score may take a run off the list
        matching = set(find_runs(db, where) if name else ordered)
    here = ordered.index(run.id) if run.id in ordered else 0
    for run_id in ordered[here:] + ordered[:here]:
        if run_id in matching and unscored.get(run_id) not in (None, run.conversation_id if whole else run.id):
            raise web.HTTPFound((conversation_link if whole else run_link)(unscored[run_id]))
    return request.render("reviewed", listed=listed)


def _give_verdict(run: Recording, request: PageRequest) -> None:
    if request.get("verdict") not in ("good", "bad"):
        raise SetupError("Choose good or bad, and then save.")
    passed, comment = request.get("verdict") == "good", request.get("comment")
    record = ScoreRecord(name=SCORE_NAME, value=float(passed), passed=passed, comment=comment, who=_user())
    try:
        add_score(run, record, request.home)
    except MaskedText:
        if comment:  # without one, all that was held back is the reader's name
            raise


def _user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return None
