"""The check for histories that break a provider's rules, as hand-written loops often send."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from harness.analysis.diagnosis.facts import Finding, RunFacts, Severity
from harness.analysis.transcript import answers
from harness.core.jsonio import Json
from harness.core.values import Failure, ToolCall
from harness.events import ModelRequested
from harness.formats import FORMATS, Format

_COMPLAINT = re.compile(
    r"tool_(use|result)`? (ids|blocks?)\b|unexpected `?tool_use_id|tool_call_id|role 'tool'|roles must alternate"
    r"|non-empty content|must be non-empty|signature`? in `?thinking|thinking`? blocks? .*cannot be modified"
    r"|No tool (output|call) found for|provided without its required"
    r"|function (call|response) (turn|parts)|missing a `?thought_signature"
)


@dataclass(frozen=True, slots=True)
class _State:
    """Of a history, after its last message."""

    open_calls: tuple[ToolCall, ...] = ()
    fault: str | None = None  # the first
    empty: str | None = None  # a fault as soon as another message follows


def is_about_history(failure: Failure) -> bool:
    return failure.status == 400 and bool(_COMPLAINT.search(failure.message))


def malformed(facts: RunFacts) -> Iterator[Finding]:
    states: dict[int, _State] = {}  # by the identity of a history, so that a shared start is read once
    places, faults, complaints = [], [], []
    started = facts.run.started
    # What our own loop wrote keeps the rules, so it is read only if a provider objects.
    is_theirs = started.foreign or (started.history.length > 0 and not started.conversation_id)
    for attempt in facts.run.model_attempts:
        failure = attempt.failed.failure if attempt.failed else None
        fault = _fault(attempt.request, states) if is_theirs or (failure and failure.status == 400) else None
        if failure and is_about_history(failure):
            complaints.append(failure.message)
        elif not fault:
            continue
        places.append(attempt.request.at)
        faults += [fault] if fault else []
    if not places:
        return
    severity: Severity = "error" if complaints and facts.ended_by(places[-1], "provider_error") else "warning"
    summary = f"The history was malformed: {faults[0]}." if faults else "The provider refused the history as malformed."
    verdict = f"The provider said: {complaints[0]}" if complaints else "A stricter provider would refuse it."
    suggestions = [
        facts.commands.show(places[0]),
        facts.commands.fork(places[0], "Go live from there, once it is fixed"),
    ]
    yield facts.finding("malformed_history", severity, places, summary, [verdict], suggestions)


def _fault(request: ModelRequested, states: dict[int, _State]) -> str | None:
    if request.thread:
        return None  # the server holds the start of the history, which we may never have seen
    unread, node = [], request.history
    while node.parent is not None and id(node) not in states:
        unread.append(node)
        node = node.parent
    state = states.get(id(node), _State())
    for node in reversed(unread):
        state = states[id(node)] = _after(state, node.message, node.length, FORMATS[request.api])
    return state.fault or (f"the call to {state.open_calls[0].name} has no result" if state.open_calls else None)


def _after(state: _State, message: Json, number: int, reader: Format) -> _State:
    if fault := state.fault or state.empty:
        return _State(fault=fault)
    parts, open_calls = reader.parts(message), list(state.open_calls)
    is_empty = not parts and reader.api == "anthropic"  # the others take an empty message
    if is_empty and reader.role(message) == "user":
        return _State(fault=f"message {number} is empty")
    for position, part in enumerate(parts):
        if part.result:
            if not (answered := next((call for call in open_calls if answers(part, call)), None)):
                orphan = part.call_id or part.call_name
                return _State(fault=f"message {number} holds a result for {orphan!r}, which no open call has")
            open_calls.remove(answered)
        elif open_calls and any(later.result for later in parts[position:]):
            return _State(fault=f"message {number} has text before its tool results")
        elif open_calls:
            return _State(fault=f"the call to {open_calls[0].name} has no result before message {number}")
    calls = (*open_calls, *(part.call for part in parts if part.call))
    return _State(calls, empty=f"message {number} is empty" if is_empty else None)
