"""Anthropic's content blocks as parts."""

from __future__ import annotations

from typing import Any

from harness.core.jsonio import Json, dumps
from harness.core.values import ToolCall, ToolResult
from harness.formats.base import Citation, Part, Role, ServerToolUse, Source, as_blocks, as_object, as_string, as_text

THINKING = ("thinking", "redacted_thinking")


def part_of(role: Role, block: Json) -> Part:
    match block.get("type"):
        case "text":
            text = str(block.get("text", ""))
            citations = [Citation(_source(cited), len(text)) for cited in as_blocks(block.get("citations"))]
            return Part(role, "text", text, block, citations=citations)
        case "thinking" | "redacted_thinking":
            return Part(role, "thinking", str(block.get("thinking", "[redacted]")), block)
        case "image" | "document":
            return Part(role, "media", f"[{block['type']}]", block)
        case "tool_use":
            return Part(role, "call", block=block, call=call_of(block))
        case "tool_result":
            content = block.get("content", "")
            output = content if isinstance(content, str) else as_blocks(content)
            result = ToolResult(output, "tool_error" if block.get("is_error") else None)
            return Part(role, "result", as_text(output), block, call_id=str(block.get("tool_use_id")), result=result)
    return Part(role, "other", f"[{block.get('type')}]", block, server=_server_tool_use(block))


def call_of(block: Json, cut_off: str | None = None) -> ToolCall:
    call_id, name, arguments = str(block.get("id", "")), str(block.get("name", "")), block.get("input", {})
    if cut_off is None and isinstance(arguments, dict):
        return ToolCall(call_id, name, arguments)
    return ToolCall(call_id, name, None, dumps(arguments) if cut_off is None else str(cut_off))


def _server_tool_use(block: Json) -> ServerToolUse | None:
    kind = as_string(block.get("type"))
    if kind.endswith("_tool_use"):
        return ServerToolUse(as_string(block.get("name")), as_string(block.get("id")), as_object(block.get("input")))
    if not kind.endswith("_tool_result"):
        return None
    content = block.get("content")
    found = as_blocks([content] if isinstance(content, dict) else content)
    return ServerToolUse(
        kind.removesuffix("_tool_result"),
        as_string(block.get("tool_use_id")),
        output="\n".join(_output(each) for each in found if not each.get("url")),
        sources=[_source(each) for each in found if each.get("url")],
        failed=bool(block.get("is_error")) or any(each.get("error_code") for each in found),
    )


def _output(result: Json) -> str:
    printed = [as_string(result[key]) for key in ("text", "error_code", "stdout", "stderr") if key in result]
    return "".join(printed) if printed else dumps(result)


def _source(found: Json) -> Source:
    title: Any = found.get("title") or found.get("document_title") or as_object(found.get("content")).get("title")
    return Source(
        as_string(title), as_string(found.get("url") or found.get("source")), as_string(found.get("cited_text"))
    )
