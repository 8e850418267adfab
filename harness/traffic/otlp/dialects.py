"""A reader for each set of attribute names. A span may mix several, so each reader sees every span.

A reader raises ValueError for content that is there and cannot be read.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from harness.core.jsonio import Json
from harness.core.values import ToolCall, ToolResult
from harness.formats.base import as_object, as_string, parse_call
from harness.traffic.otlp.decoding import OtlpEvent, OtlpSpan
from harness.traffic.otlp.facts import SpanFacts, combined
from harness.traffic.otlp.messages import (
    as_list,
    chat_messages,
    decoded,
    first,
    first_text,
    numbered,
    one_reply,
    text_of,
    tool_specs,
)

Kind = Literal["", "model", "tool", "agent"]

DETAILS_EVENT = "gen_ai.client.inference.operation.details"
CHOICE_EVENT = "gen_ai.choice"
MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}

_KIND_KEYS = (
    "openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind", "ai.operationId",
)  # fmt: skip
_KINDS: dict[Kind, tuple[str, ...]] = {
    "model": ("llm", "chat", "completion", "text_completion", "generate_content", "dogenerate", "dostream"),
    "tool": ("tool", "execute_tool", "toolcall"),
    "agent": ("agent", "invoke_agent", "generatetext", "streamtext"),
}


def operation_of(attributes: Json) -> str:
    return first_text(attributes, *_KIND_KEYS).rpartition(".")[2].lower()


def kind_of(attributes: Json) -> Kind:
    if operation := operation_of(attributes):
        return next((kind for kind, operations in _KINDS.items() if operation in operations), "")
    return "model" if first(attributes, "gen_ai.request.model", "gen_ai.response.model", "llm.model_name") else ""


# Model calls


def gen_ai(span: OtlpSpan) -> SpanFacts:
    """OpenTelemetry's conventions: the new ones in attributes or in an event, and the old ones in events."""
    events = [gen_ai_event(event) for event in span.events]
    messages = [message for event in events for message in event.messages]
    return combined([_gen_ai_attributes(span.attributes), SpanFacts(messages=messages), *events])


def gen_ai_event(event: OtlpEvent) -> SpanFacts:
    """A span's event has its fields in its attributes, and a log record in its body."""
    fields = event.attributes | as_object(decoded(event.body or event.attributes.get("gen_ai.event.content")))
    if event.name in MESSAGE_EVENTS:
        return SpanFacts(messages=chat_messages([{"role": MESSAGE_EVENTS[event.name]} | fields]))
    if event.name == CHOICE_EVENT and not fields.get("index"):
        given = fields.get("message")
        message = inner if "role" in (inner := as_object(decoded(given))) or inner is given else {"content": given}
        reply = one_reply([{"tool_calls": fields.get("tool_calls")} | message])
        return SpanFacts(reply=reply, stop_reason=first_text(fields, "finish_reason"))
    return _gen_ai_attributes(fields)


def _gen_ai_attributes(attributes: Json) -> SpanFacts:
    choices = as_list(first(attributes, "gen_ai.output.messages", "gen_ai.completion"))[:1]
    instructions = decoded(attributes.get("gen_ai.system_instructions"))
    return SpanFacts(
        system=text_of(instructions),
        tools=tool_specs(attributes.get("gen_ai.tool.definitions")),
        messages=chat_messages(as_list(first(attributes, "gen_ai.input.messages", "gen_ai.prompt"))),
        reply=one_reply(choices),
        stop_reason=first_text(as_object(choices[0]), "finish_reason") if choices else "",
    )


def openinference(span: OtlpSpan) -> SpanFacts:
    attributes = span.attributes
    messages = numbered(attributes, "llm.input_messages.")
    if messages and "llm.input_messages.0.message.role" not in attributes:
        raise ValueError("its first messages are missing")  # the SDK drops attributes beyond its limit
    body = as_object(decoded(attributes.get("output.value")))
    return SpanFacts(
        id=first_text(body, "id", "response_id") or first_text(as_object(body.get("llm_output")), "id"),
        tools=tool_specs([tool.get("tool.json_schema") for tool in numbered(attributes, "llm.tools.")]),
        messages=chat_messages(map(_openinference_message, messages)),
        reply=one_reply(map(_openinference_message, numbered(attributes, "llm.output_messages."))),
    )


