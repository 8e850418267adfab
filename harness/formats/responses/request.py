"""The parameters of a Responses request."""

from __future__ import annotations

from typing import Any, TypedDict

import msgspec

from harness.core.jsonio import Json, encode
from harness.core.values import AgentSpec
from harness.formats import caching
from harness.formats.base import as_blocks, as_object, as_string, as_text, without
from harness.formats.openai.request import function_of
from harness.formats.request import OfferedTool, Quirks, Settings, SplitRequest, numbers, only
from harness.formats.responses.items import folded, parts_of, spans

AS_TEXT = "$input_is_text"  # our key in params: the one message was sent as a bare string
RESERVED = ("model", "input", "instructions", "tools")
ANSWER_PARAMS = (
    "max_tokens", "max_completion_tokens", "max_output_tokens", "tool_choice", "parallel_tool_calls", "text",
    "max_tool_calls", "context_management",
)  # fmt: skip

_ENCRYPTED = "reasoning.encrypted_content"
_MIN_OUTPUT_TOKENS = 16


class _ItemHead(TypedDict, total=False):
    """Enough of an item to tell whose it is, so that its content need not be parsed."""

    type: Any
    role: Any
    call_id: Any
    execution: Any
    environment: Any


def params_of(spec: AgentSpec, quirks: Quirks) -> Json:
    """The whole history is sent each time, so nothing need be stored, and reasoning has to come back encrypted."""
    params: Json = {"model": spec.model, "stream": True, "store": False}
    if spec.system:
        params["instructions"] = as_text(spec.system)
    # Left unsaid, strict is on.
    functions = [{"type": "function", "strict": False} | function_of(tool) for tool in spec.tools]
    if functions or spec.server_tools:
        params["tools"] = functions + spec.server_tools
    if quirks.cache_markers:
        params |= caching.marker_for(spec)
    params |= without(spec.params, "max_tokens", "max_completion_tokens", "reasoning_effort")
    if limit := spec.params.get("max_tokens") or spec.params.get("max_completion_tokens"):
        params["max_output_tokens"] = max(limit, _MIN_OUTPUT_TOKENS)
    if effort := spec.params.get("reasoning_effort"):
        params["reasoning"] = {"effort": effort} | as_object(params.get("reasoning"))
    if quirks.encrypted_reasoning and (included := params.get("include", [])) is not None:
        params["include"] = list(dict.fromkeys([*included, _ENCRYPTED]))
    return params


def split_input(history: bytes | msgspec.Raw) -> SplitRequest:
    items: Any = msgspec.json.decode(history, type=list[msgspec.Raw] | str | None) or []
    if isinstance(items, str):
        return SplitRequest({AS_TEXT: True}, [encode({"role": "user", "content": items})])
    found = spans(msgspec.json.decode(history, type=list[_ItemHead]) if items else [])
    return SplitRequest(
        {}, [encode(folded(items[span]) if is_reply else items[span.start]) for span, is_reply in found]
    )


def settings_of(params: Json) -> Settings:
    leading = as_blocks(params.get("input"))
    said = [part.block for item in leading for part in parts_of("system", item) if part.kind == "text"]
    return Settings(
        model=as_string(params.get("model")),
        stream=bool(params.get("stream")),
        system=as_blocks(params.get("instructions")) + said,
        tools=[each for tool in as_blocks(params.get("tools")) for each in _offered(tool)],
        other=without(params, *RESERVED, AS_TEXT),
        sampling=numbers(params, max_tokens="max_output_tokens", temperature="temperature", top_p="top_p"),
        max_tokens_param="max_output_tokens",
        in_cache_key=only(params, "prompt_cache_key", "text", "reasoning", "service_tier"),
        auto_cache_seconds=caching.lifetime(params.get(caching.MARKER)),
        leading=len(leading),
    )


def _offered(tool: Json) -> list[OfferedTool]:
    if tool.get("type") == "namespace":
        return [each for inner in as_blocks(tool.get("tools")) for each in _offered(inner)]
    name = str(tool.get("name") or tool.get("server_label") or tool.get("type"))
    schema = as_object(tool.get("parameters")) if tool.get("type") in ("function", "custom") else None
    return [OfferedTool(name, tool, schema, as_string(tool.get("description")), bool(tool.get("defer_loading")))]
