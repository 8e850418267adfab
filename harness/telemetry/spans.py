"""A run's events as a tree of spans. Live tracing, the database, `show` and exports all get theirs from here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from harness import events as ev
from harness.cassette.calls import ModelAttempt
from harness.core import address
from harness.core.jsonio import Json
from harness.core.values import Tokens, sum_known
from harness.telemetry import conventions

Kind = Literal["agent", "model", "tool", "own"]  # "own" is opened by a tool's own code

MOMENTS = (
    ev.ApprovalAsked | ev.ApprovalDecided | ev.LimitHit | ev.Nudged | ev.AnswerJudged | ev.Compacted
    | ev.ThinkingDropped | ev.ToolsListed | ev.Warned
)  # fmt: skip


@dataclass(slots=True, eq=False)
class Span:
    kind: Kind
    name: str
    span_id: str
    parent_span_id: str | None
    started: float
    attributes: Json
    start: ev.Event = field(repr=False)
    end: ev.Event | None = field(default=None, repr=False)  # None if it is under way, or the process died in it
    ended: float | None = None
    end_attributes: Json = field(default_factory=dict, repr=False)  # those of `attributes` that came with the end
    moments: list[ev.Event] = field(default_factory=list, repr=False)  # decisions made during an agent's span
    spent: list[ModelAttempt] = field(default_factory=list, repr=False)  # those that ended in it or below it

    @property
    def status(self) -> Literal["ok", "error", "unfinished"]:
        if self.end is None:
            return "unfinished"
        failed = self.end.status == "error" if isinstance(self.end, ev.SpanRecorded) else self.error is not None
        return "error" if failed else "ok"

    @property
    def error(self) -> str | None:
        return self.attributes.get(conventions.ERROR_TYPE)

    @property
    def duration_ms(self) -> float | None:
        return None if self.ended is None else max(0.0, self.ended - self.started) * 1e3

    @property
    def tokens(self) -> Tokens:
        return Tokens.sum(attempt.tokens for attempt in self.spent)

    @property
    def cost_usd(self) -> float | None:
        known: float | None = sum_known(attempt.cost_usd for attempt in self.spent)
        return known and round(known, 12)

    @property
    def unpriced_calls(self) -> int:
        return sum(attempt.is_unpriced for attempt in self.spent)


class SpanTree:
    """Takes one run's events in order, so that it serves a run that is under way.

    It looks up only the spans that are still open. A `Recording` is a snapshot, and would be built anew for each event.
    """

    def __init__(self, events: Iterable[ev.Event] = ()) -> None:
        self.spans: list[Span] = []  # the first is the run's own
        self._agents: dict[str, Span] = {}  # the open ones, by address
        self._tools: dict[str, Span] = {}
        self._calls: dict[str, Span] = {}  # open model and tool attempts, by id
        self._run: Span | None = None  # the run's own, or that of its latest resume
        self._common: Json = {}
        self._of_params: dict[int, Json] = {}  # by the object that a run's requests share, which its spans keep alive
        for event in events:
            self.add(event)

    def add(self, event: ev.Event) -> Span | None:
        """The span that the event opens, closes or happens in."""
        match event:
            case ev.ModelRequested():
                if id(event.params) not in self._of_params:
                    self._of_params[id(event.params)] = conventions.of_params(event)
                attributes = conventions.of_request(event) | self._of_params[id(event.params)]
                span = self._open("model", f"chat {event.model}", event, attributes)
                self._calls[event.id] = span
                return span
            case ev.ModelFinished() if event.id in self._calls:
                span = self._calls.pop(event.id)
                assert isinstance(span.start, ev.ModelRequested)
                for payer in () if event.copied else (span, *self._around(event.at)):
                    payer.spent.append(ModelAttempt(span.start, event))
                return _close(span, event, conventions.of_response(span.start, event))
            case ev.ToolStarted():
                span = self._open("tool", f"execute_tool {event.call.name}", event, conventions.of_tool(event))
                self._calls[event.id] = self._tools[event.at] = span
                return span
            case ev.ToolFinished() if event.id in self._calls:
                self._tools.pop(event.at, None)
                return _close(self._calls.pop(event.id), event, conventions.of_tool_end(event))
            case ev.AgentStarted() | ev.RunResumed():
                return self._open_agent(event)
            case ev.AgentEnded() if event.at in self._agents:
                span = self._agents.pop(event.at)
                totals = span.tokens, span.cost_usd, span.unpriced_calls
                return _close(span, event, conventions.of_agent_end(event, *totals))
            case ev.RunEnded() if self._run:  # the run had ended as waiting, and a later turn superseded it
                self._run.attributes |= {"harness.status": event.status, "harness.reason": event.reason}
                return self._run
            case ev.SpanRecorded():
                ids = event.span_id, event.parent_span_id
                self.spans.append(
                    Span("own", event.name, *ids, event.started, event.attributes, event, event, event.time)
                )
                return self.spans[-1]
        if isinstance(event, MOMENTS) and (inside := self._innermost_agent(event.at) or self._run):
            inside.moments.append(event)
            return inside
        return None

    def walk(self) -> Iterator[tuple[int, Span]]:
        """Each span with its depth, parents first and siblings by start."""
        known = {span.span_id for span in self.spans}
        children: dict[str | None, list[Span]] = {}
        for span in sorted(self.spans[1:], key=lambda span: span.started):
            parent = span.parent_span_id if span.parent_span_id in known else self.spans[0].span_id
            children.setdefault(parent, []).append(span)
        stack = [(0, span) for span in self.spans[:1]]
        while stack:
            depth, span = stack.pop()
            yield depth, span
            stack += [(depth + 1, child) for child in reversed(children.pop(span.span_id, []))]

    def _open_agent(self, event: ev.AgentStarted | ev.RunResumed) -> Span:
        if isinstance(event, ev.RunStarted):
            self._common = conventions.of_run(event)
        if isinstance(event, ev.AgentStarted):
            span = self._open("agent", f"invoke_agent {event.agent}", event, conventions.of_agent(event))
        else:
            first = self.spans[0]
            assert isinstance(first.start, ev.RunStarted)
            self._agents, self._tools = {"": first}, {}  # whatever was open died with its process
            span = self._open("agent", first.name, event, conventions.of_agent(first.start) | {"harness.resumed": True})
        self._agents[event.at] = span
        self._run = self._run if event.at else span
        return span

    def _open(
        self,
        kind: Kind,
        name: str,
        event: ev.AgentStarted | ev.RunResumed | ev.ModelRequested | ev.ToolStarted,
        attributes: Json,
    ) -> Span:
        parent_id = getattr(event, "parent_span_id", None)  # a run may state one, and so may the call of a trace
        if not isinstance(event, ev.RunStarted) and (event.copied or not parent_id):
            around = self._around(event.at) if kind == "agent" else self._around(address.parent(event.at))
            parent_id = next(around, self.spans[0]).span_id
        attributes |= self._common | ({"harness.copied": True} if event.copied else {})
        self.spans.append(Span(kind, name, event.span_id, parent_id, event.time, attributes, event))
        return self.spans[-1]

    def _around(self, at: str) -> Iterator[Span]:
        """The open agent and tool spans that hold an address, innermost first."""
        while True:
            yield from (spans[at] for spans in (self._agents, self._tools) if at in spans)
            if not at:
                return
            at = address.parent(at)

    def _innermost_agent(self, at: str) -> Span | None:
        return next((span for span in self._around(at) if span.kind == "agent"), None)


def _close(span: Span, event: ev.Event, attributes: Json) -> Span:
    span.end, span.ended, span.end_attributes = event, event.time, attributes
    span.attributes |= attributes
    return span