def _openinference_message(flat: Json) -> Json:
    message = _under(flat, "message.")
    blocks = [_under(block, "message_content.") for block in numbered(message, "contents.")]
    calls = [_under(call, "tool_call.") for call in numbered(message, "tool_calls.")]
    return message | {"parts": blocks or None, "tool_calls": [call | _under(call, "function.") for call in calls]}


def openllmetry(span: OtlpSpan) -> SpanFacts:
    """Its numbered attributes. Its later releases follow OpenTelemetry's conventions."""
    prompt, choices = (
        [message | {"tool_calls": numbered(message, "tool_calls.")} for message in numbered(span.attributes, prefix)]
        for prefix in ("gen_ai.prompt.", "gen_ai.completion.")
    )
    return SpanFacts(
        tools=tool_specs(numbered(span.attributes, "llm.request.functions.")),
        messages=chat_messages(prompt),
        reply=one_reply(choices[:1]),
        stop_reason=first_text(choices[0], "finish_reason") if choices else "",
    )


def ai_sdk(span: OtlpSpan) -> SpanFacts:
    """Vercel's AI SDK, before it took up OpenTelemetry's conventions."""
    given = _under(span.attributes, "ai.")
    reply = {"content": first(given, "response.text", "response.object"), "tool_calls": given.get("response.toolCalls")}
    return SpanFacts(
        tools=tool_specs(given.get("prompt.tools")),
        messages=chat_messages(as_list(given.get("prompt.messages"))),
        reply=one_reply([reply]),
    )


READERS: tuple[Callable[[OtlpSpan], SpanFacts], ...] = (gen_ai, openinference, openllmetry, ai_sdk)


# Tool calls


def tool_call(span: OtlpSpan) -> SpanFacts:
    """The dialects differ only in their names here, and in how much of a framework's wrapping they leave on."""
    attributes, events = span.attributes, {event.name: event.attributes for event in span.events}
    name = first_text(attributes, "gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
    given = first(attributes, "gen_ai.tool.call.arguments", "input.value", "ai.toolCall.args", "traceloop.entity.input")
    output = first(
        attributes, "gen_ai.tool.call.result", "output.value", "ai.toolCall.result", "traceloop.entity.output"
    )
    given = decoded(given or events.get("gen_ai.tool.message", {}).get("content"))
    output = events.get(CHOICE_EVENT, {}).get("message") if output is None else output
    message = _langchain_message(decoded(output))
    call_id = first_text(attributes, "gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
    call_id = call_id or first_text(message, "tool_call_id")
    call = ToolCall(call_id, name or span.name, None)
    if isinstance(given, dict):
        call = parse_call(call.id, call.name, text_of(_arguments(given)))
    error = "tool_error" if "error" in (message.get("status"), attributes.get("gen_ai.tool.status")) else None
    result = None if output is None else ToolResult(_output(message.get("content", output)), error)
    return SpanFacts(id=call_id, call=call, result=result)


def _arguments(given: Json) -> Any:
    """Some instrumentors record the arguments of the function that runs the tool."""
    return given.get("inputs") if "input_str" in given else given["kwargs"] if {"args", "kwargs"} <= {*given} else given


def _langchain_message(output: Any) -> Json:
    """A `ToolMessage`, in any of the ways that it is serialised."""
    outer = as_object(as_object(output).get("output") or output)
    holders = (as_object(outer.get("data")), as_object(outer.get("kwargs")), outer)
    return next((holder for holder in holders if {"tool_call_id", "content"} <= holder.keys()), {})


def _output(output: Any) -> str:
    """As the model was given it, where the instrumentor has put that in quotes or in a text block."""
    text = as_string(output)
    if text.startswith('"') and isinstance(inner := decoded(f"[{text}]"), list):
        return text_of(inner[0] if len(inner) == 1 else text)
    return text_of(decoded(text) if text.startswith('[{"text"') else output)


def _under(attributes: Json, prefix: str) -> Json:
    return {key.removeprefix(prefix): value for key, value in attributes.items() if key.startswith(prefix)}
