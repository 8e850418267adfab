"""Two runs, or two conversations, side by side."""

from __future__ import annotations

from dataclasses import dataclass, replace

from aiohttp import web

from harness.analysis.diff import diff_runs, diff_turns, measures, verdict
from harness.analysis.loading import load_turns
from harness.analysis.wrong_calls import wrong_calls
from harness.cassette.recording import Recording
from harness.cassette.scores import RunScore
from harness.cassette.scores_file import scores_of
from harness.core.errors import CassetteError, SetupError
from harness.ui.page_request import PageRequest, load, names_of


@dataclass(frozen=True)
class Side:
    role: str  # what tells it from the other side, such as "fork at step 3"
    scores: list[RunScore]
    failed: bool


def compare(request: PageRequest) -> web.Response:
    typed = [name.strip() for name in request.url.query.getall("run", []) if name.strip()]
    whole, runs, mistakes = bool(request.get("whole")), [], {}
    for name in typed[:2]:
        try:
            runs.append(load(request.home, name))
        except (CassetteError, SetupError) as error:
            mistakes[name] = str(error)
    if len(typed) != 2 or mistakes:
        return request.render("compare", code=404 if mistakes else 200, typed=typed, mistakes=mistakes, diff=None)
    a, b = (load_turns(run, request.home) if whole else [run] for run in runs)
    diff = diff_turns(a, b) if a[1:] or b[1:] else diff_runs(*runs)
    sides = _side(a, b, request.get("score")), _side(b, a, request.get("score"))
    # Where just one of them failed, the first call that they disagree on says more than their first difference.
    failing, passing = (a, b) if sides[0].failed else (b, a)
    parted = next(iter(wrong_calls(failing, [passing])), None) if sides[0].failed != sides[1].failed else None
    from_passing = parted.arguments if parted else []
    from_a = [replace(each, a=each.b, b=each.a) if failing is a else each for each in from_passing]
    return request.render(
        "compare",
        names=names_of(a, request.home, typed[0]) | names_of(b, request.home, typed[1]),
        whole=whole,
        diff=diff,
        sides=sides,
        first_wrong_call=parted,
        arguments=from_a,
        verdict=verdict(diff),
        measures=measures(diff),
    )


def _side(turns: list[Recording], other: list[Recording], score_name: str) -> Side:
    scores = [score for turn in turns for score in scores_of(turn).values()]
    failed = any(score.passed is False and score_name in ("", score.name) for score in scores)
    return Side(_role(turns[-1], other[-1]), scores, failed)


def _role(run: Recording, other: Recording) -> str:
    ours, theirs = run.started, other.started
    if ours.parent_run_id:
        return f"fork at step {ours.forked_at}"
    if theirs.parent_run_id == run.id:
        return "original"
    if (variant := ours.tags.get("eval.variant")) and variant != theirs.tags.get("eval.variant"):
        return variant
    if ours.agent != theirs.agent:
        return ours.agent
    return "earlier" if ours.time <= theirs.time else "later"
