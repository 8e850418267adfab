"""What replay, resume and fork all look up in a recording."""

from __future__ import annotations

from collections import defaultdict

from harness.agent.effects import ModelCall
from harness.cassette.calls import ModelAttempt
from harness.cassette.recording import Recording
from harness.core import address
from harness.events import Event
from harness.runtime.live.tool_calls import CallSoFar


def attempts_at(recording: Recording, model_call: ModelCall) -> list[ModelAttempt]:
    wanted, attempts = (model_call.slot, model_call.purpose), recording.attempts_by_step.get(model_call.at, ())
    return [each for each in attempts if (each.request.slot, each.request.purpose) == wanted]


def events_by_call(recording: Recording) -> dict[str, list[Event]]:
    """All that happened in each tool call, a sub-agent's steps too."""
    within = defaultdict(list)
    for event in recording.events:
        call = address.parent(event.at) if address.is_step(event.at) else event.at
        while call:
            within[call].append(event)
            call = address.agent_of(call)
    return within


def call_so_far(recording: Recording, at: str) -> CallSoFar:
    if (call := recording.calls.get(at)) is None:
        # Until a call has started, all that we know is whether anything in its reply was masked.
        replies = [each.reply for each in recording.attempts_by_step.get(address.parent(at), ()) if each.reply]
        return CallSoFar(masked=bool(replies and replies[-1].masked))
    start = call.attempts[-1].start if call.attempts else None
    source = start or call.asked
    return CallSoFar(
        attempts=start.attempt if start else 0,
        may_have_run=call.may_have_run,
        masked=bool(source and source.masked),
        was_asked=call.asked is not None,
        decided=call.decided,
    )
