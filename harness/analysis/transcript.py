"""A run as the steps that a person reads: what was asked, what came back, and what the tools did."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import get_args

from harness import events as ev
from harness.agent.dialects import dialect_of
from harness.cassette.calls import ModelAttempt, RecordedCall, ToolAttempt, known_cost
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.errors import SetupError
from harness.core.formatting import count, dollars, shorten
from harness.core.jsonio import Json, dumps
from harness.core.values import Tokens, ToolCall
from harness.formats import FORMATS
from harness.formats.base import Part, ServerToolUse, Turn
from harness.telemetry.spans import MOMENTS

_DECISIONS = frozenset([*get_args(MOMENTS), ev.InnerSpend])
_ORDINARY_STOPS = ("end_turn", "tool_use", "stop_sequence", "pause_turn", "compaction", "complete")


@dataclass
class Step:
    at: str
    run: Recording = field(repr=False, compare=False)
    attempts: list[ModelAttempt]  # retries and summaries too
    recorded_calls: list[RecordedCall] = field(default_factory=list)
    decisions: list[ev.Event] = field(default_factory=list)  # of the loop, and of whoever approves its calls
    previous: Step | None = field(default=None, repr=False, compare=False)  # of the same agent

    @property
    def agent(self) -> str:
        return self.run.agent_name(self.at)

    @property
    def notes(self) -> list[str]:
        return list(filter(None, map(describe, self.decisions)))

    @property
    def attempt(self) -> ModelAttempt:
        """The one that stands for the step: its last try at the turn."""
        last = self.attempts[-1]
        if last.request.purpose == "turn":
            return last
        return next((each for each in reversed(self.attempts) if each.request.purpose == "turn"), last)

    @cached_property
    def turn(self) -> Turn | None:
        return _turn_of(self.attempt)

    @property
    def tools(self) -> list[ToolAttempt]:
        """Every attempt at its tool calls, in call order."""
        return [attempt for call in self.recorded_calls for attempt in call.attempts]

    @property
    def calls(self) -> list[ToolCall]:
        """The tool calls that the model asked for, including those that never started."""
        return self.turn.calls if self.turn else []

    @property
    def server_tools(self) -> list[ServerToolUse]:
        """The provider's own tools that the reply used."""
        return [part.server for part in reply_parts(self.attempt) if part.server]

    @property
    def copied(self) -> bool:
        return self.attempt.request.copied

    @property
    def tokens(self) -> Tokens:
        return Tokens.sum(attempt.tokens for attempt in self.attempts)

    @property
    def cost_usd(self) -> float | None:
        return known_cost(self.attempts)

    @property
    def unpriced_calls(self) -> int:
        return sum(each.is_unpriced and not self.run.is_in_flight(each) for each in self.attempts)

    @cached_property
    def said(self) -> list[Part]:
        """What the user or their program said since the model's last reply."""
        request = self.attempt.request
        if self.previous and not request.url:
            return []  # whatever our own loop adds is among the tools and the notes
        node, parts, reader = request.history, list[Part](), FORMATS[request.api]
        while node.parent is not None and reader.role(node.message) != "assistant":
            parts = reader.parts(node.message) + parts
            node = node.parent
        return [part for part in parts if part.kind != "result" and part.role == "user"]


def steps(run: Recording) -> dict[str, Step]:
    """By address, in reading order: a sub-agent's steps follow the step that called it."""
    found: dict[str, Step] = {}
    latest: dict[str, Step] = {}
    for at in sorted(run.attempts_by_step, key=_reading_order):
        agent = address.agent_of(at)
        found[at] = latest[agent] = Step(at, run, run.attempts_by_step[at], previous=latest.get(agent))
    for call in run.calls.values():
        if step := found.get(address.step_of(call.at)):
            step.recorded_calls.append(call)
    for event in run.events:
        if type(event) in _DECISIONS and (step := found.get(address.step_of(event.at))):
            is_asked_again = isinstance(event, ev.ApprovalAsked) and event is not run.calls[event.at].asked
            step.decisions += [] if is_asked_again else [event]
    return found


def _reading_order(at: str) -> tuple[bool, tuple[int, ...]]:
    """Earlier releases put a program's further conversations at 0.2, 0.3 and so on. They follow its first."""
    return at.startswith("0."), address.numbers(at)


