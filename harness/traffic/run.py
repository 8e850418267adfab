"""One turn of another program's conversation as the events of a run. Times are Unix seconds, where 0 means now."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from time import time as now

from msgspec import structs, to_builtins

from harness import events as ev
from harness.cassette.mask.masker import allowed_headers
from harness.core import address
from harness.core.history import EMPTY, History, Shared
from harness.core.jsonio import Json, encode
from harness.core.values import AgentSpec, Api, Content, Limits, Status, ToolCall, ToolResult, ToolSpec
from harness.formats import FORMATS
from harness.formats.base import Part, Receipt, as_text
from harness.formats.stops import SHORT_OF_AN_ANSWER
from harness.providers.prices import Prices
from harness.runtime.recorder import Recorder
from harness.traffic.background import first_answer_event
from harness.traffic.conversations import Conversations, ConversationStep
from harness.traffic.requests import Request

_PAIRINGS: tuple[Callable[[ToolCall, Part], bool], ...] = (
    lambda call, result: call.id == result.call_id,
    lambda call, result: call.name == result.call_name,
)


@dataclass(frozen=True)
class Ending:
    status: Status
    reason: str
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class ObservedTool:
    """A tool call that was seen to run, as in a span."""

    id: str
    call: ToolCall  # its id may be "", and its input None
    result: ToolResult | None = None  # without one, the next request's messages give it
    started: float
    ended: float
    trace_id: str = ""
    span_id: str = ""


class ForeignRun:
    def __init__(self, recorder: Recorder, started: ev.RunStarted, conversations: Conversations, prices: Prices):
        """`started` gets its prompt and history from the first request."""
        self.recorder, self.started = recorder, started
        self._conversations, self._prices = conversations, prices
        self.steps: list[ConversationStep] = []
        self.has_ended = False
        self._in_flight: set[ConversationStep] = set()
        self._in_background: dict[ConversationStep, ev.ModelFinished] = {}  # each with its answer so far
        # Tool calls by id: those that a wrapper may yet begin, that one runs, and whose result is still to be sent.
        self._tools_waiting: dict[str, ev.ToolStarted] = {}
        self._tools_running: set[str] = set()
        self._tools_ended: dict[str, tuple[ev.ToolStarted, ToolResult, float]] = {}
        self._tools_in_step = 0

    @property
    def is_in_flight(self) -> bool:
        return bool(self._in_flight or self._tools_running)

    def requested(self, step: ConversationStep, sent: ev.ModelRequested) -> None:
        """`sent` has the attempt's id, provider and time, and gets its place and content here."""
        params, history, thread = _with_thread(step)
        if not self.steps:
            prompt, before = _prompt(step.request.api, history)
            self.recorder.emit(structs.replace(self.started, prompt=prompt, history=before, foreign=True))
            spec = _spec(Request(step.request.api, params))
            self.recorder.emit(ev.AgentConfigured(Shared(to_builtins(spec)), time=sent.time))
        is_retry = bool(step.event and step.event.run_id == self.recorder.run_id)
        self.steps += [] if is_retry else [step]
        at = step.event.at if step.event and is_retry else str(len(self.steps))
        step.event = structs.replace(sent, params=params, history=history, thread=thread, at=at)
        self.recorder.emit(step.event)
        if not self.recorder.broken:  # or else the call does not go ahead
            self._in_flight.add(step)

    def answered(
        self,
        step: ConversationStep,
        result: ev.ModelFinished,
        headers: Mapping[str, str],
        *,
        time: float = 0,
        tools: Sequence[ObservedTool] = (),
    ) -> None:
        assert step.event
        self._in_flight.discard(step)
        result = structs.replace(result, id=step.event.id, time=time or round(now(), 6))
        result.headers, receipt = allowed_headers(headers), _receipt(step, result)
        if receipt.id:
            self._conversations.name_reply(step, receipt.id)
        if not receipt.pending:
            return self._finish(step, result, tools)
        self._in_background[step] = result
        if isinstance(result, ev.ModelReplied) and not result.streamed:
            self.recorder.emit(first_answer_event(result))
        return None

    def followed_by(self, step: ConversationStep, time: float) -> None:
        """Takes from a request what it tells of the step before it, which is one of this run's."""
        assert step.after
        if step.after in self._in_background:  # the program learned of its end in some other way
            self._finish(step.after, self._in_background.pop(step.after))
        if step.after.unanswered:
            self.finish_tools(step.after, step.request.history.messages(skip=step.old_messages), time)

    def finish_tools(self, step: ConversationStep, messages: Sequence[Json], time: float) -> None:
        """A tool ran, as far as we can see, from the reply that called it to the request with its result."""
        results = [part for message in messages for part in FORMATS[step.request.api].parts(message) if part.result]
        for start, part in _paired(step.unanswered, results):
            assert part.result
            step.unanswered.remove(start)
            _, own, ended = self._tools_ended.pop(start.id, (start, part.result, time))
            result = structs.replace(part.result, error=own.error or part.result.error, traceback=own.traceback)
            self._finish_tool(start, result, ended)

    def has_begun(self, start: ev.ToolStarted) -> bool:
        return start.id in self._tools_running or start.id in self._tools_ended

    def tool_began(self, call: ev.ToolStarted | ToolCall, time: float, *, copied: bool) -> ev.ToolStarted:
        """A wrapper begins a call of the latest reply, perhaps once more, or adds one that the reply does not show."""
        step = self.steps[-1]
        if isinstance(call, ToolCall):
            self._tools_in_step += 1
            start = ev.ToolStarted(call, call.id, at=f"{len(self.steps)}.{self._tools_in_step}")
        elif self.has_begun(call):
            if earlier := self._tools_ended.pop(call.id, None):
                self._finish_tool(*earlier, retry_in=0.0)
            start = structs.replace(call, id=derived_id(call.id), attempt=call.attempt + 1, span_id="")
            step.unanswered[step.unanswered.index(call)] = start
        else:
            start = call
        if start is not call or self._tools_waiting.pop(start.id, None) is not None:
            start.time, start.copied = time, start.copied or copied
            self.recorder.emit(start)
        self._tools_running.add(start.id)
        return start

    def tool_ended(self, start: ev.ToolStarted, result: ToolResult, time: float) -> None:
        """A call that a reply asked for finishes only once a request shows what the model got for it."""
        if start in self.steps[-1].unanswered:
            self._tools_running.discard(start.id)
            self._tools_ended[start.id] = start, result, time
        elif start.id in self._tools_running:
            self._finish_tool(start, result, time)

    def awaiting(self, reply_id: str) -> ConversationStep | None:
        """The step that is in the background under this id."""
        return next((step for step, first in self._in_background.items() if _receipt(step, first).id == reply_id), None)

    def polled(self, reply_id: str, result: ev.ModelFinished, *, time: float = 0) -> None:
        """Ends a call in the background, unless the poll failed or came too early."""
        if (step := self.awaiting(reply_id)) and (receipt := _receipt(step, result)).id and not receipt.pending:
            first = self._in_background.pop(step)
            kept = {"id": first.id, "headers": first.headers, "streamed": first.streamed, "ttft_ms": first.ttft_ms}
            self._finish(step, structs.replace(result, time=time and max(time, first.time), **kept))

    def end(self, outcome: Ending | None = None, *, time: float | None = None, history: History = EMPTY) -> None:
        """By default the run ends as and when its last call did. `history` is for messages that came after that."""
        while self._in_background:
            self._finish(*self._in_background.popitem())
        for start in self._tools_waiting.values():
            self.recorder.emit(start)
        for ended in self._tools_ended.values():
            self._finish_tool(*ended)
        how, turn = outcome or _ending(self.steps[-1]), self.steps[-1].turn
        time = max(event.time for event in self.recorder.events) if time is None else time
        answer = turn.answer if turn and "content" not in self.started.lacks else None
        self.recorder.emit(ev.RunEnded(how.status, how.reason, how.detail, answer, history, time=time))
        self.recorder.close()
        self.has_ended = True

    def _finish(self, step: ConversationStep, result: ev.ModelFinished, tools: Sequence[ObservedTool] = ()) -> None:
        sent = step.event
        assert sent
        result = structs.replace(self._prices.bill(sent, result), at=sent.at, copied=sent.copied or result.copied)
        self.recorder.emit(result)
        self._conversations.finish(step, result)
        turn = step.turn
        calls = _with_observed(turn.calls if turn else [], tools)
        self._tools_in_step = len(calls)
        for position, (call, seen) in enumerate(calls, 1):
            at = address.child(sent.at, position)
            tool_id, time = (seen.id, seen.started) if seen else (derived_id(sent.id, at), result.time)
            start = ev.ToolStarted(call, tool_id, at=at, time=time, copied=step.is_duplicate)
            if step.wrappers:
                self._tools_waiting[start.id] = start
            else:
                self.recorder.emit(start)
            if seen and seen.result:
                self._finish_tool(start, seen.result, seen.ended)
                continue
            step.unanswered.append(start)
            if seen:
                self._tools_ended[start.id] = start, ToolResult(""), seen.ended

    def _finish_tool(
        self, start: ev.ToolStarted, result: ToolResult, time: float, retry_in: float | None = None
    ) -> None:
        if self._tools_waiting.pop(start.id, None):
            self.recorder.emit(start)
        self._tools_running.discard(start.id)
        when = time and max(time, start.time)
        self.recorder.emit(ev.ToolFinished(result, start.id, retry_in, at=start.at, time=when, copied=start.copied))


