"""A run's totals and its spans as rows, for the tree in the terminal and the waterfall on the web."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from harness import events as ev
from harness.analysis.transcript import signature
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.values import Status, Tokens
from harness.formats.base import as_text
from harness.telemetry.spans import Kind, Span, SpanTree


@dataclass(frozen=True)
class Overview:
    run_id: str
    agent: str
    status: Status
    reason: str
    detail: str
    prompt: str
    output: Any
    started_at: datetime
    duration_ms: float
    steps: int
    tool_calls: int
    tokens: Tokens  # like the cost, without what a fork copied
    cost_usd: float | None
    unpriced_calls: int
    models: list[str]
    tags: dict[str, str]
    parent_run_id: str | None
    forked_at: str | None


@dataclass(frozen=True)
class SpanRow:
    span_id: str
    parent_span_id: str | None
    depth: int
    kind: Kind
    name: str
    label: str
    at: str
    step: str  # where to read about it; "" for the run itself
    status: str
    outcome: str  # the stop reason, or the kind of error
    offset_ms: float  # since the run began
    duration_ms: float | None
    tokens: Tokens
    cost_usd: float | None
    unpriced_calls: int
    copied: bool


def overview(run: Recording) -> Overview:
    return Overview(
        run_id=run.id,
        agent=run.started.agent,
        status=run.status,
        reason=run.reason,
        detail=run.detail,
        prompt=as_text(run.started.prompt),
        output=run.output,
        started_at=datetime.fromtimestamp(run.started.time, UTC),
        duration_ms=run.duration_ms,
        steps=run.steps,
        tool_calls=len({tool.start.at for tool in run.tool_attempts}),
        tokens=run.tokens,
        cost_usd=run.cost_usd,
        unpriced_calls=run.unpriced_calls,
        models=list(dict.fromkeys(attempt.model for attempt in run.model_attempts)),
        tags=run.started.tags,
        parent_run_id=run.started.parent_run_id,
        forked_at=run.started.forked_at,
    )


def timeline(run: Recording) -> list[SpanRow]:
    """Parents first, and siblings by start."""
    return [
        SpanRow(
            span_id=span.span_id,
            parent_span_id=span.parent_span_id,
            depth=depth,
            kind=span.kind,
            name=span.name,
            label=_label(span),
            at=span.start.at,
            step=address.step_of(span.start.at),
            status=span.status,
            outcome=_outcome(span),
            offset_ms=(span.started - run.started.time) * 1e3,
            duration_ms=span.duration_ms,
            tokens=span.tokens,
            cost_usd=span.cost_usd,
            unpriced_calls=sum(result.cost_usd is None for result in span.results),
            copied=span.start.copied,
        )
        for depth, span in SpanTree(run.events).walk()
    ]


def _label(span: Span) -> str:
    match start := span.start:
        case ev.ModelRequested():
            return span.name + (", to summarise" if start.purpose == "summary" else "") + _retry(start.attempt)
        case ev.ToolStarted():
            return signature(start.call, 60) + _retry(start.attempt)
        case ev.AgentStarted():
            return start.agent
        case ev.RunResumed():
            return "resumed"
    return span.name


def _retry(attempt: int) -> str:
    return f", attempt {attempt}" if attempt > 1 else ""


def _outcome(span: Span) -> str:
    match span.end:
        case ev.ModelReplied():
            return span.end.stop_reason or ""
        case ev.AgentEnded():
            return span.end.reason
        case ev.ToolFinished() if span.end.edited:
            return "edited"
    return span.error or ("error" if span.status == "error" else "")
