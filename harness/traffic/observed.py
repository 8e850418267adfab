"""Conversations from calls that were observed after the fact, as in spans and transcripts."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import TypeVar

from msgspec import structs

from harness import events as ev
from harness.cassette.mask.masker import Mask, Masker
from harness.cassette.mask.user_masks import digest_of
from harness.cassette.recording import Recording
from harness.core.home import Home
from harness.core.jsonio import Json, encode, well_formed
from harness.core.values import AgentSpec, Api, Charge, Failure, Tokens, ToolSpec
from harness.formats import FORMATS
from harness.formats.base import Receipt, without
from harness.providers.prices import Prices
from harness.traffic.builder import RunBuilder, imported_run_id, mark_of
from harness.traffic.conversations import Conversation, Conversations, ConversationStep
from harness.traffic.requests import RequestReader
from harness.traffic.run import ForeignRun, ObservedTool, derived_id

_STOPS = {
    "stop": "end_turn",
    "completed": "end_turn",
    "tool_call": "tool_use",
    "tool_calls": "tool_use",
    "function_call": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
_STARTED = attrgetter("started")
_NOT_OBSERVED = ("stream", "stream_options", "store", "include", "max_tokens")  # what our own loop adds to a request


@dataclass(frozen=True, kw_only=True)
class ObservedCall:
    """A model call. What was not stated is left at its default."""

    id: str  # the same whenever this call is seen, so that it counts once
    started: float
    ended: float
    api: Api = "openai"  # the format of `messages` and `reply`
    provider: str = ""
    model: str = ""
    response_model: str = ""
    response_id: str = ""
    system: str | None = None
    tools: Sequence[ToolSpec] = ()
    params: Json = field(default_factory=dict)
    messages: Sequence[Json] | None = None
    reply: Json | None = None
    stop_reason: str | None = None
    failure: Failure | None = None
    usage: Tokens | None = None
    agent: str = ""
    source: str | None = None  # the file that it came from
    session_id: str = ""
    user_id: str = ""
    turn_id: str = ""  # calls that share one are steps of one run, until the user speaks after an answer
    tags: Mapping[str, str] = field(default_factory=dict)
    trace_id: str = ""
    span_id: str = ""


@dataclass(frozen=True)
class ObservedSpan:
    """A span that is neither a model call nor a tool call."""

    trace_id: str
    span: ev.SpanRecorded


Observed = ObservedCall | ObservedTool | ObservedSpan
T = TypeVar("T", ObservedCall, ObservedTool)


def build_conversations(
    observed: Iterable[Observed],
    home: Home,
    started: ev.RunStarted,
    masks: Sequence[Mask] = (),
    parents: Mapping[str, str] | None = None,
) -> list[list[Recording]]:
    """The turns of each conversation, masked and priced. The same calls in any order give the same runs.

    `started` is the template of each run's first event. Tools and spans of a trace with no model call are left out.
    `parents` has the id of the span around each call.
    """
    seen = list(observed)
    calls = _each_once(each for each in seen if isinstance(each, ObservedCall))
    traces = _Traces(calls)
    tools: dict[str, list[ObservedTool]] = defaultdict(list)
    for tool in _each_once(each for each in seen if isinstance(each, ObservedTool)):
        if caller := traces.caller_of(tool):
            tools[caller.id].append(tool)
    building = _Building(home, started, masks)
    run_of = {call.id: building.add(call, tools[call.id]) for call in calls}
    spans = {(each.trace_id, each.span.span_id): each.span for each in seen if isinstance(each, ObservedSpan)}
    for (trace_id, _), span in sorted(spans.items(), key=lambda item: (item[1].started, item[0])):
        if call := traces.nearest(trace_id, span.started, span.time):
            run_of[call.id].recorder.emit(structs.replace(span))
    span_ids = {each.id: each.span_id for each in seen if not isinstance(each, ObservedSpan)}
    digests = sorted({*started.masks, *(digest_of(mask, home) for mask in Masker(masks).masks)})
    return [_finished(builder, span_ids, parents or {}, digests) for builder in building.builders.values()]


class _Building:
    def __init__(self, home: Home, started: ev.RunStarted, masks: Sequence[Mask]) -> None:
        self._started, self._prices, self._new_masker = started, Prices.load(home), partial(Masker, masks, home=home)
        self._in_sessions, self._anonymous = Conversations(), Conversations(many_clients=True)
        self._reader = RequestReader()
        self._latest: dict[tuple[str, ...], ConversationStep] = {}  # of each user's session, and of each turn in it
        self.builders: dict[Conversation, RunBuilder] = {}

    def add(self, call: ObservedCall, tools: Sequence[ObservedTool]) -> ForeignRun:
        session = call.session_id or (call.trace_id if call.messages is None else "")
        conversations, scope = self._in_sessions if session else self._anonymous, (call.user_id, session)
        in_turn = self._latest.get((*scope, call.turn_id)) if call.turn_id else None
        request = self._reader.read(call.api, _body(call), "")
        step = conversations.place(request, scope, in_turn or (self._latest.get(scope) if session else None))
        step.stays_in_turn = bool(in_turn and step.after is in_turn and not in_turn.is_answer)
        self._latest[scope] = self._latest[*scope, call.turn_id] = step
        if step.conversation not in self.builders:
            self.builders[step.conversation] = RunBuilder(conversations, self._prices, self._new_masker)
        run = self.builders[step.conversation].requested(
            step, self._start(call), call.id, call.provider, time=call.started
        )
        run.answered(step, _result(call, tools), {}, time=max(call.started, call.ended), tools=tools)
        return run

    def _start(self, call: ObservedCall) -> ev.RunStarted:
        run_id = imported_run_id(call.started, mark_of(call.id))
        return structs.replace(
            self._started,
            agent=call.agent or self._started.agent,
            tags={**call.tags, **self._started.tags},
            source=call.source or self._started.source,
            lacks=["requests", *(["content"] if call.messages is None else [])],
            trace_id=call.trace_id or derived_id(run_id, "trace") + derived_id(run_id),
            run_id=run_id,
            time=call.started,
        )


class _Traces:
    def __init__(self, calls: Sequence[ObservedCall]) -> None:
        self._calls: dict[str, list[ObservedCall]] = defaultdict(list)
        self._asking_for: dict[str, list[ObservedCall]] = defaultdict(list)  # by a tool call's id
        for call in calls:
            self._calls[call.trace_id].append(call)
            for part in FORMATS[call.api].parts(call.reply or {}):
                if part.call and part.call.id:
                    self._asking_for[part.call.id].append(call)

    def caller_of(self, tool: ObservedTool) -> ObservedCall | None:
        """Many servers give every tool call the same id, so its own trace comes first."""
        asking, in_trace = self._asking_for[tool.call.id], self._calls[tool.trace_id]
        candidates = [call for call in asking if call.trace_id == tool.trace_id] or asking[:1] * (len(asking) == 1)
        candidates = candidates or in_trace
        return candidates[max(0, bisect_right(candidates, tool.started, key=_STARTED) - 1)] if candidates else None

    def nearest(self, trace_id: str, started: float, ended: float) -> ObservedCall | None:
        """The first call within a span, or else the last before it."""
        calls = self._calls[trace_id]
        position = bisect_right(calls, started - 1e-6, key=_STARTED)
        is_within = position < len(calls) and calls[position].started <= ended
        return calls[position if is_within else max(0, position - 1)] if calls else None


def _each_once(seen: Iterable[T]) -> list[T]:
    return sorted({each.id: each for each in seen}.values(), key=attrgetter("started", "id"))


def _body(call: ObservedCall) -> bytes:
    wire = FORMATS[call.api]
    params = wire.params(AgentSpec(call.model, call.api, system=call.system, tools=list(call.tools)), 0)
    params = without(params, *_NOT_OBSERVED) | without(call.params, *wire.reserved)
    messages = [*params.get(wire.history_key, ()), *wire.unfold(list(call.messages or ()))]
    return encode(well_formed(params | {wire.history_key: messages}))


def _result(call: ObservedCall, tools: Sequence[ObservedTool]) -> ev.ModelFinished:
    wire, reply = FORMATS[call.api], well_formed(call.reply or {})
    stated = (call.stop_reason or "").lower()
    stop = _STOPS.get(stated, stated) or "end_turn"
    if stop == "end_turn" and (any(part.call for part in wire.parts(reply)) or (tools and not reply)):
        stop = "tool_use"
    charges = [Charge(**structs.asdict(call.usage))] if call.usage else []
    model = call.response_model or call.model
    if call.failure:
        return ev.ModelFailed(call.failure, id=call.id, message=reply, model=model, charges=charges)
    envelope = wire.envelope(Receipt(call.response_id, model, stop))
    return ev.ModelReplied(call.stop_reason, id=call.id, message=reply, envelope=envelope, model=model, charges=charges)


def _finished(
    builder: RunBuilder, span_ids: Mapping[str, str], parents: Mapping[str, str], mask_digests: list[str]
) -> list[Recording]:
    for run in builder.runs:
        run.end()
    runs = builder.recordings()
    for recording in runs:
        if any(attempt.reply and not attempt.reply.charges for attempt in recording.model_attempts):
            recording.started.lacks = [*recording.started.lacks, "usage"]
        recording.started.span_id, recording.started.masks = derived_id(recording.id, "span"), mask_digests
        for event in recording.events:
            if isinstance(event, ev.ModelRequested | ev.ToolStarted):
                event.span_id = span_ids.get(event.id) or derived_id(event.id, "span")
                event.parent_span_id = parents.get(event.id)
            if isinstance(event, ev.ToolStarted) and "content" in recording.started.lacks and not event.call.input:
                event.call = structs.replace(event.call, input=None)
        _make_one_tree(recording)
    return runs


def _make_one_tree(run: Recording) -> None:
    """The run's span adopts each whose parent never came, lies in another run, or is part of a circle."""
    spans = [event for event in run.events if isinstance(event, ev.ModelRequested | ev.ToolStarted | ev.SpanRecorded)]
    ids, children = {span.span_id for span in spans}, defaultdict(list)
    for span in spans:
        children[span.parent_span_id].append(span.span_id)
    tops = [span.span_id for span in spans if span.parent_span_id not in ids]
    nested = set[str]()
    while tops:
        below = children.pop(tops.pop(), [])
        nested.update(below)
        tops += below
    for span in (span for span in spans if span.span_id not in nested):
        span.parent_span_id = run.started.span_id if isinstance(span, ev.SpanRecorded) else None
