"""Whose OpenTelemetry providers to use: the host application's if it has set any, else our own.

Our own providers get the exporters that the standard OTEL_ variables ask for.
"""

from __future__ import annotations

import atexit
import logging
import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, cast

from opentelemetry import metrics, trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult

from harness.core.errors import SetupError
from harness.telemetry import tool_spans

if TYPE_CHECKING:
    from opentelemetry import logs

FLUSH_SECONDS = 3.0  # the longest that a dead collector delays the end of a process

_shutdowns: list[Callable[[], object]] = []
_lock = threading.Lock()

Signal = Literal["TRACES", "METRICS", "LOGS"]

_OTLP_PACKAGES = {"http/protobuf": "http", "grpc": "grpc"}  # by protocol
_OTLP = {
    "TRACES": ("trace_exporter", "OTLPSpanExporter"),
    "METRICS": ("metric_exporter", "OTLPMetricExporter"),
    "LOGS": ("log_exporter", "OTLPLogExporter"),
}
_CONSOLE = {
    "TRACES": ("opentelemetry.sdk.trace.export", "ConsoleSpanExporter"),
    "METRICS": ("opentelemetry.sdk.metrics.export", "ConsoleMetricExporter"),
    "LOGS": ("opentelemetry.sdk.logs.export", "ConsoleLogRecordExporter"),
}


def tracer_provider() -> trace.TracerProvider | None:
    """None if nothing would export a span. Stored spans come from the events, and need no provider."""
    host = trace.get_tracer_provider()
    with _lock:
        if isinstance(host, trace.ProxyTracerProvider):
            wanted = _settings("TRACES")
            return _own_tracer_provider(wanted) if any(wanted) else None
        if isinstance(host, TracerProvider):
            tool_spans.listen_to(host)
        return host


def provide_for(tool_code: Callable[..., Any]) -> None:
    """A tool's own spans need a global provider. A process can set only one, so we set ours only for such a tool."""
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider) and tool_spans.uses_tracing(tool_code):
        with _lock:
            if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
                trace.set_tracer_provider(_own_tracer_provider(_settings("TRACES")))


def meter_provider() -> metrics.MeterProvider | None:
    host = metrics.get_meter_provider()
    if not _is_placeholder(host):
        return host
    with _lock:
        return _own_meter_provider(_settings("METRICS"))


def logger_provider() -> logs.LoggerProvider | None:
    host: logs.LoggerProvider = _import("opentelemetry.logs").get_logger_provider()
    if not _is_placeholder(host):
        return host
    with _lock:
        return _own_logger_provider(_settings("LOGS"))


def resource() -> Resource:
    named = "OTEL_SERVICE_NAME" in os.environ or "service.name" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
    return Resource.create({} if named else {"service.name": "harness"})


@cache
def _own_tracer_provider(*_key: object) -> TracerProvider:
    provider = TracerProvider(resource=resource(), shutdown_on_exit=False)
    provider.sampler = _AlwaysRecord(provider.sampler)
    for exporter in _exporters("TRACES"):
        provider.add_span_processor(processor := BatchSpanProcessor(exporter))
        _shut_down_at_exit(processor.shutdown)
    tool_spans.listen_to(provider)
    return provider


@cache
def _own_meter_provider(*_key: object) -> metrics.MeterProvider | None:
    if not (wanted := _exporters("METRICS")):
        return None
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

    provider = MeterProvider(list(map(PeriodicExportingMetricReader, wanted)), resource(), shutdown_on_exit=False)
    _shut_down_at_exit(provider.shutdown)
    return provider


@cache
def _own_logger_provider(*_key: object) -> logs.LoggerProvider | None:
    if not (wanted := _exporters("LOGS")):
        return None
    sdk, export = _import("opentelemetry.sdk.logs"), _import("opentelemetry.sdk.logs.export")
    provider = sdk.LoggerProvider(resource(), shutdown_on_exit=False)
    for exporter in wanted:
        provider.add_log_record_processor(export.BatchLogRecordProcessor(exporter))
    _shut_down_at_exit(provider.shutdown)
    return cast("logs.LoggerProvider", provider)


@cache
def _import(module: str) -> ModuleType:
    """Before OpenTelemetry 1.46, the names of the modules for logs began with an underscore."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        return import_module(re.sub(r"\.(?=log)", "._", module))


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


def _exporters(signal: Signal) -> list[Any]:
    """An OTLP endpoint alone turns export on. An exporter that cannot be had costs a warning that names it."""
    names = os.environ.get(f"OTEL_{signal}_EXPORTER") or ("otlp" if _otlp_setting(signal, "ENDPOINT") else "none")
    built = []
    for name in dict.fromkeys(name.strip() for name in names.lower().split(",")):
        try:
            if name == "otlp":
                built.append(otlp_exporter(signal))
            elif name == "console":
                module, exporter = _CONSOLE[signal]
                built.append(getattr(_import(module), exporter)())
            elif name not in ("none", ""):
                raise SetupError(f"OTEL_{signal}_EXPORTER names {name!r}. Use otlp, console or none.")
        except SetupError as error:
            logging.getLogger("harness").warning("The %s export of %s is off. %s", name, signal.lower(), error)
    return built


def otlp_exporter(signal: Signal) -> Any:
    protocol = _otlp_setting(signal, "PROTOCOL") or "http/protobuf"
    if protocol not in _OTLP_PACKAGES:
        raise SetupError(f"The OTLP protocol {protocol!r} is not supported. Use http/protobuf or grpc.")
    package, (module, exporter) = _OTLP_PACKAGES[protocol], _OTLP[signal]
    try:
        return getattr(_import(f"opentelemetry.exporter.otlp.proto.{package}.{module}"), exporter)()
    except Exception as error:
        advice = f"It needs opentelemetry-exporter-otlp-proto-{package} and valid OTEL_ settings."
        raise SetupError(f"Cannot set up OTLP over {protocol}: {error}. {advice}") from None


def _otlp_setting(signal: Signal, name: str) -> str:
    specific, general = f"OTEL_EXPORTER_OTLP_{signal}_{name}", f"OTEL_EXPORTER_OTLP_{name}"
    return (os.environ.get(specific) or os.environ.get(general, "")).strip()


def _settings(signal: Signal) -> tuple[str | None, str]:
    """Where a signal is to go. A provider is built anew when this changes."""
    return os.environ.get(f"OTEL_{signal}_EXPORTER"), _otlp_setting(signal, "ENDPOINT")