def derived_id(*parts: str) -> str:
    """16 hex digits, which are the same whenever the same traffic is read."""
    return hashlib.blake2b(encode(parts), digest_size=8).hexdigest()


def _with_observed(calls: list[ToolCall], tools: Sequence[ObservedTool]) -> list[tuple[ToolCall, ObservedTool | None]]:
    """A reply's calls, each with how it ran if that was seen, and then those that the reply does not show."""
    left, found = list(tools), dict[int, ObservedTool]()
    for key in (attrgetter("id"), attrgetter("name", "input"), attrgetter("name")):
        for position, call in enumerate(calls):
            if position not in found and (tool := next((each for each in left if key(each.call) == key(call)), None)):
                found[position] = left.pop(left.index(tool))
    return [(call, found.get(position)) for position, call in enumerate(calls)] + [(each.call, each) for each in left]


def _paired(starts: list[ev.ToolStarted], results: list[Part]) -> list[tuple[ev.ToolStarted, Part]]:
    """By id, else by name, else by position. Gemini's calls may have no ids, and some clients make up their own."""
    for belongs in _PAIRINGS:
        pairs, left = [], list(results)
        for start in starts:
            if result := next((each for each in left if belongs(start.call, each)), None):
                pairs.append((start, left.pop(left.index(result))))
        if pairs:
            return pairs
    return list(zip(starts, results, strict=False))


