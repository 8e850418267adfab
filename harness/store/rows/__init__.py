"""A run as rows of the tables."""

from __future__ import annotations

from harness.cassette.recording import Recording
from harness.store.rows import analyses, calls, run, scores
from harness.store.rows.cells import Rows

_TABLES = {
    "runs": run.runs,
    "model_calls": calls.model_calls,
    "tool_calls": calls.tool_calls,
    "server_tool_calls": calls.server_tool_calls,
    "spans": run.spans,
    "events": run.events,
    "scores": scores.scores,
    "run_scores": scores.run_scores,
    "internal.turns": run.turns,
}


def tabulate(recording: Recording, earlier: Recording | None) -> Rows:
    """`earlier` is the turn that it continues."""
    return {table: rows(recording) for table, rows in _TABLES.items()} | analyses.analyse(recording, earlier)
