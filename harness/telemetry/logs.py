"""A structlog line for each thing that happens in a run. Lines hold facts and figures, never the transcript."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

import msgspec
import structlog

from harness import events as ev
from harness.core.errors import SetupError
from harness.core.home import Home
from harness.core.jsonio import Json
from harness.core.values import Tokens
from harness.telemetry import conventions
from harness.telemetry.spans import Span

_DESTINATIONS = ("file", "stdout", "stderr", "off")
_encode = msgspec.json.Encoder(enc_hook=repr).encode
_PROCESSORS: list[Any] = [
    structlog.contextvars.merge_contextvars,
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper(fmt="iso"),
    structlog.processors.JSONRenderer(serializer=lambda line, **_: _encode(line).decode()),
]
_Logger: Any = structlog.make_filtering_bound_logger("info")


class Logs:
    def __init__(self, home: Home, run_id: str, trace_id: str = "") -> None:
        self._destination = os.environ.get("HARNESS_LOG", "").lower()
        if self._destination not in ("", *_DESTINATIONS):
            raise SetupError(f"HARNESS_LOG is {self._destination!r}. Use one of {', '.join(_DESTINATIONS)}.")
        self._home, self._run_id, self._trace_id = home, run_id, trace_id
        self._file: BinaryIO | None = None
        self._logger: Any = None

    def observe(self, event: ev.Event, span: Span) -> None:
        if isinstance(event, ev.RunStarted):
            self._trace_id = event.trace_id
        if not event.copied and (line := _line(event, span)):
            self.write(*line, span.span_id)

    def write(self, name: str, is_trouble: bool, facts: Json, span_id: str) -> None:
        if self._destination == "off":
            return
        self._logger = self._logger or self._open()
        log = self._logger.warning if is_trouble else self._logger.info
        log(name, run_id=self._run_id, trace_id=self._trace_id, span_id=span_id, **facts)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _open(self) -> Any:
        if not self._destination and structlog.is_configured():
            return structlog.get_logger("harness")
        if stream := {"stdout": sys.stdout, "stderr": sys.stderr}.get(self._destination):
            return _Logger(_Lines(partial(print, end="", file=stream, flush=True)), _PROCESSORS, {})
        path = self._home.logs / f"{self._run_id}.jsonl"
        try:
            file = path.open("ab", buffering=0)
        except FileNotFoundError:
            self._home.prepare(path.parent)
            file = path.open("ab", buffering=0)
        self._file = file
        return _Logger(_Lines(lambda line: file.write(line.encode())), _PROCESSORS, {})


class _Lines:
    """structlog's own writers keep a lock for every file that they have seen, and we open a file for each run."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self._write = write

    def info(self, line: str) -> None:
        self._write(line + "\n")  # in one piece, since other processes may add scores to the same file

    warning = info


def _line(event: ev.Event, span: Span) -> tuple[str, bool, Json] | None:
    """The line's name, whether it tells of trouble, and its facts."""
    start, took = span.start, round(span.duration_ms or 0.0, 1)
    if isinstance(event, ev.ModelFinished) and isinstance(start, ev.ModelRequested):
        facts = {"step": event.at, "attempt": start.attempt, "purpose": start.purpose, "provider": start.provider}
        facts |= {"model": event.model or start.model, "duration_ms": took, **_spend(event.tokens, event.cost_usd)}
        if isinstance(event, ev.ModelFailed):
            facts["usage_incomplete"] = event.usage_incomplete
            facts |= {"error": event.failure.kind, "http_status": event.failure.status, "retry_in": event.retry_in}
            return "model_call" if event.retry_in is None else "model_retry", True, facts
        return "model_call", False, facts | {"stop_reason": getattr(event, "stop_reason", None)}
    if isinstance(event, ev.ToolFinished) and isinstance(start, ev.ToolStarted):
        facts = {"step": span.attributes["harness.step"], "attempt": start.attempt, "tool": start.call.name}
        facts |= {"duration_ms": took, "error": event.result.error, "retry_in": event.retry_in}
        return "tool_call" if event.retry_in is None else "tool_retry", bool(event.result.error), facts
    if span.kind != "agent":
        return None
    facts = {"agent": span.attributes[conventions.AGENT_NAME]}
    if isinstance(event, ev.RunStarted):
        facts |= {"conversation_id": event.conversation_id or event.run_id, "tags": event.tags}
    elif isinstance(event, ev.AgentEnded):
        facts |= {"status": event.status, "reason": event.reason, "duration_ms": took}
        facts |= _spend(span.tokens, span.cost_usd) | {"unpriced_calls": span.unpriced_calls}
    elif event is not start:
        facts |= {name.removeprefix("harness."): fact for name, fact in conventions.of_moment(event).items()}
    if isinstance(event, ev.LimitHit):
        facts |= {"detail": event.detail, **_spend(span.tokens, span.cost_usd)}
    if isinstance(event, ev.Warned):
        facts["message"] = event.message
    ended_badly = isinstance(event, ev.AgentEnded) and span.error is not None
    return event.type, ended_badly or isinstance(event, ev.LimitHit | ev.Warned), facts


def _spend(tokens: Tokens, cost_usd: float | None) -> Json:
    return {**tokens.counts(), "cost_usd": cost_usd}
