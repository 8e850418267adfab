"""A score as a log line and as an OpenTelemetry event, both tied to the span of its run."""

from __future__ import annotations

import logging
from contextlib import closing

from opentelemetry import trace

from harness.core.home import Home
from harness.core.jsonio import Json
from harness.events import RunStarted
from harness.telemetry import conventions, otel_providers
from harness.telemetry.logs import Logs
from harness.telemetry.tool_spans import SCOPE
from harness.telemetry.tracing import content_is_wanted, span_by_id


def emit_score(
    home: Home,
    run: RunStarted,
    name: str,
    value: float,
    *,
    passed: bool | None = None,
    comment: str = "",
    who: str | None = None,
    at: str | None = None,
) -> None:
    """Give it masked values. A comment may quote the transcript, so it is exported only where content is."""
    attributes = conventions.of_score(name, value, passed, comment if content_is_wanted() else "", who, at)
    facts = {"name": name, "value": value, "passed": passed, "who": who, "at": at}
    for signal, emit in (("log line", lambda: _log(home, run, facts)), ("event", lambda: _export(run, attributes))):
        try:
            emit()
        except Exception as error:
            logging.getLogger("harness").warning("A score of run %s has no %s: %s", run.run_id, signal, error)


def _log(home: Home, run: RunStarted, facts: Json) -> None:
    with closing(Logs(home, run.run_id, run.trace_id)) as logs:
        logs.write("score", False, facts, run.span_id)


def _export(run: RunStarted, attributes: Json) -> None:
    if provider := otel_providers.logger_provider():
        provider.get_logger(SCOPE).emit(
            event_name=conventions.SCORE_EVENT,
            context=trace.set_span_in_context(span_by_id(run.trace_id, run.span_id)),
            attributes=attributes | conventions.of_run(run),
        )
