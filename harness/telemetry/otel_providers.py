"""Whose OpenTelemetry providers to use: the host application's if it has set any, else our own."""

from __future__ import annotations

import atexit
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from opentelemetry import logs, metrics, trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult

from harness.telemetry import tool_spans
from harness.telemetry.exporters import exporters, settings

FLUSH_SECONDS = 3.0  # the longest that a dead collector delays the end of a process

_shutdowns: list[Callable[[], object]] = []
_lock = threading.Lock()


def tracer_provider() -> trace.TracerProvider | None:
    """None if nothing would export a span. Stored spans come from the events, and need no provider."""
    host = trace.get_tracer_provider()
    with _lock:
        if isinstance(host, trace.ProxyTracerProvider):
            wanted = settings("TRACES")
            return _own_tracer_provider(wanted) if any(wanted) else None
        if isinstance(host, TracerProvider):
            tool_spans.listen_to(host)
        return host


def provide_for(tool_code: Callable[..., Any]) -> None:
    """A tool's own spans need a global provider. A process can set only one, so we set ours only for such a tool."""
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider) and tool_spans.uses_tracing(tool_code):
        with _lock:
            if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
                trace.set_tracer_provider(_own_tracer_provider(settings("TRACES")))


def meter_provider() -> metrics.MeterProvider | None:
    host = metrics.get_meter_provider()
    if not _is_placeholder(host):
        return host
    with _lock:
        return _own_meter_provider(settings("METRICS"))


def logger_provider() -> logs.LoggerProvider | None:
    host = logs.get_logger_provider()
    if not _is_placeholder(host):
        return host
    with _lock:
        return _own_logger_provider(settings("LOGS"))


def resource() -> Resource:
    named = "OTEL_SERVICE_NAME" in os.environ or "service.name" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
    return Resource.create({} if named else {"service.name": "harness"})


@cache
def _own_tracer_provider(*_settings: object) -> TracerProvider:
    provider = TracerProvider(resource=resource(), shutdown_on_exit=False)
    provider.sampler = _AlwaysRecord(provider.sampler)
    for exporter in exporters("TRACES"):
        provider.add_span_processor(processor := BatchSpanProcessor(exporter))
        _shut_down_at_exit(processor.shutdown)
    tool_spans.listen_to(provider)
    return provider


@cache
def _own_meter_provider(*_settings: object) -> metrics.MeterProvider | None:
    if not (wanted := exporters("METRICS")):
        return None
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

    provider = MeterProvider(list(map(PeriodicExportingMetricReader, wanted)), resource(), shutdown_on_exit=False)
    _shut_down_at_exit(provider.shutdown)
    return provider


@cache
def _own_logger_provider(*_settings: object) -> logs.LoggerProvider | None:
    if not (wanted := exporters("LOGS")):
        return None
    from opentelemetry.sdk.logs import LoggerProvider
    from opentelemetry.sdk.logs.export import BatchLogRecordProcessor

    provider = LoggerProvider(resource(), shutdown_on_exit=False)
    for exporter in wanted:
        provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
    _shut_down_at_exit(provider.shutdown)
    return provider


def _is_placeholder(provider: object) -> bool:
    """The API's stand-ins for a meter or logger provider have no public names."""
    return type(provider).__name__.lstrip("_").startswith("Proxy")


def _shut_down_at_exit(shutdown: Callable[[], object]) -> None:
    if not _shutdowns:
        atexit.register(_flush)
    _shutdowns.append(shutdown)


def _flush() -> None:
    give_up = time.monotonic() + FLUSH_SECONDS
    threads = [threading.Thread(target=shutdown, daemon=True) for shutdown in _shutdowns]
    with suppress(RuntimeError):  # early Python 3.12 starts no thread this late
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(give_up - time.monotonic())


class _AlwaysRecord(Sampler):
    """Sampling decides what is exported, never what is stored. The SDK's own such sampler loses attributes."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def should_sample(self, *args: Any, **kwargs: Any) -> SamplingResult:
        result = self._sampler.should_sample(*args, **kwargs)
        if result.decision is not Decision.DROP:
            return result
        return SamplingResult(Decision.RECORD_ONLY, args[4] if len(args) > 4 else None, result.trace_state)

    def get_description(self) -> str:
        return f"AlwaysRecord{{{self._sampler.get_description()}}}"
