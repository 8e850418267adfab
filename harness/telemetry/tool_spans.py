"""Catch the spans that a tool's own code opens, so that they reach the cassette."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider

from harness.core.jsonio import well_formed
from harness.events import Sink, SpanRecorded
from harness.telemetry.conventions import SCOPE

running_tool: ContextVar[tuple[str, Sink] | None] = ContextVar(
    "running_tool", default=None
)  # its address, and where its spans go


@cache
def listen_to(provider: TracerProvider) -> None:
    provider.add_span_processor(_Listener())


def uses_tracing(tool_code: Callable[..., Any]) -> bool:
    """Whether a tool, or the module that it is in, imports OpenTelemetry's tracing or holds a tracer."""
    function = inspect.unwrap(getattr(tool_code, "func", tool_code))
    if not (code := getattr(function, "__code__", None)):
        return False
    return "opentelemetry" in code.co_names or any(
        value is trace or value is trace.get_tracer or type(value) is trace.ProxyTracer
        for value in list(function.__globals__.values())
    )


class _Listener(SpanProcessor):
    def __init__(self) -> None:
        self._open: dict[int, tuple[str, Sink]] = {}

    def on_start(self, span: Span, parent_context: Any = None) -> None:
        is_ours = span.instrumentation_scope and span.instrumentation_scope.name == SCOPE
        if (tool := running_tool.get()) and not is_ours:
            self._open[span.context.span_id] = tool

    def on_end(self, span: ReadableSpan) -> None:
        if not (span.context and (tool := self._open.pop(span.context.span_id, None))):
            return
        at, emit = tool
        attributes = {key: _plain(value) for key, value in (span.attributes or {}).items()}
        emit(
            SpanRecorded(
                well_formed(span.name),
                trace.format_span_id(span.context.span_id),
                trace.format_span_id(span.parent.span_id) if span.parent else None,
                (span.start_time or 0) / 1e9,
                "ok" if span.status.is_ok else "error",
                well_formed(attributes),
                at=at,
                time=(span.end_time or 0) / 1e9,
            )
        )


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return value if isinstance(value, str | int | float) else str(value)
