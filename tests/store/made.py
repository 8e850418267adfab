"""Runs written event by event, so that a test can choose their ids, times and endings."""

from harness import events as ev
from harness.cassette.writer import Writer, save
from harness.core.history import History, Shared
from harness.core.values import Charge, Price, ToolCall, ToolResult
from harness.store import schema
from harness.store.database import connect

NOON = 1_772_366_400.0  # 2026-03-01 12:00 UTC
CALL_USD = 0.002


def events_of(run_id, *, at=NOON, calls=1, model="small", priced=True, status="completed", attempts=None, **started):
    """Each model call but the last is followed by a tool call. Without a status the run has no end."""
    started = {"agent": "clerk", "prompt": f"Question {run_id}", "trace_id": f"trace-{run_id}"} | started
    events = [ev.RunStarted(span_id=f"span-{run_id}", **started)]
    history = History.of([{"role": "user", "content": started["prompt"]}])
    charge = Charge(input=1000, cache_read=0, cache_write=0, output=100, price=Price(1, 10) if priced else None)
    for step in range(1, calls + 1):
        key, params = f"{attempts or run_id}-{step}", Shared({"model": model})
        message = {"role": "assistant", "content": [{"type": "text", "text": "Done."}]}
        reply = {"message": message, "charges": [charge], "cost_usd": CALL_USD if priced else None}
        events += [
            ev.ModelRequested(key, "anthropic", "local", params, history, at=str(step), span_id=f"m-{key}"),
            ev.ModelReplied("end_turn", id=key, at=str(step), **reply),
        ]
        if step < calls:
            events += [
                ev.ToolStarted(ToolCall(key, "look", {"page": step}), f"t-{key}", at=f"{step}.1", span_id=f"t-{key}"),
                ev.ToolFinished(ToolResult(f"Page {step} of {run_id}"), f"t-{key}", at=f"{step}.1"),
            ]
    if status:
        events.append(ev.RunEnded(status, "end_turn" if status == "completed" else "other", output="Done."))
    for position, event in enumerate(events):
        event.run_id, event.time = run_id, at + position / 10
    return events


def store(home, run_id, **how):
    save(home.cassette(run_id), events_of(run_id, **how))
    return home.cassette(run_id)


def ask(home, query):
    with connect(home) as db:
        return db.execute(query).fetchall()


def contents(home):
    with connect(home) as db:
        return [db.sql(f"FROM {table} ORDER BY ALL").fetchall() for table in schema.tables_and_views()]


def continued(home, run_id, first="a"):
    """Adds a turn to a conversation, and returns its cassette."""
    with Writer(home.cassette(first)) as writer:
        for event in events_of(run_id, conversation_id=first):
            writer.write(event)
    return home.cassette(first)
