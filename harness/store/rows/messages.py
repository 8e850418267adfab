"""What was said in a run, a row for each part of a message, without what a fork copied or an earlier turn holds."""

from __future__ import annotations

from collections.abc import Iterator

from harness import events as ev
from harness.analysis.transcript import Step, arguments, reply_parts, steps
from harness.cassette.recording import Recording
from harness.core import address
from harness.formats import FORMATS
from harness.formats.base import Part, as_text
from harness.store.rows.cells import Row, moment, place

_KINDS = {"call": "tool_call", "result": "tool_result"}


def message_parts(run: Recording) -> Iterator[Row]:
    for seq, row in enumerate(_rows(run), 1):
        yield row | {"run_id": run.id, "seq": seq}


def _rows(run: Recording) -> Iterator[Row]:
    # A result's text is stored once, in tool_calls, whose `seq` this is.
    own_attempts = (attempt for attempt in run.tool_attempts if not attempt.start.copied)
    tool_seqs = {attempt.start.id: seq for seq, attempt in enumerate(own_attempts, 1)}
    taken = steps(run).values()
    if not taken and run.started.prompt:
        yield _row(_prompt(run.started), run.started.time) | {"step": None, "path": None, "agent": run.started.agent}
    for step in taken:
        if not (step.previous or step.copied or run.started.after_run_id or run.started.parent_run_id):
            yield from (_row(part, None) | {"step": None, "path": None, "agent": step.agent} for part in _given(step))
        where = place(step.at) | {"agent": step.agent}
        yield from (row | where for row in _of_step(step, tool_seqs))
    if taken and run.started.foreign:
        last = [*taken][-1]
        yield from (_row(part, None) | {"step": None, "path": None, "agent": last.agent} for part in _unanswered(last))


def _unanswered(last: Step) -> Iterator[Part]:
    """What a transcript's user said after the last reply. Tool results have their rows already."""
    request = last.attempt.request
    after = (each for end in last.run.all(ev.RunEnded) for each in end.history.messages(request.history.length + 1))
    return (part for each in after for part in FORMATS[request.api].readable_parts(each) if part.kind != "result")


def _given(first: Step) -> Iterator[Part]:
    """The history that an agent began with, which no earlier turn accounts for."""
    request, started = first.attempt.request, first.run.agents.get(address.agent_of(first.at))
    reader = FORMATS[request.api]
    if first.run.started.foreign:
        messages = request.history.messages()
        while messages and reader.role(messages[-1]) != "assistant":
            messages.pop()  # the step's own question
    else:
        messages = started.history.messages() if isinstance(started, ev.RunStarted) else []
    return (part for message in messages for part in reader.readable_parts(message))


def _of_step(step: Step, tool_seqs: dict[str, int]) -> Iterator[Row]:
    if not step.copied:
        yield from (_row(part, step.attempt.request.time) for part in _asked(step))
        if reply := step.attempt.reply:
            calls = [Part("assistant", "call", call=call) for call in step.calls]  # with ids where the wire had none
            others = [part for part in reply_parts(step.attempt) if part.kind != "call"]
            yield from (_row(part, reply.time) for part in others + calls)
    for call in step.recorded_calls:
        if call.final and call.final.id in tool_seqs:
            result = Part("tool", "result", call_id=call.call.id, call_name=call.call.name)
            yield _row(result, call.final.time) | {"text": None, "tool_seq": tool_seqs[call.final.id]}
    for event in step.decisions:
        if not event.copied and (text := _told_by_the_loop(event)):
            yield _row(Part("user", "text", text), event.time) | {"kind": "feedback"}


def _asked(step: Step) -> list[Part]:
    if step.run.started.foreign:
        return step.said
    started = step.run.agents.get(address.agent_of(step.at))
    return [_prompt(started)] if started and not step.previous else []


def _prompt(started: ev.AgentStarted) -> Part:
    return Part("user", "text", as_text(started.prompt))


def _told_by_the_loop(event: ev.Event) -> str | None:
    return (
        event.text if isinstance(event, ev.Nudged) else event.feedback if isinstance(event, ev.AnswerJudged) else None
    )


def _row(part: Part, time: float | None) -> Row:
    call = part.call
    return {
        "role": "tool" if part.kind == "result" else part.role,
        "kind": _KINDS.get(part.kind, part.kind),
        "text": arguments(call) if call else part.text,
        "tool": call.name if call else part.server.name if part.server else part.call_name or None,
        "call_id": (call.id if call else part.call_id) or None,
        "sent_at": None if time is None else moment(time),
        "tool_seq": None,
    }
