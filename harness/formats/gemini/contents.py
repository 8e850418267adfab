"""Gemini's contents, to parts and from them. The API takes each key in camel case or in snake case."""

from __future__ import annotations

import mimetypes
import re
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from harness.core.jsonio import Json, dumps
from harness.core.values import ToolCall, ToolResult
from harness.formats.base import Part, Role, ServerToolUse, as_object, as_string
from harness.formats.media import media_part

SIGNATURE = "thoughtSignature"
UNSIGNED = "skip_thought_signature_validator"  # Google's stand-in, for a call that no Gemini model made

_SERVER_TOOLS = {"GOOGLE_SEARCH_WEB": "web_search"}
_DEFAULT_TYPES = {"image": "image/jpeg", "document": "application/pdf"}


def camel(value: Any) -> Json:
    """An object with its own keys in camel case."""
    return {_camel(key) if "_" in key else key: item for key, item in as_object(value).items()}


@lru_cache(maxsize=512)
def _camel(key: str) -> str:
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), key)


def objects(value: Any) -> list[Json]:
    """A repeated field, which may be given as its one item."""
    return [camel(item) for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def call_of(part: Json) -> ToolCall:
    call = camel(part["functionCall"])
    call_id, name, arguments = as_string(call.get("id")), as_string(call.get("name")), call.get("args") or {}
    if isinstance(arguments, dict) and not call.get("willContinue"):
        return ToolCall(call_id, name, arguments)
    return ToolCall(call_id, name, None, dumps(arguments))


def result_of(response: Any) -> ToolResult:
    """The API's convention is one key, "output" or "error", and clients have their own names for the first."""
    given = as_object(response)
    is_wrapped = len(given) == 1 and given.keys() <= {"output", "error", "result", "return_value", "content"}
    value = next(iter(given.values())) if is_wrapped else given
    return ToolResult(
        value if isinstance(value, str) else dumps(value), "tool_error" if given.keys() == {"error"} else None
    )


def to_part(block: Json) -> Json:
    """A block in Anthropic's shape becomes a part. One without a type is taken to be a part already."""
    kind, source = block.get("type"), as_object(block.get("source"))
    if kind == "text" or source.get("type") == "text":
        return {"text": block.get("text", source.get("data"))}
    if source.get("type") == "base64":
        return {"inlineData": {"mimeType": source.get("media_type"), "data": source.get("data")}}
    if url := as_string(source.get("url")):
        media_type = mimetypes.guess_type(urlsplit(url).path)[0] or _DEFAULT_TYPES.get(str(kind))
        return {"fileData": {"mimeType": media_type, "fileUri": url}}
    return block if kind is None else {"text": dumps(block)}


def parts_of(role: Role, part: Json) -> list[Part]:
    if isinstance(text := part.get("text"), str):
        if part.get("thought"):
            return [Part(role, "thinking", text, part)]
        is_padding = not text and role == "assistant"  # which ends a stream, or carries a signature
        return [] if is_padding else [Part(role, "text", text, {"type": "text", "text": text})]
    if part.get("functionCall"):
        return [Part(role, "call", block=part, call=call_of(part))]
    if answer := camel(part.get("functionResponse")):
        result, call_id, name = (
            result_of(answer.get("response")),
            as_string(answer.get("id")),
            as_string(answer.get("name")),
        )
        attached = [each for inner in objects(answer.get("parts")) for each in _media(role, inner)]
        return [
            Part(role, "result", str(result.output), part, call_id=call_id, call_name=name, result=result),
            *attached,
        ]
    if not (kind := next((key for key in part if key not in (SIGNATURE, "thought")), None)):
        return []
    return _media(role, part) or [
        Part(role, "other", f"[{kind}]", part, server=_server_tool_use(kind, camel(part[kind])))
    ]


def _media(role: Role, part: Json) -> list[Part]:
    """Images and PDFs, which every format takes."""
    held = camel(part.get("inlineData") or part.get("fileData"))
    media_type = as_string(held.get("mimeType"))
    if not media_type.startswith(("image/", "application/pdf")):
        return []
    data = as_string(held.get("data")).replace("-", "+").replace("_", "/")  # Google's SDK writes base64 for URLs
    url = held.get("fileUri") or f"data:{media_type};base64,{data}"
    return [media_part(role, "image" if media_type.startswith("image/") else "document", url)]


def _server_tool_use(kind: str, use: Json) -> ServerToolUse | None:
    use_id, tool = as_string(use.get("id")), as_string(use.get("toolType"))
    name = _SERVER_TOOLS.get(tool, tool.lower())
    match kind:
        case "executableCode":
            return ServerToolUse("code_execution", use_id, {"code": use.get("code")})
        case "codeExecutionResult":
            failed = use.get("outcome", "OUTCOME_OK") != "OUTCOME_OK"
            return ServerToolUse("code_execution", use_id, output=as_string(use.get("output")), failed=failed)
        case "toolCall":
            return ServerToolUse(name, use_id, as_object(use.get("args")))
        case "toolResponse":  # a search's holds only markup, and its sources are in the grounding
            said = "" if name == "web_search" or not use.get("response") else dumps(use["response"])
            return ServerToolUse(name, use_id, output=said)
    return None
