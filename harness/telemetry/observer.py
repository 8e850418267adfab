"""One run's spans, metrics and logs. Whatever fails in them costs a warning, and never the run."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from opentelemetry import context

from harness.core.home import Home
from harness.events import Event, RunStarted, Sink
from harness.telemetry.logs import Logs
from harness.telemetry.metrics import current_metrics
from harness.telemetry.otel_providers import provide_for
from harness.telemetry.spans import Span, SpanTree
from harness.telemetry.tool_spans import running_tool
from harness.telemetry.tracing import Tracer


class Observer:
    def __init__(self, home: Home, run_id: str, earlier: Sequence[Event] = ()) -> None:
        """`earlier` holds the events so far of a run that is being resumed."""
        started = next((event for event in earlier if isinstance(event, RunStarted)), None)
        self._tree = SpanTree(earlier)
        self._tracer = Tracer(started)
        self._logs = Logs(home, run_id, started.trace_id if started else "")
        # Tracing is first, since it settles the ids.
        self._listeners: dict[str, Callable[[Event, Span], None]] = {
            "spans": self._tracer.observe,
            "logs": self._logs.observe,
        }
        if metrics := current_metrics():
            self._listeners["metrics"] = metrics.observe

    def observe(self, event: Event) -> None:
        if span := self._tree.add(event):
            for name, listener in list(self._listeners.items()):
                try:
                    listener(event, span)
                except Exception as error:
                    del self._listeners[name]
                    logging.getLogger("harness").warning("Run %s goes on without %s: %s", event.run_id, name, error)

    @contextmanager
    def inside(
        self, span_id: str, tool: tuple[str, Sink] | None = None, code: Callable[..., Any] | None = None
    ) -> Iterator[None]:
        """Make a span the current one. In a tool's, the spans that its `code` opens go to the sink."""
        if code:
            provide_for(code)
        span_token = context.attach(self._tracer.context_of(span_id))
        tool_token = running_tool.set(tool)
        try:
            yield
        finally:
            running_tool.reset(tool_token)
            context.detach(span_token)

    def close(self) -> None:
        self._tracer.close()
        with suppress(OSError):
            self._logs.close()
