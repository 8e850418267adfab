"""Checks on a run that someone scored: it may have finished well, and still be wrong."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from harness.analysis.diagnosis.commands import Suggestion
from harness.analysis.diagnosis.facts import Finding, RunFacts, Severity, listed
from harness.analysis.transcript import signature
from harness.analysis.wrong_calls import PlacedCall, WrongCall
from harness.cassette.scores import RunScore
from harness.core import address
from harness.core.formatting import count, shorten
from harness.core.jsonio import dumps
from harness.formats.base import as_text

_MOST_ARGUMENTS = 8
_MOST_CALLS = 5


def verdict(scores: Iterable[RunScore]) -> bool | None:
    """False if any score failed, True if one passed, and None if none says either."""
    return min((score.passed for score in scores if score.passed is not None), default=None)


def failed_scores(facts: RunFacts) -> Iterator[Finding]:
    for score in facts.scores:
        if score.passed is not False:
            continue
        against = [record for record in score.records if record.passed is False]
        pointing = ((facts.turns.get(r.at_run_id) if r.at_run_id else facts, r.at) for r in reversed(against) if r.at)
        there, at = next(((turn, at) for turn, at in pointing if turn), (facts, ""))
        what = "model-labelled score" if score.model_labelled else "score"
        summary = f"The run failed the {what} {shorten(score.name, 60)}"
        summary += next((f" ({record.label})" for record in reversed(against) if record.label), "")
        summary += f": {shorten(score.comment, 160)}" if score.comment else "."
        evidence = [
            f"{record.who or 'A scorer'} gave {record.value:g}" + (f": {record.comment}" if record.comment else ".")
            for record in against[-3:]
        ]
        if not at and (facts.turn > 1 or facts.run.started.after_run_id):
            # The score is of the whole conversation, whose last turn is often only a goodbye.
            suggestions = [facts.commands.whole("show")]
        else:
            at = at or facts.last_step
            evidence += [f"Answer: {shorten(str(there.run.output), 400)}"] if there.run.output else []
            suggestions = [there.commands.show(at), there.commands.fork(at, "Go live from there, once it is fixed")]
        yield there.finding("failed_score", "error", [at], summary, evidence, suggestions, score.name)


def unlike_passing(facts: RunFacts, found: Sequence[WrongCall], passing: Sequence[str], severity: Severity) -> Finding:
    """`found` are of one tool and kind, and `facts` of the first one's turn. `passing` names each passing trial."""
    first = found[0]
    evidence = [line for each in found[:_MOST_CALLS] for line in _difference(each)]
    if found[_MOST_CALLS:]:
        evidence.append(f"And {count(len(found) - _MOST_CALLS, 'more call')}.")
    if first.includes_reads:
        evidence.append("No tool is marked read-only, so look-ups count too. Name them with --read-only 'get_*'.")
    at = first.failing.at if first.failing else facts.last_step
    suggestions: list[Suggestion] = [
        facts.commands.show(at),
        facts.commands.diff(passing[0], "Compare it with a passing trial"),
        facts.commands.fork(at, "Go live from there, once it is fixed"),
    ]
    summary = wrong_call_summary(first, len(passing))
    summary += f" The same goes for {count(len(found) - 1, 'more call')} to it." if found[1:] else ""
    finding = facts.finding("unlike_passing", severity, [at] * len(found), summary, evidence, suggestions, first.tool)
    return replace(finding, compared_with=first.passing.run_id if first.passing else passing[0])


def _difference(found: WrongCall) -> Iterator[str]:
    if found.failing:
        yield _told("This trial", found.failing)
    if found.passing:
        yield _told(f"Passing run {found.passing.run_id}", found.passing)
    for change in found.arguments[:_MOST_ARGUMENTS]:
        yield f"{change.field}: {_value(change.b)} here, {_value(change.a)} when passing"
    if (more := len(found.arguments) - _MOST_ARGUMENTS) > 0:
        yield f"And {count(more, 'more difference')}."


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
