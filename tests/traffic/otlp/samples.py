"""Spans of our own, in OTLP's JSON."""

import json

from harness.cassette.reader import read

BEGAN = 1_790_000_000


def value(given):
    match given:
        case bool():
            return {"boolValue": given}
        case int():
            return {"intValue": str(given)}
        case float():
            return {"doubleValue": given}
        case dict():
            return {"kvlistValue": {"values": pairs(given)}}
        case list():
            return {"arrayValue": {"values": [value(item) for item in given]}}
    return {"stringValue": given}


def pairs(attributes):
    return [{"key": key, "value": value(item)} for key, item in attributes.items() if item is not None]


def nanoseconds(seconds):
    return str(BEGAN * 10**9 + round(seconds * 1e9))


def span(number, attributes, *, trace=1, parent=None, at=None, lasts=0.5, name="span", events=(), error=None):
    at = number if at is None else at
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": nanoseconds(at),
        "endTimeUnixNano": nanoseconds(at + lasts),
        "attributes": pairs(attributes),
        "events": [{"name": name, "attributes": pairs(fields)} for name, fields in events],
        "status": {"code": 2, "message": error} if error else {},
    }


def log(number, name, body, *, trace=1):
    ids = {"traceId": f"{trace:032x}", "spanId": f"{number:016x}"}
    return ids | {"eventName": name, "timeUnixNano": nanoseconds(number), "body": value(body)}


def request(*items):
    resource = {"attributes": pairs({"service.name": "desk"})}
    if items and "eventName" in items[0]:
        return {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": list(items)}]}]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(items)}]}]}


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def chat(messages=None, reply=None, *, tokens=(100, 10), response=None, more=None):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o-2024-08-06",
        "gen_ai.response.id": response,
        "gen_ai.usage.input_tokens": tokens[0],
        "gen_ai.usage.output_tokens": tokens[1],
        "gen_ai.input.messages": messages and json.dumps(messages),
        "gen_ai.output.messages": reply and json.dumps([reply]),
    } | (more or {})


def parcel_chat(who=None, parcel="P7", first=1):
    """Two turns, a trace each. The first has two model calls and a tool, below a step below the agent."""
    call_id, trace = f"call_{first}", {"trace": first}
    call = {"type": "tool_call", "id": call_id, "name": "track", "arguments": {"parcel": parcel}}
    history = [
        said("user", f"Where is parcel {parcel}?"),
        {"role": "assistant", "parts": [call]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": "In Leeds"}]},
        said("assistant", "It is in Leeds."),
        said("user", "Thanks."),
        said("assistant", "Welcome."),
    ]
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "tracker", "gen_ai.usage.input_tokens": 999}
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "track", "gen_ai.tool.call.id": call_id}
    tools = {"gen_ai.tool.definitions": '[{"name": "track", "parameters": {"type": "object"}}]'}
    return [
        span(3, chat(history[:1], history[1], response=f"r{first}a", more=tools), parent=2, **trace),
        span(4, tool | {"gen_ai.tool.call.result": "In Leeds"}, parent=2, lasts=0.25, **trace),
        span(5, chat(history[:3], history[3], response=f"r{first}b", more=tools), parent=2, **trace),
        span(2, {"note": f"looking for {parcel}"}, parent=1, lasts=4, name="step", **trace),
        span(1, agent | (who or {}), lasts=6, name="invoke_agent", **trace),
        span(11, chat(history[:5], history[5], response=f"r{first}c", more=tools), parent=10, trace=first + 1),
        span(10, agent | (who or {}), lasts=2, name="invoke_agent", trace=first + 1),
    ]


def conversations(home):
    return [read(path).runs for path in sorted(home.runs.glob("*.jsonl"))]


def attempts(home):
    return [attempt for turns in conversations(home) for run in turns for attempt in run.model_attempts]
