"""A run as rows of the tables."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import structs

from harness import events as ev
from harness.analysis.tool_errors import is_text_error
from harness.cassette.recording import Recording
from harness.cassette.scores import ScoreRecord, TagRecord
from harness.cassette.scores_file import records_of, scores_of, tags_of
from harness.core.formatting import printable
from harness.core.jsonio import fingerprint
from harness.formats import FORMATS
from harness.formats.base import as_text
from harness.store.rows.calls import model_calls, server_tool_calls, tool_calls
from harness.store.rows.cells import Row, Rows, json_text, moment, place, rounded
from harness.store.rows.messages import message_parts
from harness.telemetry.spans import MOMENTS, SpanTree

_DECISIONS = MOMENTS | ev.RunResumed
_NAMING_FIELDS = ("limit", "cause", "kind", "name")


def tabulate(run: Recording, earlier: Recording | None) -> Rows:
    """`earlier` is the turn that the run continues."""
    tables: Rows = {
        "runs": _runs(run),
        "model_calls": model_calls(run),
        "tool_calls": tool_calls(run),
        "server_tool_calls": server_tool_calls(run),
        "spans": _spans(run),
        "events": _events(run),
        "scores": _scores(run),
        "run_scores": _run_scores(run),
        "internal.withdrawn_scores": _withdrawn_scores(run),
        "internal.message_parts": message_parts(run),
        **_analyses(run, earlier),
    }
    if not run.is_timed:
        for name in ("runs", "spans"):
            tables[name] = (row | {"duration_ms": None} for row in tables[name])
    return tables


def _runs(run: Recording) -> Iterator[Row]:
    started, tags, records = run.started, tags_of(run), records_of(run)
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
        **run.tokens.counts(),
        "cost_usd": run.cost_usd,
        "unpriced_calls": run.unpriced_calls,
        "prompt": as_text(started.prompt),
        "output": run.output if isinstance(run.output, str) else json_text(run.output),
        "tags": {"key": list(tags), "value": list(tags.values())},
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
        "scored_at": max((moment(each.time) for each in records if isinstance(each, ScoreRecord)), default=None),
        "tagged_at": max((moment(each.time) for each in records if isinstance(each, TagRecord)), default=None),
    }


def _spans(run: Recording) -> Iterator[Row]:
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


def _events(run: Recording) -> Iterator[Row]:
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


def _setup(run: Recording) -> tuple[Any, Any]:
    """The system prompt and the tools. Another program's are those of its first request."""
    if spec := run.specs.get(""):
        return spec.system, [*spec.tools, *spec.server_tools]
    if not run.model_attempts:
        return None, []
    request = run.model_attempts[0].request
    settings = FORMATS[request.api].settings(request.params.value)
    return settings.system_text or None, [tool.definition for tool in settings.tools]


def _scores(run: Recording) -> Iterator[Row]:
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
            "path_run_id": record.at_run_id or None,
            "label": record.label or None,
        }


def _withdrawn_scores(run: Recording) -> Iterator[Row]:
    for record in records_of(run):
        if isinstance(record, ScoreRecord) and record.withdrawn:
            yield {"run_id": run.id, "name": record.name, "scored_by": record.who, "scored_at": moment(record.time)}


def _run_scores(run: Recording) -> Iterator[Row]:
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


def _analyses(run: Recording, earlier: Recording | None) -> Rows:
    """A run that defeats an analysis still has its calls and its cost in the index."""
    # These are slow to import, and a query with nothing new to index needs neither.
    from harness.analysis.cost.run import analyse_cost
    from harness.analysis.diagnosis import findings

    of_run = {"run_id": run.id, "started_at": moment(run.started.time)}
    rows: Rows = {}
    with _or_else_without("cost items", run):
        cost = analyse_cost(run, earlier)
        rows["cost_items"] = (_fields(item) | of_run | {"path": item.at} for item in cost.items)
        rows["cache_misses"] = (_fields(miss) | of_run | {"path": miss.at} for miss in cost.misses)
        rows["cache_policies"] = (_fields(policy) | of_run for policy in cost.policies)
    with _or_else_without("findings", run):
        ranked = enumerate(findings(run), 1)
        rows["findings"] = (_fields(found) | of_run | place(found.step) | {"rank": rank} for rank, found in ranked)
    return rows


@contextmanager
def _or_else_without(what: str, run: Recording) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logging.getLogger("harness").warning(printable(f"Run {run.id} is indexed without {what}: {error!r}"))


def _fields(value: Any) -> Row:
    return {name: getattr(value, name) for name in value.__dataclass_fields__}
