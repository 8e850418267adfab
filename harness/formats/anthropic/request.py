"""The parameters of a Messages request."""

from __future__ import annotations

from harness.core.jsonio import Json
from harness.core.values import AgentSpec, ToolSpec
from harness.formats import caching, schemas
from harness.formats.base import (
    as_blocks,
    as_count,
    as_object,
    as_string,
    without,
)
from harness.formats.request import OfferedTool, Quirks, Settings, numbers, only

_STRICT = schemas.StrictDialect(("default",), all_required=False, recursion=False)
_MAX_THINKING_TOKENS = 23_000  # with a reply's, this stays within what every model that thinks can write
RESERVED = ("model", "messages", "system", "tools")
ANSWER_PARAMS = (
    "max_tokens",
    "tool_choice",
    "thinking",
    "output_config",
    "output_format",
    "stop_sequences",
    "container",
    "mcp_servers",
    "context_management",
)


def params_of(spec: AgentSpec, max_tokens: int, quirks: Quirks) -> Json:
    params: Json = {"model": spec.model, "max_tokens": max_tokens, "stream": True}
    if spec.system:
        params["system"] = spec.system
    tools = [_tool(tool) for tool in spec.tools]
    if tools or spec.server_tools:
        params["tools"] = tools + spec.server_tools
    params["max_tokens"] += _room_for_thinking(spec.params, max_tokens, quirks)
    return params | caching.marker_for(spec) | spec.params


def settings_of(params: Json) -> Settings:
    leading = as_blocks(params.get("messages"))
    return Settings(
        model=as_string(params.get("model")),
        stream=bool(params.get("stream")),
        system=as_blocks(params.get("system")) + [b for each in leading for b in as_blocks(each.get("content"))],
        tools=[_offered(tool) for tool in as_blocks(params.get("tools"))],
        other=without(params, *RESERVED),
        sampling=numbers(params, max_tokens="max_tokens", temperature="temperature", top_p="top_p", top_k="top_k"),
        in_cache_key=only(params, "tool_choice", "thinking", "output_config", "speed"),
        cache_seconds=caching.cache_seconds(*map(params.get, RESERVED)),
        auto_cache_seconds=caching.lifetime(params.get(caching.MARKER)),
        leading=len(leading),
    )


def _room_for_thinking(params: Json, max_tokens: int, quirks: Quirks) -> int:
    """Thinking counts against max_tokens, which must exceed its budget. Without a budget, it gets a generous share."""
    thinking = as_object((params | as_object(params.get("extra_body"))).get("thinking"))
    thinks = thinking.get("type") != "disabled" if thinking else quirks.thinks
    return as_count(thinking.get("budget_tokens")) or (min(3 * max_tokens, _MAX_THINKING_TOKENS) if thinks else 0)


def _tool(tool: ToolSpec) -> Json:
    enforced = schemas.strict(tool.schema, _STRICT) if tool.strict else None
    described = {
        "name": tool.name,
        "description": tool.description,
        "input_schema": enforced or schemas.portable(tool.schema),
    }
    return described | ({"strict": True} if enforced else {})


def _offered(tool: Json) -> OfferedTool:
    schema = as_object(tool["input_schema"]) if "input_schema" in tool else None
    name = str(tool.get("name") or tool.get("type"))
    return OfferedTool(name, tool, schema, as_string(tool.get("description")), bool(tool.get("defer_loading")))
