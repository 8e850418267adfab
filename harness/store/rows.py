"""A run as rows of the tables that need no analysis."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from msgspec import structs

from harness import events as ev
from harness.analysis.tool_errors import is_text_error
from harness.cassette.recording import Recording
from harness.cassette.scores_file import scores_of
from harness.core import address
from harness.core.jsonio import encode, fingerprint
from harness.core.values import Charge, Tokens
from harness.formats.base import as_text
from harness.telemetry.spans import MOMENTS, SpanTree

Row = dict[str, Any]
Rows = dict[str, Iterable[Row]]  # by table

_DECISIONS = MOMENTS | ev.RunResumed
_NAMING_FIELDS = ("limit", "cause", "kind", "name")


def tabulate(run: Recording) -> Rows:
    return {table.__name__: table(run) for table in (runs, model_calls, tool_calls, spans, events, scores, run_scores)}


def runs(run: Recording) -> Iterator[Row]:
    started = run.started
    turns = [a for a in run.model_attempts if a.request.purpose == "turn" and "." not in a.request.at]
    tools = [attempt for attempt in run.tool_attempts if not attempt.start.copied]
    system, tool_specs = _setup(run)
    yield {
        "run_id": run.id,
        "trace_id": started.trace_id,
        "conversation_id": started.conversation_id or run.id,
        "parent_run_id": started.parent_run_id,
        "forked_at": started.forked_at,
        "outer_run_id": started.outer_run_id,
        "agent": started.agent,
        "model": turns[-1].model if turns else None,
        "models": sorted({attempt.model for attempt in run.spent}),
        "status": run.status,
        "reason": run.reason,
        "detail": run.detail,
        "started_at": moment(started.time),
        "duration_ms": _rounded(run.duration_ms),
        "steps": run.steps,
        "model_calls": len(run.spent),
        "tool_calls": len(tools),
        "tool_errors": sum(bool(attempt.finish and attempt.finish.result.error) for attempt in tools),
        **_tokens(run.tokens),
        "cost_usd": run.cost_usd,
        "unpriced_calls": run.unpriced_calls,
        "prompt": as_text(started.prompt),
        "output": run.output if isinstance(run.output, str) else _json(run.output),
        "tags": {"key": list(started.tags), "value": list(started.tags.values())},
        "release": started.release,
        "system_hash": fingerprint(system),
        "tools_hash": fingerprint(tool_specs),
        "origin": started.origin,
        "source": started.source,
        "cassette": str(run.path),
        "cassette_events": len(run.events),
        "tool_text_errors": sum(bool(attempt.finish and is_text_error(attempt.finish.result)) for attempt in tools),
        "after_run_id": started.after_run_id,
        "defined_at": started.defined_at,
    }


def model_calls(run: Recording) -> Iterator[Row]:
    for seq, attempt in enumerate(run.spent, 1):
        request, reply = attempt.request, attempt.reply
        charges = attempt.result.charges if attempt.result else []
        failure = attempt.failed.failure if attempt.failed else None
        yield {
            "run_id": run.id,
            "seq": seq,
            "attempt_id": request.id,
            "span_id": request.span_id,
            **place(request.at),
            "agent": run.agent_name(request.at),
            "attempt": request.attempt,
            "purpose": request.purpose,
            "api": request.api,
            "provider": request.provider,
            "model": attempt.model,
            "started_at": moment(request.time),
            "duration_ms": _rounded(attempt.duration_ms),
            "ttft_ms": attempt.result and attempt.result.ttft_ms,
            "messages": request.history.length,
            "stop_reason": reply and reply.stop_reason,
            "error": failure and failure.kind,
            "error_message": failure and failure.message,
            "http_status": failure and failure.status,
            **_tokens(attempt.tokens),
            "cache_write_1h_tokens": sum(charge.cache_write_1h for charge in charges) if charges else None,
            "searches": sum(charge.searches for charge in charges) if charges else None,
            **_costs(attempt.cost_usd, charges),
            "usage_incomplete": bool(attempt.result and attempt.result.usage_incomplete),
            "in_flight": run.is_in_flight(attempt),
            "unpriced": attempt.is_unpriced and not run.is_in_flight(attempt),
        }


def tool_calls(run: Recording) -> Iterator[Row]:
    read_only = {(at, tool.name) for at, spec in run.specs.items() for tool in spec.tools if tool.read_only}
    for seq, attempt in enumerate((a for a in run.tool_attempts if not a.start.copied), 1):
        start, result = attempt.start, attempt.finish.result if attempt.finish else None
        yield {
            "run_id": run.id,
            "seq": seq,
            "span_id": start.span_id,
            "call_id": start.call.id,
            **place(start.at),
            "agent": run.agent_name(start.at),
            "tool": start.call.name,
            "attempt": start.attempt,
            "input": _json(start.call.input),
            "output": result and as_text(result.output),
            "cut_from": result and result.cut_from,
            "is_error": result and result.error is not None,
            "error_kind": result and result.error,
            "started_at": moment(start.time),
            "duration_ms": _rounded(attempt.duration_ms),
            "is_text_error": result and is_text_error(result),
            "read_only": (address.agent_of(start.at), start.call.name) in read_only,
        }


def spans(run: Recording) -> Iterator[Row]:
    for span in SpanTree(run.events).spans:
        yield {
            "trace_id": run.started.trace_id,
            "span_id": span.span_id,
            "parent_span_id": span.parent_span_id,
            "run_id": run.id,
            "kind": span.kind,
            "name": span.name,
            "path": span.start.at,
            "started_at": moment(span.started),
            "duration_ms": _rounded(span.duration_ms),
            "status": span.status,
            "cost_usd": span.cost_usd,
            "copied": span.start.copied,
            "attributes": _json(span.attributes),
        }


def events(run: Recording) -> Iterator[Row]:
    asked: dict[str, str] = {}
    seq = 0
    for event in run.events:
        if not isinstance(event, _DECISIONS):
            continue
        if isinstance(event, ev.ApprovalAsked):
            asked[event.at] = event.call.name
        if event.copied:
            continue
        data = {name: value for name, value in structs.asdict(event).items() if name not in ev.Event.__struct_fields__}
        is_approval = isinstance(event, ev.ApprovalAsked | ev.ApprovalDecided)
        agent = None if is_approval else run.agents.get(event.at)  # before its first step, an agent is its own place
        seq += 1
        yield {
            "run_id": run.id,
            "seq": seq,
            **({"step": None, "path": event.at} if agent else place(event.at)),
            "agent": agent.agent if agent else run.agent_name(event.at),
            "happened_at": moment(event.time),
            "type": event.type,
            "name": asked.get(event.at) if is_approval else next(filter(None, map(data.get, _NAMING_FIELDS)), None),
            "data": _json(data),
            "who": data.get("who"),
        }


def scores(run: Recording) -> Iterator[Row]:
    for record in (record for result in scores_of(run).values() for record in result.records):
        yield {
            "run_id": run.id,
            "name": record.name,
            "value": record.value,
            "passed": record.passed,
            "comment": record.comment or None,
            "scored_by": record.who,
            "path": record.at or None,
            "scored_at": moment(record.time),
            "judge_run_id": record.judge_run_id,
        }


def run_scores(run: Recording) -> Iterator[Row]:
    for result in scores_of(run).values():
        yield {
            "run_id": run.id,
            "name": result.name,
            "value": result.value,
            "passed": result.passed,
            "comment": result.comment or None,
            "scorers": len(result.records),
            "model_labelled": result.model_labelled,
            "unscored": result.unscored,
        }


def moment(unix_seconds: float) -> datetime:
    return datetime.fromtimestamp(unix_seconds, UTC)


def place(at: str) -> Row:
    return {"step": address.step_number(at) if at else None, "path": at}


def _setup(run: Recording) -> tuple[Any, Any]:
    """The system prompt and the tools. Another program's are those of its first request."""
    if spec := run.specs.get(""):
        return spec.system, [*spec.tools, *spec.server_tools]
    body = run.model_attempts[0].request.body() if run.model_attempts else {}
    messages = (message for message in body.get("messages", ()) if isinstance(message, dict))
    leading = next((m.get("content") for m in messages if m.get("role") in ("system", "developer")), None)
    return body.get("system") or leading, body.get("tools") or []


def _tokens(tokens: Tokens) -> Row:
    return {
        "input_tokens": tokens.input,
        "cache_read_tokens": tokens.cache_read,
        "cache_write_tokens": tokens.cache_write,
        "output_tokens": tokens.output,
    }


def _costs(cost_usd: float | None, charges: list[Charge]) -> Row:
    output = fee = uncached = None if cost_usd is None else 0.0
    if cost_usd:
        billed = [(charge, charge.price) for charge in charges if charge.price]
        output = sum((charge.output or 0) * price.output for charge, price in billed) / 1e6
        fee = sum(charge.searches * (price.searches or 0) for charge, price in billed) / 1e3
        uncached = sum(charge.all_input * price.input for charge, price in billed) / 1e6
    return {"cost_usd": cost_usd, "output_usd": output, "fee_usd": fee, "uncached_input_usd": uncached}


def _json(value: Any) -> str | None:
    return None if value is None else encode(value).decode()


def _rounded(milliseconds: float | None) -> float | None:
    return milliseconds and round(milliseconds, 3)
