"""Send a stored run's spans to a collector, with the ids and times that they had."""

from __future__ import annotations

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from harness.cassette.recording import Recording
from harness.core.errors import CassetteError, HarnessError
from harness.telemetry import conventions, otel_providers
from harness.telemetry.conventions import SCOPE
from harness.telemetry.spans import Span, SpanTree
from harness.telemetry.tracing import content_is_wanted, nanoseconds

_BATCH = 256


def export_spans(run: Recording) -> int:
    """Send the spans to where the OTEL_EXPORTER_OTLP_ variables say, and return their number."""
    resource, last_seen = otel_providers.resource(), max(event.time for event in run.events)
    try:
        spans = [_readable(span, run, resource, last_seen) for span in SpanTree(run.events).spans]
    except ValueError:
        raise CassetteError(f"Run {run.id} has trace or span ids that are not hexadecimal.") from None
    exporter = otel_providers.otlp_exporter("TRACES")
    try:
        for start in range(0, len(spans), _BATCH):
            if exporter.export(spans[start : start + _BATCH]) is not SpanExportResult.SUCCESS:
                raise HarnessError(
                    f"The collector took {start:,} of the {len(spans):,} spans of run {run.id}. Check that "
                    "OTEL_EXPORTER_OTLP_ENDPOINT names its OTLP port, and OTEL_EXPORTER_OTLP_HEADERS."
                )
    finally:
        exporter.shutdown()
    return len(spans)


def _readable(span: Span, run: Recording, resource: Resource, last_seen: float) -> ReadableSpan:
    """A span that never ended ends with the recording."""

    def context(span_id: str) -> trace.SpanContext:
        sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
        return trace.SpanContext(int(run.started.trace_id, 16), int(span_id, 16), False, sampled)

    content = conventions.content(span.start, span.end) if content_is_wanted() else {}
    failed = span.status == "error"
    return ReadableSpan(
        span.name,
        context(span.span_id),
        context(span.parent_span_id) if span.parent_span_id else None,
        resource,
        span.attributes | content,
        [Event(f"harness.{m.type}", conventions.of_moment(m), nanoseconds(m.time)) for m in span.moments],
        kind=trace.SpanKind.CLIENT if span.kind == "model" else trace.SpanKind.INTERNAL,
        status=trace.Status(trace.StatusCode.ERROR, span.error) if failed else trace.Status(),
        start_time=nanoseconds(span.started),
        end_time=nanoseconds(span.ended or last_seen),
        instrumentation_scope=InstrumentationScope(SCOPE),
    )
