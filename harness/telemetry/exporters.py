"""The exporters that the standard OTEL_ variables ask for."""

from __future__ import annotations

import logging
import os
from importlib import import_module
from typing import Any, Literal

from harness.core.errors import SetupError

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


def exporters(signal: Signal) -> list[Any]:
    """An OTLP endpoint alone turns export on. An exporter that cannot be had costs a warning that names it."""
    names = os.environ.get(f"OTEL_{signal}_EXPORTER") or ("otlp" if _otlp_setting(signal, "ENDPOINT") else "none")
    built = []
    for name in dict.fromkeys(name.strip() for name in names.lower().split(",")):
        try:
            if name == "otlp":
                built.append(otlp_exporter(signal))
            elif name == "console":
                module, exporter = _CONSOLE[signal]
                built.append(getattr(import_module(module), exporter)())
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
        return getattr(import_module(f"opentelemetry.exporter.otlp.proto.{package}.{module}"), exporter)()
    except Exception as error:
        advice = f"It needs opentelemetry-exporter-otlp-proto-{package} and valid OTEL_ settings."
        raise SetupError(f"Cannot set up OTLP over {protocol}: {error}. {advice}") from None


def _otlp_setting(signal: Signal, name: str) -> str:
    specific, general = f"OTEL_EXPORTER_OTLP_{signal}_{name}", f"OTEL_EXPORTER_OTLP_{name}"
    return (os.environ.get(specific) or os.environ.get(general, "")).strip()


def settings(signal: Signal) -> tuple[str | None, str]:
    """Where a signal is to go. A provider is built anew when this changes."""
    return os.environ.get(f"OTEL_{signal}_EXPORTER"), _otlp_setting(signal, "ENDPOINT")
