"""Chat Completions messages, to parts and from them."""

from __future__ import annotations

from typing import Any

from harness.core.jsonio import Json, dumps
from harness.core.values import ToolCall, ToolResult
from harness.formats.base import (
    Citation,
    Part,
    Role,
    ServerToolUse,
    Source,
    as_blocks,
    as_count,
    as_object,
    as_string,
    as_text,
    parse_call,
    without,
)
from harness.formats.media import media_part, url_of
from harness.formats.outgoing import Outgoing

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "tool": "tool",
    "function": "tool",
}
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def role_of(message: Json) -> Role:
    return _ROLES.get(as_string(message.get("role")), "assistant")


def parts_of(message: Json) -> list[Part]:
    role, content = role_of(message), message.get("content")
    if role == "tool":
        text, call_id, name = as_text(content), str(message.get("tool_call_id", "")), as_string(message.get("name"))
        return [Part(role, "result", text, message, call_id=call_id, call_name=name, result=ToolResult(text))]
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    parts = [Part(role, "thinking", str(reasoning), {"reasoning": reasoning})] if reasoning else []
    parts += [_executed(tool) for tool in as_blocks(message.get("executed_tools"))]
    parts += [_part(role, block) for block in as_blocks(content or message.get("refusal"))]
    if text_part := next((part for part in parts if part.kind == "text"), None):
        cited = (as_object(note.get("url_citation")) for note in as_blocks(message.get("annotations")))
        text_part.citations = [citation_of(each, text_part.text) for each in cited if each]
    return parts + [
        Part(role, "call", block=raw, call=call_of(raw, str(raw.get("id", "")))) for raw in raw_calls(message)
    ]


def raw_calls(message: Json) -> list[Json]:
    """The older `function_call` is one call without an id."""
    function = as_object(message.get("function_call"))
    return as_blocks(message.get("tool_calls")) or ([{"function": function}] if function.get("name") else [])


def citation_of(note: Json, text: str) -> Citation:
    source = Source(as_string(note.get("title") or note.get("filename")), as_string(note.get("url")))
    return Citation(source, min(as_count(note.get("end_index", note.get("index"))) or len(text), len(text)))


def fit_message(message: Json, outgoing: Outgoing) -> Json:
    quirks = outgoing.quirks
    if "tool_call_id" in message:
        return message | {"tool_call_id": outgoing.ids.of_result(as_string(message["tool_call_id"]))}
    if role_of(message) != "assistant":
        return message
    fitted = without(message, "channel", *quirks.refused_fields)  # Groq sends a channel that no server takes
    if calls := as_blocks(message.get("tool_calls")):
        fitted["tool_calls"] = [call | {"id": outgoing.ids.of_call(as_string(call.get("id")))} for call in calls]
        if quirks.reasoning_with_calls:
            fitted.setdefault("reasoning_content", "")
        if quirks.signed_calls:
            fitted["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
    return fitted


def call_of(raw: Json, call_id: str, *, cut_off: bool = False) -> ToolCall:
    function = as_object(raw.get("function"))
    given: Any = function.get("arguments") or ""
    name, arguments = str(function.get("name", "")), given if isinstance(given, str) else dumps(given)
    return ToolCall(call_id, name, None, arguments) if cut_off else parse_call(call_id, name, arguments)


def tool_call(raw: Json, call: ToolCall) -> Json:
    """A call to send back. Servers parse the history, so arguments that are not JSON go back as none."""
    given = as_object(raw.get("function")).get("arguments")
    arguments = given if call.input and isinstance(given, str) else dumps(call.input or {})
    extras = {key: value for key, value in raw.items() if key != "index"}
    return extras | {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def from_block(block: Json) -> Json:
    """An image or document in Anthropic's shape becomes OpenAI's. Anything else is taken to be that already."""
    source = as_object(block.get("source"))
    if source.get("type") == "text":
        return {"type": "text", "text": source.get("data")}
    if block.get("type") == "image":
        return {"type": "image_url", "image_url": {"url": url_of(source)}}
    if block.get("type") == "document":
        return {"type": "file", "file": {"filename": block.get("title", "document.pdf"), "file_data": url_of(source)}}
    return block


def _part(role: Role, block: Json) -> Part:
    match block.get("type"):
        case "text":
            return Part(role, "text", str(block.get("text", "")), block)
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
