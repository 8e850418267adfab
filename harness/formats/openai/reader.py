"""Read OpenAI's Chat Completions API, as its many compatible servers speak it."""

from __future__ import annotations

from typing import Any

from harness.core.jsonio import Json, dumps
from harness.core.values import Charge, ToolCall, ToolResult
from harness.formats import caching
from harness.formats.base import (
    Citation,
    Part,
    Receipt,
    Role,
    ServerToolUse,
    Source,
    Turn,
    as_blocks,
    as_count,
    as_object,
    as_string,
    as_text,
    blocked_for,
    media_part,
    parse_call,
    text_in,
    with_own_ids,
    without,
)
from harness.formats.interface import FieldRule, Reader, of_type
from harness.formats.request import OfferedTool, Settings, numbers, only
from harness.formats.usage import charge_of, thinking_tokens

RESERVED = ("model", "messages", "system", "tools")
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "tool": "tool",
    "function": "tool",
}
_STOPS = {
    "stop": "end_turn",
    "eos": "end_turn",
    "tool_calls": "tool_use",
    "function_call": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
_NOT_SENT_BACK = ("annotations", "refusal", "tool_calls", "function_call")


class OpenAIReader(Reader):
    api = "openai"
    history_key = "messages"
    fields = (
        FieldRule("name", ("type", "role", "id", "tool_call_id", "name", "model", "finish_reason")),
        FieldRule("opaque", ("signature", "thought_signature")),
        FieldRule("opaque", ("data",), of_type("reasoning.encrypted")),
        FieldRule("opaque", ("data",), lambda holder: "format" in holder or "transcript" in holder),  # audio
        FieldRule("data", ("arguments", "metadata")),
    )

    def settings(self, params: Json) -> Settings:
        leading = as_blocks(params.get("messages"))
        limit = "max_tokens" if params.get("max_tokens") else "max_completion_tokens"
        tools = as_blocks(params.get("tools")) + [{"function": each} for each in as_blocks(params.get("functions"))]
        return Settings(
            model=as_string(params.get("model")),
            stream=bool(params.get("stream")),
            system=[block for message in leading for block in as_blocks(message.get("content"))],
            tools=[_offered(tool) for tool in tools],
            other=without(params, "model", "messages", "tools", "functions"),
            sampling=numbers(
                params, max_tokens=limit, temperature="temperature", top_p="top_p", top_k="top_k", seed="seed"
            ),
            max_tokens_param=limit,
            in_cache_key=only(params, "tool_choice", "thinking", "response_format"),
            cache_seconds=caching.cache_seconds(*map(params.get, RESERVED)),
            auto_cache_seconds=caching.lifetime(params.get(caching.MARKER)),
            leading=len(leading),
        )

    def role(self, message: Json) -> Role:
        return _ROLES.get(as_string(message.get("role")), "assistant")

    def parts(self, message: Json) -> list[Part]:
        role, content = self.role(message), message.get("content")
        if role == "tool":
            text, call_id, name = as_text(content), text_in(message, "tool_call_id"), as_string(message.get("name"))
            return [Part(role, "result", text, message, call_id=call_id, call_name=name, result=ToolResult(text))]
        reasoning = message.get("reasoning_content") or message.get("reasoning")
        parts = [Part(role, "thinking", str(reasoning), {"reasoning": reasoning})] if reasoning else []
        parts += [_executed(tool) for tool in as_blocks(message.get("executed_tools"))]
        said = content or message.get("refusal") or as_object(message.get("audio")).get("transcript")
        parts += [_part(role, block) for block in as_blocks(said) + as_blocks(message.get("images"))]
        if text_part := next((part for part in parts if part.kind == "text"), None):
            cited = (as_object(note.get("url_citation")) for note in as_blocks(message.get("annotations")))
            text_part.citations = [citation_of(each, text_part.text) for each in cited if each]
        asked = ((raw, text_in(raw, "id")) for raw in raw_calls(message))
        return parts + [
            Part(role, "call", block=raw, call=custom_call(raw, id_) or _call(raw, id_)) for raw, id_ in asked
        ]

    def is_own(self, message: Json) -> bool:
        has_own_fields = message.keys() & {
            "tool_calls",
            "tool_call_id",
            "function_call",
            "reasoning_content",
            "images",
            "audio",
        }
        return bool(has_own_fields) or any(map(self.is_media, as_blocks(message.get("content"))))

    def is_media(self, block: Json) -> bool:
        return block.get("type") in ("image_url", "file") or {"data", "transcript"} <= block.keys()

    def split(self, body: Json) -> tuple[Json, Json]:
        first, *others = as_blocks(body.get("choices")) or [{}]
        if not as_object(first.get("message")):
            return {}, body
        return first["message"], body | {"choices": [without(first, "message"), *others]}

    def receipt(self, envelope: Json) -> Receipt:
        reason = (as_blocks(envelope.get("choices")) or [{}])[0].get("finish_reason")
        return Receipt(
            id=as_string(envelope.get("id")),
            model=as_string(envelope.get("model")),
            stop_reason=str(reason) if reason else None,
            created=as_count(envelope.get("created")),
            thinking_tokens=thinking_tokens(_usage(envelope)),
        )

    def stop_detail(self, envelope: Json) -> str:
        """Azure names its filters, and OpenRouter gives the reason of the provider behind it."""
        choice = (as_blocks(envelope.get("choices")) or [{}])[0]
        is_blocked = choice.get("finish_reason") == "content_filter"
        return filters_that_blocked([choice]) or (as_string(choice.get("native_finish_reason")) if is_blocked else "")

    def turn(self, message: Json, envelope: Json, call_id_prefix: str = "call") -> Turn:
        reason = self.receipt(envelope).stop_reason or "stop"
        stop = "refusal" if message.get("refusal") else _STOPS.get(reason, reason)
        asked = raw_calls(message)
        last = asked[-1] if asked and stop == "max_tokens" else None
        calls = with_own_ids(
            [_call(raw, str(raw.get("id") or ""), cut_off=raw is last) for raw in asked], call_id_prefix
        )
        text = "".join(text_in(b, "text") for b in as_blocks(message.get("content")) if b.get("type") == "text")
        if not (calls or text.strip()):
            return Turn(text, calls, stop, None)
        back = {key: value for key, value in message.items() if value is not None and key not in _NOT_SENT_BACK}
        back = {"role": "assistant", "content": None} | back
        if calls:
            back["tool_calls"] = [tool_call(raw, call) for raw, call in zip(asked, calls, strict=True)]
        return Turn(text, calls, stop, back)

    def charges(self, message: Json, envelope: Json) -> list[Charge]:
        usage = _usage(envelope)
        return [charge_of(usage, envelope.get("service_tier"))] if usage else []


def filters_that_blocked(reports: list[Json]) -> str:
    results = (each for report in reports for each in as_object(report.get("content_filter_results")).items())
    return blocked_for({name: found.get("severity") for name, found in results if as_object(found).get("filtered")})


def raw_calls(message: Json) -> list[Json]:
    """The older `function_call` is one call without an id."""
    function = as_object(message.get("function_call"))
    return as_blocks(message.get("tool_calls")) or ([{"function": function}] if function.get("name") else [])


def custom_call(raw: Json, call_id: str) -> ToolCall | None:
    """A call to a tool that takes free text."""
    custom = as_object(raw.get("custom"))
    return ToolCall(call_id, as_string(custom.get("name")), {"input": custom.get("input")}) if custom else None


def tool_call(raw: Json, call: ToolCall) -> Json:
    """A call to send back. Servers parse the history, so arguments that are not JSON go back as none."""
    given = as_object(raw.get("function")).get("arguments")
    arguments = given if call.input and isinstance(given, str) else dumps(call.input or {})
    extras = without(raw, "index")
    return extras | {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def citation_of(note: Json, text: str) -> Citation:
    source = Source(as_string(note.get("title") or note.get("filename")), as_string(note.get("url")))
    return Citation(source, min(as_count(note.get("end_index", note.get("index"))) or len(text), len(text)))


def _call(raw: Json, call_id: str, *, cut_off: bool = False) -> ToolCall:
    function = as_object(raw.get("function"))
    given: Any = function.get("arguments") or ""
    name, arguments = text_in(function, "name"), given if isinstance(given, str) else dumps(given)
    return ToolCall(call_id, name, None, arguments) if cut_off else parse_call(call_id, name, arguments)


def _part(role: Role, block: Json) -> Part:
    match block.get("type"):
        case "text":
            return Part(role, "text", text_in(block, "text"), block)
        case "thinking":
            return Part(role, "thinking", as_text(block.get("thinking")), block)
        case "image_url":
            return media_part(role, "image", as_object(block.get("image_url")).get("url"))
        case "file":
            return media_part(role, "document", as_object(block.get("file")).get("file_data"))
    return Part(role, "other", f"[{block.get('type')}]", block)


def _executed(tool: Json) -> Part:
    """A tool that Groq ran itself."""
    name = as_string(tool.get("name") or tool.get("type"))
    found = as_blocks(as_object(tool.get("search_results")).get("results"))
    sources = [Source(as_string(each.get("title")), as_string(each.get("url"))) for each in found]
    arguments = parse_call("", name, as_string(tool.get("arguments"))).input or {}
    use = ServerToolUse(name, "", arguments, as_string(tool.get("output")), sources)
    return Part("assistant", "other", f"[{name}]", tool, server=use)


def _offered(tool: Json) -> OfferedTool:
    function = as_object(tool.get("function"))
    definition = function or tool
    name = str(definition.get("name") or as_object(tool.get("custom")).get("name") or tool.get("type"))
    schema = as_object(function.get("parameters")) if function else None
    return OfferedTool(name, definition, schema, as_string(definition.get("description")))


def _usage(envelope: Json) -> Json:
    """In a stream, Groq puts it in a field of its own, and Moonshot in the choice."""
    holders = (envelope, as_object(envelope.get("x_groq")), *as_blocks(envelope.get("choices")))
    return next((usage for holder in holders if (usage := as_object(holder.get("usage")))), {})
