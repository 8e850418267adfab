"""Checks on a run that someone scored: it may have finished well, and still be wrong."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from harness.analysis.diagnosis.commands import Suggestion
from harness.analysis.diagnosis.facts import Finding, RunFacts, Severity, listed
from harness.analysis.first_wrong_call import PlacedCall, WrongCall
from harness.analysis.transcript import signature
from harness.cassette.scores import RunScore
from harness.core import address
from harness.core.formatting import count, shorten
from harness.core.jsonio import dumps
from harness.formats.base import as_text

_MOST_ARGUMENTS = 8


def verdict(scores: Iterable[RunScore]) -> bool | None:
    """False if any score failed, True if one passed, and None if none says either."""
    return min((score.passed for score in scores if score.passed is not None), default=None)


def failed_scores(facts: RunFacts) -> Iterator[Finding]:
    for score in facts.scores:
        if score.passed is not False:
            continue
        against = [record for record in score.records if record.passed is False]
        at = next((record.at for record in reversed(against) if record.at), facts.last_step)
        what = "model-labelled score" if score.model_labelled else "score"
        summary = f"The run failed the {what} {shorten(score.name, 60)}"
        summary += f": {shorten(score.comment, 160)}" if score.comment else "."
        evidence = [
            f"{record.who or 'A scorer'} gave {record.value:g}" + (f": {record.comment}" if record.comment else ".")
            for record in against[-3:]
        ]
        answer = f"Answer: {shorten(str(facts.run.output), 400)}" if facts.run.output else None
        suggestions = [facts.commands.show(at), facts.commands.fork(at, "Go live from there, once it is fixed")]
        yield facts.finding("failed_score", "error", [at], summary, [*evidence, answer], suggestions, score.name)


def unlike_passing(facts: RunFacts, found: WrongCall, passing: Sequence[str], severity: Severity) -> Finding:
    """`facts` are those of the turn where the trials part. `passing` names each passing trial in a command."""
    mine, theirs = found.failing, found.passing
    evidence = [
        _told("This trial", mine) if mine else None,
        _told(f"Passing run {theirs.run_id}", theirs) if theirs else None,
        *(
            f"{change.field}: {_value(change.b)} here, {_value(change.a)} when passing"
            for change in found.arguments[:_MOST_ARGUMENTS]
        ),
    ]
    if (more := len(found.arguments) - _MOST_ARGUMENTS) > 0:
        evidence.append(f"And {count(more, 'more difference')}.")
    if found.includes_reads:
        evidence.append("No tool is marked read-only, so look-ups count too. Name them with --read-only 'get_*'.")
    at = mine.at if mine else facts.last_step
    suggestions: list[Suggestion] = [
        facts.commands.show(at),
        facts.commands.diff(passing[0], "Compare it with a passing trial"),
        facts.commands.fork(at, "Go live from there, once it is fixed"),
    ]
    summary = wrong_call_summary(found, len(passing))
    return facts.finding("unlike_passing", severity, [at], summary, evidence, suggestions, found.tool)


def wrong_call_summary(found: WrongCall, passing_trials: int) -> str:
    tool = shorten(found.tool, 60)
    trials = "the passing trial" if passing_trials == 1 else f"the {passing_trials:,} passing trials"
    if found.kind == "missing":
        return f"The model {'failed in' if found.failing else 'left out'} a call to {tool} that {trials} made."
    if found.passing:
        fields = listed([shorten(change.field, 40) for change in found.arguments], 3)
        return f"The model called {tool} with other arguments than {trials}: {fields}."
    return f"The model made a call to {tool} that {trials} did not make."


def _told(who: str, placed: PlacedCall) -> str:
    where = f"turn {placed.turn}, step {address.step_of(placed.at)}" if placed.at else "the history that it began with"
    failure = f"\n→ {shorten(as_text(placed.result.output), 300)}" if placed.result and placed.failed else ""
    return f"{who}, in {where}: {signature(placed.call, 400)}{failure}"


def _value(value: object) -> str:
    return "nothing" if value is None else shorten(dumps(value), 200)
