"""The spans of some traces as what the conversation builder takes, with each call once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product, takewhile
from operator import attrgetter

from msgspec import structs

from harness.cassette.recording import Recording
from harness.core.jsonio import Json, fingerprint
from harness.core.values import Tokens
from harness.events import SpanRecorded
from harness.formats.base import as_text
from harness.traffic.conversations import ReplySignature
from harness.traffic.observed import Observed, ObservedCall, ObservedSpan
from harness.traffic.otlp.facts import ANSWERS, QUOTES, SpanFacts, SpanKey, combined
from harness.traffic.otlp.reading import SESSION, USER
from harness.traffic.run import ObservedTool, derived_id

_MAX_DEPTH = 200  # also ends a circle of parents
_MAX_MINUTES = 60


@dataclass
class SeenCall:
    """A model call or a tool call, with every span that saw it."""

    id: str
    facts: SpanFacts
    spans: list[SpanKey]
    turn_id: str


class SeenSpans:
    def __init__(self, stored: Sequence[SpanFacts]) -> None:
        """`stored` is in the order of arrival."""
        logs: dict[SpanKey, list[SpanFacts]] = defaultdict(list)
        for log in sorted((each for each in stored if each.kind == "log"), key=attrgetter("time")):
            logs[_key(log)].append(log)
        self._spans = {_key(each): _with_logs(each, logs[_key(each)]) for each in stored if each.kind != "log"}
        self._arrival = {key: number for number, key in enumerate(self._spans)}
        self._identities = _identities_of_traces(stored)
        self.models, self.tools = ([self._call(its) for its in self._same_calls(kind)] for kind in ("model", "tool"))
        self._call_ids = {key: call.id for call in (*self.models, *self.tools) for key in call.spans}

    def observed(self) -> Iterator[Observed]:
        """Without the calls of runs in this home, which have their own cassettes."""
        yield from (_observed_call(call) for call in self.models if not call.facts.run_id)
        yield from map(_observed_tool, self.tools)
        yield from (_observed_span(span) for key, span in self._spans.items() if key not in self._call_ids)

    def parents(self) -> dict[str, str]:
        """The span around each call, by the call's id."""
        return {call.id: call.facts.parent_span_id for call in (*self.models, *self.tools)}

    def owners(self, conversations: Sequence[Sequence[Recording]]) -> dict[SpanKey, str]:
        """The first run of the conversation that took each span."""
        traces = {call.id: call.facts.trace_id for call in self.models}
        taken: dict[str | SpanKey, str] = {}
        for first, run in ((turns[0].id, run) for turns in conversations for run in turns):
            calls = [attempt.request.id for attempt in run.model_attempts]
            taken |= dict.fromkeys([*calls, *(attempt.start.id for attempt in run.tool_attempts)], first)
            others = product({traces[call] for call in calls}, (span.span_id for span in run.all(SpanRecorded)))
            taken |= dict.fromkeys(others, first)
        return {key: taken[name] for key in self._spans if (name := self._call_ids.get(key, key)) in taken}

    def links(self) -> set[tuple[str, float]]:
        """What may tie these spans to those of other traces, each with its time."""
        links = {(f"session {span.tags[SESSION]}", 0.0) for span in self._spans.values() if SESSION in span.tags}
        for call in (call.facts for call in (*self.models, *self.tools)):
            minutes = range(int(call.started // 60), int(call.time // 60) + 1)[:_MAX_MINUTES]
            links |= {(f"{call.kind} {call.id} {minute}", 0.0) for minute in minutes if call.id}
            if SESSION not in call.tags and _has_content(call):
                links |= {(link, call.started) for link in _history_links(call)}
        return links

    def _same_calls(self, kind: str) -> list[list[SpanFacts]]:
        """Two spans saw one call if one wraps only the other, or if they state one id at overlapping times."""
        spans = {key: span for key, span in self._spans.items() if span.kind == kind}
        inner: dict[SpanKey, list[SpanKey]] = defaultdict(list)
        for key, span in spans.items():
            outer = next((above for above in self._above(span) if above.kind in ("model", "tool", "agent")), None)
            if outer and outer.kind == kind and _may_wrap(outer, span):
                inner[_key(outer)].append(key)
        calls: dict[SpanKey, list[SpanFacts]] = {}
        for key, span in spans.items():
            below, depth = key, 0
            while len(inner[below]) == 1 and depth < _MAX_DEPTH:
                below, depth = inner[below][0], depth + 1
            if not inner[below] or kind == "tool":  # a span around several model calls only repeats their usage
                calls.setdefault(below, []).append(span)
        return _joined_by_id(list(calls.values()))

    def _call(self, spans: list[SpanFacts]) -> SeenCall:
        """The outermost span knows most of the program. The first to arrive gives the id, which then never changes."""
        views = sorted(spans, key=lambda span: (span.started, -span.time, _key(span)))
        above = [outer for view in views for outer in self._above(view)]
        context = [SpanFacts(agent=outer.agent, tags=outer.tags) for outer in above]
        facts = combined([*views, *context, SpanFacts(tags=self._identities[views[0].trace_id])])
        if len(views) > 1:
            content = max(views, key=_has_content)
            usage = max((view.usage for view in reversed(views) if view.usage), key=_stated_buckets, default=None)
            facts = structs.replace(facts, messages=content.messages, reply=content.reply or facts.reply, usage=usage)
        first = min(spans, key=lambda span: self._arrival[_key(span)])
        turn_id = next((" ".join(_key(outer)) for outer in above if outer.kind == "agent"), "")
        return SeenCall(facts.attempt_id or derived_id(*_key(first)), facts, [*map(_key, spans)], turn_id)

    def _above(self, span: SpanFacts) -> Iterator[SpanFacts]:
        for _ in range(_MAX_DEPTH):
            if not (parent := self._spans.get((span.trace_id, span.parent_span_id))) or parent is span:
                return
            yield (span := parent)


def _key(facts: SpanFacts) -> SpanKey:
    return facts.trace_id, facts.span_id


def _with_logs(span: SpanFacts, logs: list[SpanFacts]) -> SpanFacts:
    if span.kind != "model" or not logs:
        return span
    return combined([span, SpanFacts(messages=[message for log in logs for message in log.messages]), *logs])


def _identities_of_traces(stored: Sequence[SpanFacts]) -> dict[str, dict[str, str]]:
    """The session and the user of each trace that names only one."""
    named: dict[tuple[str, str], set[str]] = defaultdict(set)
    for facts in stored:
        for tag in facts.tags.keys() & {SESSION, USER}:
            named[facts.trace_id, tag].add(facts.tags[tag])
    identities: dict[str, dict[str, str]] = defaultdict(dict)
    for (trace_id, tag), values in sorted(named.items()):
        if len(values) == 1:
            identities[trace_id][tag] = values.pop()
    return identities


def _may_wrap(outer: SpanFacts, inner: SpanFacts) -> bool:
    if outer.call and inner.call:  # a tool may call other tools
        return outer.call.name == inner.call.name and (outer.id == inner.id or not (outer.id and inner.id))
    return True


def _joined_by_id(calls: list[list[SpanFacts]]) -> list[list[SpanFacts]]:
    """Some servers give every response the same id, so the times must agree too, and so must what was used."""
    joined: list[list[SpanFacts]] = []
    under_way: dict[str, list[list[SpanFacts]]] = defaultdict(list)
    for spans in sorted(calls, key=lambda spans: spans[0].started):
        call = spans[0]
        if stated := next((span.id for span in spans if span.id), ""):
            under_way[stated] = [other for other in under_way[stated] if other[0].time >= call.started]
            if same := next((other for other in under_way[stated] if _agree(other[0], call)), None):
                same += spans
                continue
            under_way[stated].append(spans)
        joined.append(spans)
    return joined


def _agree(one: SpanFacts, other: SpanFacts) -> bool:
    stated = [
        (span.usage and span.usage.output, span.call and span.call.name, span.tags.get(SESSION), span.tags.get(USER))
        for span in (one, other)
    ]
    return all(ours == theirs for ours, theirs in zip(*stated, strict=True) if ours and theirs)


def _stated_buckets(usage: Tokens) -> int:
    return sum(count is not None for count in usage.counts().values())


def _has_content(call: SpanFacts) -> bool:
    """With content turned off, instrumentors still send each message's role."""
    return any(as_text(message["content"]).strip() for message in call.messages)


def _history_links(call: SpanFacts) -> Iterator[str]:
    if call.reply:
        yield from (ANSWERS + digest for digest in _digests(call.messages, [call.reply]))
    end = next((n for n in range(len(call.messages), 0, -1) if call.messages[n - 1]["role"] == "assistant"), 0)
    if reply := [*takewhile(lambda message: message["role"] == "assistant", reversed(call.messages[:end]))]:
        yield from (QUOTES + digest for digest in _digests(call.messages[: end - len(reply)], reply[::-1]))


def _digests(before: list[Json], reply: list[Json]) -> set[str]:
    """Of a reply with all that the user had said, and with only the message before it, since histories get cut."""
    signature = ReplySignature.of("openai", reply)
    said = [as_text(message["content"]).strip() for message in before if message["role"] == "user"]
    last = [] if signature.has_call_ids else [as_text(message["content"]).strip() for message in before[-1:]]
    return {fingerprint([signature.key, [call.id for call in signature.calls], words]) for words in (said, last)}


def _observed_call(call: SeenCall) -> ObservedCall:
    facts = call.facts
    has_system_message = any(message["role"] == "system" for message in facts.messages[:1])
    return ObservedCall(
        id=call.id,
        started=facts.started,
        ended=facts.time,
        provider=facts.provider,
        model=str(facts.params.get("model") or facts.model),
        response_model=facts.model,
        response_id=facts.id,
        system=None if has_system_message else facts.system or None,
        tools=facts.tools,
        params=facts.params,
        messages=facts.messages if _has_content(facts) else None,
        reply=facts.reply,
        stop_reason=facts.stop_reason or None,
        failure=facts.failure,
        usage=facts.usage,
        agent=facts.name or facts.agent or facts.service,
        source=facts.source,
        session_id=facts.tags.get(SESSION, ""),
        user_id=facts.tags.get(USER, ""),
        turn_id=call.turn_id,
        tags=facts.tags,
        trace_id=facts.trace_id,
        span_id=facts.span_id,
    )


def _observed_tool(tool: SeenCall) -> ObservedTool:
    facts = tool.facts
    assert facts.call
    return ObservedTool(
        id=tool.id,
        call=facts.call,
        result=facts.result,
        started=facts.started,
        ended=facts.time,
        trace_id=facts.trace_id,
        span_id=facts.span_id,
    )


def _observed_span(span: SpanFacts) -> ObservedSpan:
    attributes = span.attributes | ({"harness.unread": span.unread} if span.unread else {})
    recorded = SpanRecorded(span.span_name, span.span_id, span.parent_span_id or None, span.started, time=span.time)
    recorded.status, recorded.attributes = "error" if span.failure else "ok", attributes
    return ObservedSpan(span.trace_id, recorded)
