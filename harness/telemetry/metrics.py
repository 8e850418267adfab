"""Metrics: the GenAI client histograms for each model call, and counters for what someone may want an alert on."""

from __future__ import annotations

from functools import lru_cache

from opentelemetry.metrics import MeterProvider

from harness.core.jsonio import Json
from harness.events import ApprovalDecided, Event, LimitHit, ModelFinished, Warned
from harness.telemetry import conventions, otel_providers
from harness.telemetry.conventions import SCOPE
from harness.telemetry.spans import Span

# The bucket boundaries that the conventions advise.
_TOKEN_BUCKETS = [4**power for power in range(14)]
_SECOND_BUCKETS = [0.01 * 2**power for power in range(14)]


class Metrics:
    def __init__(self, provider: MeterProvider) -> None:
        meter = provider.get_meter(SCOPE)
        self._tokens = meter.create_histogram(
            conventions.TOKEN_METRIC, "{token}", "Tokens used", explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS
        )
        self._duration = meter.create_histogram(
            conventions.DURATION_METRIC, "s", "Call duration", explicit_bucket_boundaries_advisory=_SECOND_BUCKETS
        )
        self._unpriced = meter.create_counter("harness.unpriced_calls", "{call}", "Calls whose cost is not all known")
        self._limit_hits = meter.create_counter("harness.limit_hits", "{stop}", "Steps that a limit stopped")
        self._warnings = meter.create_counter("harness.warnings", "{warning}", "Warnings, as at 80% of a daily cap")
        self._approvals = meter.create_counter("harness.approvals", "{call}", "Waiting calls that were settled")

    def observe(self, event: Event, span: Span) -> None:
        if event.copied:
            return
        match event:
            case ModelFinished():
                self._model_call(event, span)
            case LimitHit():
                self._limit_hits.add(1, _agent(span) | {"harness.limit": event.limit} | conventions.of_tags(event.tags))
            case Warned():
                self._warnings.add(1, _agent(span) | {"harness.kind": event.kind} | conventions.of_tags(event.tags))
            case ApprovalDecided():
                decision = "superseded" if event.superseded_by else "approved" if event.approved else "denied"
                self._approvals.add(1, _agent(span) | {"harness.decision": decision})

    def _model_call(self, result: ModelFinished, span: Span) -> None:
        labels = {name: span.attributes[name] for name in conventions.METRIC_ATTRIBUTES if name in span.attributes}
        self._duration.record(max(0.0, result.time - span.started), labels)
        tokens = result.tokens
        if tokens.input is not None:
            self._tokens.record(tokens.all_input, labels | {conventions.TOKEN_TYPE: "input"})
        if tokens.output is not None:
            self._tokens.record(tokens.output, labels | {conventions.TOKEN_TYPE: "output"})
        if span.unpriced_calls:
            self._unpriced.add(1, labels)


def current_metrics() -> Metrics | None:
    """None if nothing collects them."""
    provider = otel_providers.meter_provider()
    return _metrics_of(provider) if provider else None


_metrics_of = lru_cache(maxsize=8)(Metrics)


def _agent(span: Span) -> Json:
    return {conventions.AGENT_NAME: span.attributes[conventions.AGENT_NAME]}
