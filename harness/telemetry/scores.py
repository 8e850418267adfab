"""A score as a log line and as an OpenTelemetry event, both tied to the span of its run."""

from __future__ import annotations

import logging
from contextlib import closing

from harness.core.home import Home
from harness.events import RunStarted
from harness.telemetry import conventions
from harness.telemetry.logs import Logs
from harness.telemetry.tracing import content_is_wanted, emit_event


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
    """The caller has masked the values. A comment may quote the transcript, so it is exported only where content is."""
    try:
        attributes = conventions.of_score(name, value, passed, comment if content_is_wanted() else "", who, at)
        emit_event(conventions.SCORE_EVENT, run, run.span_id, attributes | conventions.of_run(run))
        with closing(Logs(home, run.run_id, run.trace_id)) as logs:
            facts = {"name": name, "value": value, "passed": passed, "who": who, "at": at}
            logs.write("score", False, facts, run.span_id)
    except Exception as error:
        logging.getLogger("harness").warning("A score of run %s is stored, but not logged: %s", run.run_id, error)
