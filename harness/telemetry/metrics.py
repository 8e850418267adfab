"""The GenAI client metrics: tokens and duration for each model call."""

from __future__ import annotations

from functools import cache

from opentelemetry.metrics import Histogram, MeterProvider

from harness.events import Event, ModelFinished
from harness.telemetry import conventions, otel_providers
from harness.telemetry.spans import Span
from harness.telemetry.tool_spans import SCOPE

# The bucket boundaries that the conventions advise.
_TOKEN_BUCKETS = [4**power for power in range(14)]
_SECOND_BUCKETS = [0.01 * 2**power for power in range(14)]


class Metrics:
    def __init__(self) -> None:
        self._provider = otel_providers.meter_provider()

    def observe(self, event: Event, span: Span) -> None:
        if not (self._provider and isinstance(event, ModelFinished)) or event.copied:
            return
        usage, duration = _histograms(self._provider)
        labels = {name: span.attributes[name] for name in conventions.METRIC_ATTRIBUTES if name in span.attributes}
        duration.record(max(0.0, event.time - span.started), labels)
        tokens = event.tokens
        if tokens.input is not None:
            usage.record(tokens.all_input, labels | {conventions.TOKEN_TYPE: "input"})
        if tokens.output is not None:
            usage.record(tokens.output, labels | {conventions.TOKEN_TYPE: "output"})


@cache
def _histograms(provider: MeterProvider) -> tuple[Histogram, Histogram]:
    create = provider.get_meter(SCOPE).create_histogram
    return (
        create(conventions.TOKEN_METRIC, "{token}", "Tokens used", explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS),
        create(conventions.DURATION_METRIC, "s", "Call duration", explicit_bucket_boundaries_advisory=_SECOND_BUCKETS),
    )
