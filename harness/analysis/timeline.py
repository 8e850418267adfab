"""A run's totals and its spans as rows, for the tree in the terminal and the waterfall on the web."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from harness import events as ev
from harness.analysis.transcript import signature
from harness.cassette.calls import known_cost
from harness.cassette.recording import Recording
from harness.cassette.scores_file import tags_of
from harness.core import address
from harness.core.values import Status, Tokens, ToolCall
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
    duration_ms: float | None  # None if its source gives no times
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


@dataclass(frozen=True)
class ApprovalRow:
    at: str
    call: ToolCall
    state: Literal["waiting", "approved", "denied", "superseded"]
    who: str | None
    note: str


def overview(*turns: Recording) -> Overview:
    """Of one run, or the totals of a conversation's turns, with its first prompt and its last answer."""
    first, last = turns[0], turns[-1]
    cost = known_cost([attempt for turn in turns for attempt in turn.spent])
    return Overview(
        run_id=last.id,
        agent=last.started.agent,
        status=last.status,
        reason=last.reason,
        detail=last.detail,
        prompt=as_text(first.started.prompt),
        output=last.output,
        started_at=datetime.fromtimestamp(first.started.time, UTC),
        duration_ms=sum(map(_elapsed_ms, turns)) if all(turn.is_timed for turn in turns) else None,
        steps=sum(turn.steps for turn in turns),
        tool_calls=sum(bool(call.attempts) for turn in turns for call in turn.calls.values()),
        tokens=Tokens.sum(turn.tokens for turn in turns),
        cost_usd=cost and round(cost, 12),
        unpriced_calls=sum(turn.unpriced_calls for turn in turns),
        models=list(dict.fromkeys(attempt.model for turn in turns for attempt in turn.model_attempts)),
        tags=tags_of(last),
        parent_run_id=first.started.parent_run_id,
        forked_at=first.started.forked_at,
    )


def _elapsed_ms(run: Recording) -> float:
    """A run that is under way has taken until now, however long ago its last event was."""
    return max(run.duration_ms, (time.time() - run.started.time) * 1e3 if run.status == "running" else 0)


def approvals(run: Recording) -> Iterator[ApprovalRow]:
    for made in run.calls.values():
        if (decided := made.decided) and not decided.superseded_by:
            yield ApprovalRow(
                made.at, made.call, "approved" if decided.approved else "denied", decided.who, decided.note
            )
        elif made.asked:
            yield ApprovalRow(made.at, made.call, "superseded" if decided or run.continued_by else "waiting", None, "")


def timeline(run: Recording) -> list[SpanRow]:
    """Parents first, and siblings by start."""
    lost = [each.request for each in run.spent if not (each.result or run.is_in_flight(each))]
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
            offset_ms=max(0.0, span.started - run.started.time) * 1e3,
            duration_ms=span.duration_ms if run.is_timed else None,
            tokens=span.tokens,
            cost_usd=span.cost_usd,
            unpriced_calls=span.unpriced_calls + sum(_is_within(request, span) for request in lost),
            copied=span.start.copied,
        )
        for depth, span in SpanTree(run.events).walk()
    ]


def _is_within(request: ev.ModelRequested, span: Span) -> bool:
    """A call that was lost in a crash is in no span's spend, so it is placed by its address and time."""
    if span.kind in ("model", "own"):
        return span.start is request
    is_during = span.started <= request.time and (span.ended is None or request.time <= span.ended)
    return is_during and address.is_within(request.at, span.start.at)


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
