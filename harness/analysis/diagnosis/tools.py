"""Checks on tool calls."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import pairwise

from harness.agent.progress import REPEAT_MEMORY
from harness.analysis.diagnosis.commands import Suggestion
from harness.analysis.diagnosis.facts import Finding, FinishedCall, RunFacts, Severity, grouped, listed, times
from harness.analysis.tool_errors import has_failed, is_text_error
from harness.analysis.transcript import signature
from harness.core import address
from harness.core.formatting import count, shorten
from harness.core.jsonio import canonical
from harness.events import AgentEnded
from harness.formats.base import as_text

_TOLD_ELSEWHERE = ("cut_off", "unknown_outcome")
_ERRORS = {
    "invalid_input": ("invalid_arguments", "The model called {tool} with invalid arguments {times}"),
    "unknown_tool": ("unknown_tool", "The model called {tool}, which does not exist, {times}"),
    "denied": ("denied", "{tool} was denied {times}"),
    "agent_stopped": ("sub_agent_stopped", "The sub-agent {tool} gave no answer {times}"),
    "timeout": ("tool_error", "{tool} timed out {times}"),
}


def errors(facts: RunFacts) -> Iterator[Finding]:
    failed = (each for each in facts.called if each.result.error and each.result.error not in _TOLD_ELSEWHERE)
    for (tool, kind), calls in grouped(failed, lambda each: (each.call.name, each.result.error or "")).items():
        first, last = calls[0], calls[-1]
        tripped = facts.ended_by(last.at, "tool_errors") and len(calls) >= (facts.limits.tool_errors or 0)
        is_fatal = facts.ended_by(last.at, "tool_fatal") and last.result.fatal
        decisive = tripped or is_fatal or facts.ended_by(last.at, "exit_status")
        recovered = not decisive and _worked_later(facts, last)
        severity: Severity = "error" if decisive else "note" if recovered or kind == "denied" else "warning"
        cause, wording = _ERRORS.get(kind, ("tool_error", "{tool} failed {times}"))
        summary = wording.format(tool=shorten(tool, 60), times=times(len(calls)))
        summary += ", and later worked" if recovered else ""
        summary += f": {shorten(as_text(first.result.output), 160)}"
        evidence = [_exchange(first), first.result.traceback]
        if last.result.output != first.result.output:
            evidence += [_exchange(last), last.result.traceback]
        if cause == "unknown_tool" and (spec := facts.run.specs.get(address.agent_of(first.at))):
            evidence.append(f"Its tools: {listed([known.name for known in spec.tools], 30) or 'none'}.")
        places = [each.at for each in calls]
        yield facts.finding(cause, severity, places, summary, evidence, _remedies(facts, cause, first), tool)


def text_errors(facts: RunFacts) -> Iterator[Finding]:
    unflagged = (each for each in facts.called if is_text_error(each.result))
    for tool, calls in grouped(unflagged, lambda each: each.call.name).items():
        first, last = calls[0], calls[-1]
        recovered = _worked_later(facts, last)
        summary = f"{shorten(tool, 60)} returned what reads like an error {times(len(calls))}"
        summary += f"{', and later worked' if recovered else ''}: {shorten(as_text(first.result.output), 160)}"
        evidence = [_exchange(first), _exchange(last) if last.result.output != first.result.output else None]
        places = [each.at for each in calls]
        severity: Severity = "note" if recovered else "warning"
        yield facts.finding("tool_text_error", severity, places, summary, evidence, _remedies(facts, "", first), tool)


def repeats(facts: RunFacts) -> Iterator[Finding]:
    def sameness(each: FinishedCall) -> Hashable:
        call, output = each.call, each.result.output
        asked = address.agent_of(each.at), call.name, canonical(call.input), call.raw_input
        return asked, output if isinstance(output, str) else canonical(output)

    loops = [loop for calls in grouped(facts.called, sameness).values() if len(calls) > 1 for loop in _loops(calls)]
    for of_tool in grouped(loops, lambda loop: loop[0].call.name).values():
        calls = max(of_tool, key=lambda loop: (facts.ended_by(loop[-1].at, "repeats"), len(loop)))
        first = calls[0]
        decisive = facts.ended_by(calls[-1].at, "repeats")
        if has_failed(first.result) and not decisive:
            continue  # it is reported as that error
        severity: Severity = "error" if decisive else "warning" if len(calls) > 2 else "note"
        summary = f"The model called {signature(first.call, 60)} {times(len(calls))}, with the same result."
        suggestions = [
            facts.commands.show(calls[1].at, "See why the first result did not satisfy it"),
            facts.commands.fork_with_result(first.at, "Try a result that says what to do next"),
        ]
        places = [each.at for each in calls]
        yield facts.finding(
            "repeated_call", severity, places, summary, [_exchange(first)], suggestions, first.call.name
        )


def answered_blind(facts: RunFacts) -> Iterator[Finding]:
    for end in facts.run.all(AgentEnded):
        calls = facts.called_by_agent.get(end.at)
        if not (end.status == "completed" and end.output and calls and all(each.result.error for each in calls)):
            continue
        if all(each.result.error == "denied" for each in calls):
            continue  # someone chose that
        first = calls[0]
        which = "its only tool call" if len(calls) == 1 else f"all {len(calls):,} of its tool calls"
        yield facts.finding(
            "unsupported_answer",
            "warning" if end.at else "error",
            [each.at for each in calls],
            f"The model answered after {which} failed. Check whether the answer says so, or makes something up.",
            [_exchange(first), f"Answer: {shorten(str(end.output), 400)}"],
            [facts.commands.fork_with_result(first.at, "See what it answers when the call works")],
            first.call.name,
        )


def cut_results(facts: RunFacts) -> Iterator[Finding]:
    cut = (each for each in facts.called if each.result.cut_from)
    for tool, calls in grouped(cut, lambda each: each.call.name).items():
        first = calls[0]
        kept = len(as_text(first.result.output))
        yield facts.finding(
            "result_cut",
            "note",
            [each.at for each in calls],
            f"The model saw only part of {count(len(calls), 'result')} of {shorten(tool, 60)}.",
            [f"{signature(first.call)} gave {first.result.cut_from:,} characters, cut to {kept:,}."],
            [facts.commands.show(first.at, "See what was left")],
            tool,
        )


def _worked_later(facts: RunFacts, failure: FinishedCall) -> bool:
    """In a later step: a call that was made alongside is no recovery."""
    step = address.numbers(failure.at)[:-1]
    later = (each for each in facts.called_by_tool[failure.call.name] if address.numbers(each.at)[:-1] > step)
    return any(not has_failed(each.result) for each in later)


def _loops(calls: list[FinishedCall]) -> list[list[FinishedCall]]:
    """The streaks of identical calls that span several steps."""
    streaks = [calls[:1]]
    for earlier, later in pairwise(calls):
        if address.step_number(later.at) - address.step_number(earlier.at) > REPEAT_MEMORY:
            streaks.append([])
        streaks[-1].append(later)
    return [streak for streak in streaks if address.parent(streak[0].at) != address.parent(streak[-1].at)]


def _exchange(called: FinishedCall) -> str:
    return f"{signature(called.call, 300)}\n→ {shorten(as_text(called.result.output), 600)}"


def _remedies(facts: RunFacts, cause: str, first: FinishedCall) -> list[Suggestion | None]:
    commands = facts.commands
    if cause in ("invalid_arguments", "unknown_tool"):
        retry = commands.fork(first.at, "Try again with clearer tool descriptions")
        return [commands.show(first.at, "See the tools as the model saw them"), retry]
    edit = commands.fork_with_result(first.at, "Go on as if the call had worked")
    if cause == "tool_error":
        return [commands.debug(first.call.name), commands.fork(first.at, "Go live from there, once it is fixed"), edit]
    return [commands.show(first.at), edit]
