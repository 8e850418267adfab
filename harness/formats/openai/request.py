"""The parameters of a Chat Completions request."""

from __future__ import annotations

from harness.core.jsonio import Json
from harness.core.values import AgentSpec, ToolSpec
from harness.formats import caching, schemas
from harness.formats.base import (
    as_blocks,
    as_object,
    as_string,
    without,
)
from harness.formats.request import OfferedTool, Quirks, Settings, numbers, only

_STRICT = schemas.StrictDialect(
    ("pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"),
    all_required=True,
    recursion=True,
)
_LIMITS = ("max_completion_tokens", "max_tokens")
RESERVED = ("model", "messages", "system", "tools")
IN_BOTH_OPENAI_FORMATS = (
    "max_completion_tokens", "reasoning_effort", "parallel_tool_calls", "service_tier", "store", "metadata", "user",
    "safety_identifier", "prompt_cache_key", "prompt_cache_retention",
)  # fmt: skip
ANSWER_PARAMS = (
    *_LIMITS,
    "tool_choice",
    "parallel_tool_calls",
    "response_format",
    "stop",
    "n",
    "prediction",
    "web_search_options",
    "modalities",
    "audio",
)


def params_of(spec: AgentSpec, quirks: Quirks) -> Json:
    # No default for max_tokens: servers disagree on its name, and all can do without.
    params: Json = {"model": spec.model, "stream": True}
    if spec.params.get("stream", True) and quirks.stream_usage:
        params["stream_options"] = {"include_usage": True}
    if spec.system:
        params["messages"] = [{"role": "system", "content": spec.system}]
    functions = [function_of(tool) for tool in spec.tools]
    if functions or spec.server_tools:
        params["tools"] = [{"type": "function", "function": each} for each in functions] + spec.server_tools
    if quirks.cache_markers:
        params |= caching.marker_for(spec)
    limit = quirks.max_tokens_param
    return params | {limit if limit and name in _LIMITS else name: value for name, value in spec.params.items()}


def settings_of(params: Json) -> Settings:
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


def function_of(tool: ToolSpec) -> Json:
    enforced = schemas.strict(tool.schema, _STRICT) if tool.strict else None
    parameters = enforced or schemas.portable(tool.schema)
    parameters.setdefault("properties", {})
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return function | ({"strict": True} if enforced else {})


def _offered(tool: Json) -> OfferedTool:
    function = as_object(tool.get("function"))
    definition = function or tool
    name = str(definition.get("name") or as_object(tool.get("custom")).get("name") or tool.get("type"))
    schema = as_object(function.get("parameters")) if function else None
    return OfferedTool(name, definition, schema, as_string(definition.get("description")))
