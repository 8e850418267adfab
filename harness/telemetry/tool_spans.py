"""Catch the spans that a tool's own code opens, so that they reach the cassette."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider

from harness.core.jsonio import well_formed
from harness.events import Sink, SpanRecorded

SCOPE = "harness"

running_tool: ContextVar[tuple[str, Sink] | None] = ContextVar("running_tool", default=None)  # its address


@cache
def listen_to(provider: TracerProvider) -> None:
    provider.add_span_processor(_Listener())


def stand_in_until_the_host_has_one(own: TracerProvider) -> None:
    """Make `trace.get_tracer` work inside tools.

    `set_tracer_provider` works once in a process, and that once is the host's. So this sets the variable behind it.
    """
    trace._TRACER_PROVIDER = _STAND_IN
    _STAND_IN.own = own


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


class _StandIn(trace.ProxyTracerProvider):
    """Still a proxy, so that libraries which look for a real provider before setting theirs find none."""

    own: TracerProvider

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        return _StandInTracer(args, kwargs)


class _StandInTracer(trace.Tracer):
    """Chooses anew for each span, since its holder may keep it until long after the host has set a provider."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._args, self._kwargs = args, kwargs

    def _tracer(self) -> trace.Tracer:
        provider = trace.get_tracer_provider()
        if isinstance(provider, trace.ProxyTracerProvider):
            provider = _STAND_IN.own if running_tool.get() else trace.NoOpTracerProvider()
        return provider.get_tracer(*self._args, **self._kwargs)

    def start_span(self, *args: Any, **kwargs: Any) -> trace.Span:
        return self._tracer().start_span(*args, **kwargs)

    @contextmanager
    def start_as_current_span(self, *args: Any, **kwargs: Any) -> Iterator[trace.Span]:  # type: ignore[override]
        with self._tracer().start_as_current_span(*args, **kwargs) as span:
            yield span


_STAND_IN = _StandIn()