def _receipt(step: ConversationStep, result: ev.ModelFinished) -> Receipt:
    return FORMATS[step.request.api].receipt(result.envelope)


def _with_thread(step: ConversationStep) -> tuple[Shared, History, Json | None]:
    """The whole context, with what the server holds of it, and a note of which part that is."""
    request, link, after = step.request, step.request.thread_link, step.after
    if not request.thread:
        return request.params, request.history, None
    while link.conversation_id and after and not isinstance(after.result, ev.ModelReplied):
        after = after.after  # a conversation on the server keeps nothing of a failed call
    held, inherited = EMPTY, {}
    if (link.reply_id or link.conversation_id) and after and after.event and after.result:
        held = after.event.history.extend([after.result.message])
        earlier, own = after.event.params.value, request.params.value
        inherited = {name: earlier[name] for name in link.inherited if name in earlier and name not in own}
    note = {"sent": request.thread, "messages": held.length, "params": list(inherited)}
    return Shared(request.params.value | inherited), held.extend(request.history.messages()), note


def _prompt(api: Api, history: History) -> tuple[Content, History]:
    """The last thing that the user said, and what came before."""
    for node in reversed(history.nodes()):
        parts = FORMATS[api].parts(node.message)
        if said := [part for part in parts if part.role == "user" and part.kind in ("text", "media")]:
            blocks = [part.block for part in said]
            return as_text(blocks) if all(part.kind == "text" for part in said) else blocks, node.parent or EMPTY
    return "", EMPTY


def _spec(request: Request) -> AgentSpec:
    settings = request.settings
    own_tools = (tool for tool in settings.tools if tool.schema is not None)
    return AgentSpec(
        model=settings.model,
        api=request.api,
        system=settings.system_text or None,
        tools=[ToolSpec(tool.name, tool.description, tool.schema or {}) for tool in own_tools],
        server_tools=[tool.definition for tool in settings.tools if tool.schema is None],
        limits=Limits(steps=None, tool_errors=None, repeats=None),
    )


def _ending(last: ConversationStep) -> Ending:
    """How a conversation ended, as far as its last call shows."""
    if last.result and _receipt(last, last.result).pending:
        return Ending(
            "interrupted", "cancelled", "The last call went on in the background. No poll brought its result."
        )
    if isinstance(last.result, ev.ModelFailed):
        failure = last.result.failure
        if failure.kind == "interrupted":
            return Ending("interrupted", "cancelled", failure.message)
        return Ending("failed", "context_overflow" if failure.overflow else "provider_error", failure.message)
    if not (turn := last.turn):
        return Ending("interrupted", "cancelled", "The last call got no reply.")
    if turn.stop == "pause_turn":
        return Ending("stopped", turn.stop, "The model's turn was not over, and no call went on with it.")
    if what := SHORT_OF_AN_ANSWER.get(turn.stop):
        return Ending("stopped", turn.stop, f"{what} {turn.stop_detail}".strip())
    return Ending("completed", turn.stop)
