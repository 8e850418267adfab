"""The calls that a run made itself, without those that a fork copied."""

from __future__ import annotations

from collections.abc import Iterator

from harness.analysis.tool_errors import is_text_error
from harness.analysis.transcript import is_incomplete, is_stated
from harness.cassette.recording import Recording
from harness.core import address
from harness.core.values import Charge
from harness.formats import FORMATS
from harness.formats.base import as_text
from harness.store.rows.cells import Row, json_text, moment, place, rounded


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
            "duration_ms": rounded(attempt.duration_ms),
            "ttft_ms": attempt.result and attempt.result.ttft_ms,
            "messages": request.history.length,
            "stop_reason": reply and reply.stop_reason,
            "error": failure and failure.kind,
            "error_message": failure and failure.message,
            "http_status": failure and failure.status,
            **attempt.tokens.counts(),
            "cache_write_1h_tokens": sum(charge.cache_write_1h for charge in charges) if charges else None,
            "searches": sum(charge.searches for charge in charges) if charges else None,
            **_costs(attempt.cost_usd, charges),
            "usage_incomplete": is_incomplete(attempt),
            "cost_stated": is_stated(attempt),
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
            "input": json_text(start.call.input),
            "output": result and as_text(result.output),
            "cut_from": result and result.cut_from,
            "is_error": result and result.error is not None,
            "error_kind": result and result.error,
            "started_at": moment(start.time),
            "duration_ms": rounded(attempt.duration_ms),
            "is_text_error": result and is_text_error(result),
            "read_only": (address.agent_of(start.at), start.call.name) in read_only,
        }


def server_tool_calls(run: Recording) -> Iterator[Row]:
    replies = ((attempt.request, attempt.reply) for attempt in run.spent if attempt.reply)
    uses = (
        (request, part.server)
        for request, reply in replies
        for part in FORMATS[request.api].readable_parts(reply.message, reply.envelope)
        if part.server and part.server.input is not None
    )
    for seq, (request, use) in enumerate(uses, 1):
        yield {
            "run_id": run.id,
            "seq": seq,
            "span_id": request.span_id,
            **place(request.at),
            "agent": run.agent_name(request.at),
            "tool": use.name,
            "input": json_text(use.input),
            "is_error": use.failed,
            "started_at": moment(request.time),
        }


def _costs(cost_usd: float | None, charges: list[Charge]) -> Row:
    output = fee = uncached = None if cost_usd is None else 0.0
    if cost_usd:
        billed = [(charge, charge.price) for charge in charges if charge.price]
        output = sum((charge.output or 0) * price.output for charge, price in billed) / 1e6
        fee = sum((charge.costs() or {}).get("searches", 0) for charge in charges)
        uncached = sum((charge.all_input - charge.free_input) * price.input for charge, price in billed) / 1e6
    return {"cost_usd": cost_usd, "output_usd": output, "fee_usd": fee, "uncached_input_usd": uncached}
