"""A run itself, its spans, its decisions and its text for search."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from msgspec import structs

from harness import events as ev
from harness.analysis.tool_errors import is_text_error
from harness.cassette.recording import Recording
from harness.cassette.scores_file import records_of
from harness.core.jsonio import fingerprint
from harness.formats import FORMATS
from harness.formats.base import as_text
from harness.store.rows.cells import Row, json_text, moment, place, rounded, token_counts
from harness.telemetry.spans import MOMENTS, SpanTree

_DECISIONS = MOMENTS | ev.RunResumed
_NAMING_FIELDS = ("limit", "cause", "kind", "name")


def runs(run: Recording) -> Iterator[Row]:
    started = run.started
    turns = [a for a in run.model_attempts if a.request.purpose == "turn" and "." not in a.request.at]
    tools = [attempt for attempt in run.tool_attempts if not attempt.start.copied]
    system, tool_specs = _setup(run)
    yield {
        "run_id": run.id,
        "trace_id": started.trace_id,
        "conversation_id": run.conversation_id,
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
        "duration_ms": rounded(run.duration_ms),
        "steps": run.steps,
        "model_calls": len(run.spent),
        "tool_calls": len(tools),
        "tool_errors": sum(bool(attempt.finish and attempt.finish.result.error) for attempt in tools),
        **token_counts(run.tokens),
        "cost_usd": run.cost_usd,
        "unpriced_calls": run.unpriced_calls,
        "prompt": as_text(started.prompt),
        "output": run.output if isinstance(run.output, str) else json_text(run.output),
        "tags": {"key": list(started.tags), "value": list(started.tags.values())},
        "release": started.release,
        "system_hash": fingerprint(system),
        "tools_hash": fingerprint(tool_specs),
        "origin": started.origin,
        "source": started.source,
        "cassette": str(run.path),
        "cassette_events": len(run.events),
        "tool_text_errors": sum(bool(attempt.finish and is_text_error(attempt.finish.result)) for attempt in tools),
        "after_run_id": run.earlier.id if run.earlier else started.after_run_id,
        "defined_at": started.defined_at,
        "scored_at": max((moment(record.time) for record in records_of(run)), default=None),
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
            "duration_ms": rounded(span.duration_ms),
            "status": span.status,
            "cost_usd": span.cost_usd,
            "copied": span.start.copied,
            "attributes": json_text(span.attributes),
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
            "data": json_text(data),
            "who": data.get("who"),
        }


def turns(run: Recording) -> Iterator[Row]:
    """In our own runs each user turn is a run, but another program's run may hold a whole conversation."""
    seen: set[int] = set()
    for request in (attempt.request for attempt in run.spent) if run.started.foreign else ():
        node = request.history
        while node.parent is not None and id(node) not in seen:
            seen.add(id(node))
            parts = FORMATS[request.api].parts(node.message)
            yield from ({"run_id": run.id, "text": part.text} for part in parts if part.kind == "text")
            node = node.parent


def _setup(run: Recording) -> tuple[Any, Any]:
    """The system prompt and the tools. Another program's are those of its first request."""
    if spec := run.specs.get(""):
        return spec.system, [*spec.tools, *spec.server_tools]
    if not run.model_attempts:
        return None, []
    request = run.model_attempts[0].request
    settings = FORMATS[request.api].settings(request.params.value)
    return settings.system_text or None, [tool.definition for tool in settings.tools]
