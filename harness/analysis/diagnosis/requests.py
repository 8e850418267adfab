"""Checks on what the model was sent: a context that grew or was cut, and a history that breaks a provider's rules."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from heapq import nlargest

from harness.analysis.diagnosis.facts import Finding, FinishedCall, RunFacts, Severity, grouped, listed, times
from harness.analysis.transcript import Step, answers, describe, signature
from harness.core import address
from harness.core.formatting import count
from harness.core.jsonio import Json, canonical
from harness.core.values import Failure, ToolCall
from harness.events import Compacted, ModelFailed, ModelRequested
from harness.formats import FORMATS, Format
from harness.formats.base import as_text

# Growth is worth a word once the context is both this large and this many times its first size.
_LARGE_TOKENS = 50_000
_LARGE_FACTOR = 4

_COMPLAINT = re.compile(
    r"tool_(use|result)`? (ids|blocks?)\b|unexpected `?tool_use_id|tool_call_id|role 'tool'|roles must alternate"
    r"|non-empty content|must be non-empty|signature`? in `?thinking|thinking`? blocks? .*cannot be modified"
    r"|No tool (output|call) found for|provided without its required"
    r"|function (call|response) (turn|parts)|missing a `?thought_signature"
)


def overflow(facts: RunFacts) -> Iterator[Finding]:
    refused = [event for event in facts.run.all(ModelFailed) if event.failure.overflow]
    full = [step.at for step in facts.stopped_by("model_context_window_exceeded")]
    places = sorted([event.at for event in refused] + full, key=address.numbers)
    if not places and facts.run.reason == "context_overflow":
        places = [facts.last_step]
    if not places:
        return
    at = places[-1]
    decisive = facts.run.reason in ("context_overflow", "model_context_window_exceeded")
    recovered = not (decisive or full) and all(map(facts.run.was_answered, places))
    severity: Severity = "error" if decisive else "note" if recovered else "warning"
    summary = "The context outgrew the model's window" + (", and fitted once shortened." if recovered else ".")
    own = facts.steps_by_agent.get(address.agent_of(at), [])
    largest = _largest_results(facts, address.agent_of(at), before=at)
    evidence = [refused[-1].failure.message if refused else facts.run.detail, _sizes(own), *map(_weight, largest)]
    suggestions = [
        facts.commands.fork_with_result(largest[0].at, "Try with the largest result shortened") if largest else None,
        facts.commands.fork(at, "Try a model with a larger window", "--model", "MODEL"),
    ]
    yield facts.finding("context_overflow", severity, places, summary, evidence, suggestions)


def growth(facts: RunFacts) -> Iterator[Finding]:
    for agent, steps in facts.steps_by_agent.items():
        first = next(filter(None, map(_size, steps)), 0)
        large = max(_LARGE_TOKENS, first * _LARGE_FACTOR)
        if crossed := next((step for step in steps if _size(step) >= large), None):
            summary = f"The context grew from {first:,} to {max(map(_size, steps)):,} tokens, paid for at every step."
            evidence = map(_weight, _largest_results(facts, agent, before=steps[-1].at))
            yield facts.finding("context_growth", "note", [crossed.at], summary, evidence, [facts.commands.cost()])


def compaction(facts: RunFacts) -> Iterator[Finding]:
    for agent, events in grouped(facts.run.all(Compacted), lambda event: address.agent_of(event.at)).items():
        dropped_at = {call_id: event.at for event in reversed(events) for call_id in event.dropped}
        own = facts.called_by_agent.get(agent, [])
        dropped = [each for each in own if each.call.id in dropped_at]
        gone_since = {_asked(each): address.numbers(dropped_at[each.call.id]) for each in reversed(dropped)}
        again = [each for each in own if gone_since.get(_asked(each), (float("inf"),)) < address.numbers(each.at)]
        summary = f"The history was compacted {times(len(events))}, dropping {count(len(dropped_at), 'tool result')}."
        evidence = [describe(events[0])]
        if dropped:
            evidence.append(f"Dropped: {listed([signature(each.call, 40) for each in dropped])}.")
        if again:
            summary += f" The model then asked again for {len(again):,} of them."
            evidence.append(f"Asked for again: {listed([signature(each.call, 40) for each in again])}.")
        places = [event.at for event in events]
        look = facts.commands.show(places[0], "See what was left")
        yield facts.finding("compaction", "warning" if again else "note", places, summary, evidence, [look])


def _asked(called: FinishedCall) -> bytes:
    return canonical([called.call.name, called.call.input])


def _size(step: Step) -> int:
    """A call that ran several iterations on the server bills its context in each."""
    result = step.attempt.result
    return max((charge.all_input for charge in result.charges), default=0) if result else 0


def _sizes(steps: list[Step]) -> str | None:
    known = [step for step in steps if _size(step)]
    if len(known) < 2:
        return None
    first, peak = known[0], max(known, key=_size)
    return f"Input went from {_size(first):,} tokens at step {first.at} to {_size(peak):,} at step {peak.at}."


def _largest_results(facts: RunFacts, agent: str, before: str) -> list[FinishedCall]:
    limit = address.numbers(before)
    own = facts.called_by_agent.get(agent, [])
    earlier = (each for each in own if address.numbers(address.step_of(each.at)) <= limit)
    return nlargest(3, earlier, key=lambda each: len(as_text(each.result.output)))


def _weight(called: FinishedCall) -> str:
    size = count(len(as_text(called.result.output)), "character")
    return f"{signature(called.call, 60)} added {size} at step {address.step_of(called.at)}."


@dataclass(frozen=True, slots=True)
class _HistoryState:
    """What is open or wrong in a history, after its last message."""

    open_calls: tuple[ToolCall, ...] = ()
    fault: str | None = None  # the first
    empty: str | None = None  # a fault as soon as another message follows


def is_about_history(failure: Failure) -> bool:
    return failure.status == 400 and bool(_COMPLAINT.search(failure.message))


def malformed_history(facts: RunFacts) -> Iterator[Finding]:
    states: dict[int, _HistoryState] = {}  # by the identity of a history, so that a shared start is read once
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


def _fault(request: ModelRequested, states: dict[int, _HistoryState]) -> str | None:
    if request.thread:
        return None  # the server holds the start of the history, which we may never have seen
    unread, node = [], request.history
    while node.parent is not None and id(node) not in states:
        unread.append(node)
        node = node.parent
    state = states.get(id(node), _HistoryState())
    for node in reversed(unread):
        state = states[id(node)] = _after(state, node.message, node.length, FORMATS[request.api])
    return state.fault or (f"the call to {state.open_calls[0].name} has no result" if state.open_calls else None)


def _after(state: _HistoryState, message: Json, number: int, reader: Format) -> _HistoryState:
    if fault := state.fault or state.empty:
        return _HistoryState(fault=fault)
    parts, open_calls = reader.parts(message), list(state.open_calls)
    is_empty = not parts and reader.api == "anthropic"  # the others take an empty message
    if is_empty and reader.role(message) == "user":
        return _HistoryState(fault=f"message {number} is empty")
    for position, part in enumerate(parts):
        if part.result:
            if not (answered := next((call for call in open_calls if answers(part, call)), None)):
                orphan = part.call_id or part.call_name
                return _HistoryState(fault=f"message {number} holds a result for {orphan!r}, which no open call has")
            open_calls.remove(answered)
        elif open_calls and any(later.result for later in parts[position:]):
            return _HistoryState(fault=f"message {number} has text before its tool results")
        elif open_calls:
            return _HistoryState(fault=f"the call to {open_calls[0].name} has no result before message {number}")
    calls = (*open_calls, *(part.call for part in parts if part.call))
    return _HistoryState(calls, empty=f"message {number} is empty" if is_empty else None)
