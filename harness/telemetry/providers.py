"""Whose OpenTelemetry providers to use: the host application's if it has set any, else our own."""

from __future__ import annotations

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult

from harness.telemetry import tool_spans

FLUSH_SECONDS = 3.0  # the longest that a dead collector delays the end of a process

_EXPORTERS = {"TRACES": ("trace_exporter", "OTLPSpanExporter"), "METRICS": ("metric_exporter", "OTLPMetricExporter")}
_shutdowns: list[Callable[[], object]] = []
_lock = threading.Lock()


def tracer_provider() -> trace.TracerProvider:
    host = trace.get_tracer_provider()
    with _lock:
        if isinstance(host, trace.ProxyTracerProvider):
            own = _own_tracer_provider(_endpoint("TRACES"))
            tool_spans.stand_in_until_the_host_has_one(own)
            return own
        if isinstance(host, TracerProvider):
            tool_spans.listen_to(host)
        return host


def meter_provider() -> metrics.MeterProvider | None:
    host = metrics.get_meter_provider()
    if not type(host).__name__.startswith("_Proxy"):  # the API has no public name for its placeholder
        return host
    with _lock:
        return _own_meter_provider(_endpoint("METRICS"))


def resource() -> Resource:
    named = "OTEL_SERVICE_NAME" in os.environ or "service.name" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
    return Resource.create({} if named else {"service.name": "harness"})


def _endpoint(signal: str) -> str | None:
    if os.environ.get(f"OTEL_{signal}_EXPORTER") == "none":
        return None
    return _otlp_setting(signal, "ENDPOINT")


def _otlp_setting(signal: str, name: str) -> str | None:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")


def _exporter(signal: str) -> Any:
    transport = "grpc" if _otlp_setting(signal, "PROTOCOL") == "grpc" else "http"
    module, name = _EXPORTERS[signal]
    try:
        return getattr(import_module(f"opentelemetry.exporter.otlp.proto.{transport}.{module}"), name)()
    except Exception as error:
        advice = f"It needs opentelemetry-exporter-otlp-proto-{transport} and valid OTEL_ settings."
        logging.getLogger("harness").warning("OTLP export of %s is off: %s. %s", signal.lower(), error, advice)
        return None


@cache
def _own_tracer_provider(endpoint: str | None) -> TracerProvider:
    provider = TracerProvider(resource=resource(), shutdown_on_exit=False)
    provider.sampler = _AlwaysRecord(provider.sampler)
    if endpoint and (exporter := _exporter("TRACES")):
        provider.add_span_processor(BatchSpanProcessor(exporter))
        _shut_down_at_exit(provider.shutdown)
    tool_spans.listen_to(provider)
    return provider


@cache
def _own_meter_provider(endpoint: str | None) -> metrics.MeterProvider | None:
    if not (endpoint and (exporter := _exporter("METRICS"))):
        return None
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

    provider = MeterProvider([PeriodicExportingMetricReader(exporter)], resource(), shutdown_on_exit=False)
    _shut_down_at_exit(provider.shutdown)
    return provider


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
    """Sampling decides what is exported, never what is stored."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def should_sample(self, *args: Any, **kwargs: Any) -> SamplingResult:
        result = self._sampler.should_sample(*args, **kwargs)
        if result.decision is not Decision.DROP:
            return result
        return SamplingResult(Decision.RECORD_ONLY, args[4] if len(args) > 4 else None, result.trace_state)

    def get_description(self) -> str:
        return f"AlwaysRecord{{{self._sampler.get_description()}}}"