def step_at(run: Recording, at: str) -> Step:
    known = steps(run)
    if at in known:
        return known[at]
    nested = next((each for each in known if "." in each), None)
    listed = f"It has {count(run.steps, 'step')}" + (f", and sub-agents' steps such as {nested}" if nested else "")
    raise SetupError(f"Run {run.id} has no step {at!r}. {listed}.")


def describe(event: ev.Event) -> str | None:
    """A decision of the loop, in a sentence. None for any other event."""
    match event:
        case ev.Compacted():
            how = "summarised old turns" if event.summarise else f"cleared {count(len(event.dropped), 'tool result')}"
            return f"Compaction {how}: about {event.tokens_before:,} tokens became {event.tokens_after:,}."
        case ev.Nudged():
            return f"Nudged: {event.text}"
        case ev.AnswerJudged() if event.feedback is not None:
            return f"Sent back ({event.cause}): {event.feedback}"
        case ev.LimitHit():
            return f"Limit on {event.limit}: {event.detail}"
        case ev.ApprovalAsked():
            return f"Approval asked for {event.call.name}."
        case ev.ApprovalDecided() if event.superseded_by:
            return f"Nobody decided on call {event.at}: the conversation went on with run {event.superseded_by}."
        case ev.ApprovalDecided():
            decision = f"{'Approved' if event.approved else 'Denied'} call {event.at}"
            return decision + (f", by {event.who}" if event.who else "") + (f": {event.note}" if event.note else ".")
        case ev.InnerSpend():
            cost = "an unknown amount" if event.cost_usd is None else dollars(event.cost_usd)
            return f"Call {event.at} started run {event.inner_run_id}, which spent {cost} on a model call."
        case ev.ThinkingDropped():
            return f"Earlier thinking was dropped: {event.why}"
        case ev.Warned():
            return f"Warning: {event.message}"
    return None


def answers(result: Part, call: ToolCall) -> bool:
    """By id where both have one, and otherwise by the tool's name."""
    return result.call_id == call.id if result.call_id and call.id else result.call_name in (call.name, "")


def arguments(call: ToolCall) -> str:
    return dumps(call.input) if call.raw_input is None else call.raw_input


def signature(call: ToolCall, width: int = 100) -> str:
    """A call on one line, as in `get_weather(city="Austin")`."""
    named = (f"{name}={dumps(value)}" for name, value in (call.input or {}).items())
    return f"{shorten(call.name, width)}({shorten(call.raw_input or ', '.join(named), width)})"


def is_incomplete(attempt: ModelAttempt) -> bool:
    """Whether the stream ended before the final count, so that the attempt cost more than is known."""
    return bool(attempt.result and attempt.result.usage_incomplete)


def is_stated(attempt: ModelAttempt) -> bool:
    """Whether the attempt's cost is the provider's own figure."""
    return bool(attempt.result and attempt.result.cost_is_stated)


def reply_parts(attempt: ModelAttempt) -> list[Part]:
    """The reply's parts. For a failed attempt, those that arrived."""
    result = attempt.result
    return FORMATS[attempt.request.api].readable_parts(result.message, result.envelope) if result else []


def stop_detail(attempt: ModelAttempt) -> str:
    return FORMATS[attempt.request.api].stop_detail(attempt.result.envelope) if attempt.result else ""


def stopped_short(attempt: ModelAttempt) -> bool:
    """Whether its reply was blocked, cut off or aborted."""
    turn = _turn_of(attempt)
    return bool(turn and turn.stop not in _ORDINARY_STOPS)


def _turn_of(attempt: ModelAttempt) -> Turn | None:
    request, reply = attempt.request, attempt.reply
    return dialect_of(request.api, request.protocol).turn(request, reply) if reply else None


def response_body(attempt: ModelAttempt) -> Json | None:
    result = attempt.result
    return FORMATS[attempt.request.api].join(result.message, result.envelope) if result else None


def own_messages(run: Recording) -> list[Json]:
    """What a turn added to its conversation, from its prompt on."""
    return run.history.messages(skip=min(run.started.history.length, max(0, run.history.length - 1)))


def all_messages(turns: Sequence[Recording]) -> list[Json]:
    """Of another program's conversation, also those that it had dropped from its history by the end."""
    messages: list[Json] = []
    for number, turn in enumerate(turns):
        added = own_messages(turn) if number else turn.history.messages()
        if number and (skipped := turn.started.history.length - turns[number - 1].history.length) > 0:
            added = turn.started.history.messages()[-skipped:] + added  # such as a user's first of two messages
        messages += FORMATS[turn.specs[""].api].unfold(added) if "" in turn.specs else added
    return messages
