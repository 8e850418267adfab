"""Mirror a run's spans in OpenTelemetry as they happen. Its ids become ours, so they are the same everywhere."""

from __future__ import annotations

import os

from opentelemetry import trace
from opentelemetry.context import Context

from harness.core.jsonio import Json
from harness.events import ApprovalDecided, Event, RunStarted
from harness.telemetry import conventions, otel_providers
from harness.telemetry.conventions import SCOPE
from harness.telemetry.spans import Span


def content_is_wanted() -> bool:
    setting = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return setting.lower() in ("true", "1", "span_only", "span_and_event")


class Tracer:
    def __init__(self, run: RunStarted | None = None) -> None:
        """`run` is the start of a run which goes on."""
        provider = otel_providers.tracer_provider()
        self._tracer = provider.get_tracer(SCOPE) if provider else trace.NoOpTracer()
        self._is_on = provider is not None
        self._with_content = content_is_wanted()
        self._run = run
        self._open: dict[str, trace.Span] = {}

    def observe(self, event: Event, span: Span) -> None:
        if span.kind == "own":
            return  # its code has exported it already
        if event is span.start:
            if isinstance(event, RunStarted):
                self._run = event
            if self._is_on or event is self._run:  # which may join its caller's trace
                self._start(span)
        elif live := self._open.get(span.span_id):
            if event is span.end:
                self._end(span, live)
            else:
                live.add_event(f"harness.{event.type}", conventions.of_moment(event), nanoseconds(event.time))
        elif isinstance(event, ApprovalDecided) and event.superseded_by and self._run:  # its span has ended
            emit_event(f"harness.{event.type}", self._run, span.span_id, conventions.of_moment(event))

    def context_of(self, span_id: str) -> Context:
        """A context in which that span is the current one."""
        assert self._run
        return trace.set_span_in_context(self._open.get(span_id) or span_by_id(self._run, span_id))

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].end()

    def _start(self, span: Span) -> None:
        event = span.start
        context = None if isinstance(event, RunStarted) else self.context_of(span.parent_span_id or "")
        outer = trace.get_current_span(context).get_span_context()
        kind = trace.SpanKind.CLIENT if span.kind == "model" else trace.SpanKind.INTERNAL
        live = self._tracer.start_span(span.name, context, kind, span.attributes, start_time=nanoseconds(span.started))
        ids = live.get_span_context()
        has_own_id = ids.is_valid and ids.span_id != outer.span_id  # a tracer that is off hands back the parent
        if has_own_id:
            span.span_id = event.span_id = trace.format_span_id(ids.span_id)  # type: ignore[attr-defined]
            self._open[span.span_id] = live
        if isinstance(event, RunStarted):
            if ids.is_valid:
                event.trace_id, event.sampled = trace.format_trace_id(ids.trace_id), ids.trace_flags.sampled
            if outer.is_valid:
                span.parent_span_id = event.parent_span_id = trace.format_span_id(outer.span_id)

    def _end(self, span: Span, live: trace.Span) -> None:
        del self._open[span.span_id]
        live.set_attributes(span.end_attributes)
        if self._with_content:
            live.set_attributes(conventions.content(span.start, span.end))
        if span.error:
            live.set_status(trace.StatusCode.ERROR, span.error)
        live.end(nanoseconds(span.ended or span.started))


def emit_event(name: str, run: RunStarted, span_id: str, attributes: Json) -> None:
    """An event about a span that has ended. It travels as a log record."""
    if provider := otel_providers.logger_provider():
        context = trace.set_span_in_context(span_by_id(run, span_id))
        provider.get_logger(SCOPE).emit(event_name=name, context=context, attributes=attributes)


def span_by_id(run: RunStarted, span_id: str) -> trace.Span:
    """A span that has ended, or that another process opened."""
    flags = trace.TraceFlags(trace.TraceFlags.SAMPLED if run.sampled else trace.TraceFlags.DEFAULT)
    return trace.NonRecordingSpan(trace.SpanContext(int(run.trace_id, 16), int(span_id, 16), True, flags))


def nanoseconds(seconds: float) -> int:
    return round(seconds * 1e6) * 1000
