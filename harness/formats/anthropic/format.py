"""Write requests to Anthropic's Messages API."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from harness.core.jsonio import Json
from harness.core.values import AgentSpec, Content, ToolCall, ToolSpec
from harness.formats import caching, schemas
from harness.formats.anthropic.reader import RESERVED, THINKING, AnthropicReader
from harness.formats.anthropic.stream import AnthropicDecoder, stream_frames
from harness.formats.base import Answered, Receipt, as_blocks, as_count, as_object, as_string, as_text
from harness.formats.interface import Format
from harness.formats.outgoing import Outgoing, sendable_name
from harness.formats.request import NO_QUIRKS, Quirks

_STRICT = schemas.StrictDialect(("default",), all_required=False, recursion=False)
_MAX_THINKING_TOKENS = 23_000  # with a reply's, this stays within what every model that thinks can write
_CLIENT_TOOLS = (
    "bash_2",
    "text_editor_2",
    "computer_2",
    "memory_2",
)  # Anthropic defines them, and the client runs them
_NO_DETAILS = "The tool failed, and gave no reason."


class AnthropicFormat(AnthropicReader, Format):
    path = "/v1/messages"
    call_paths = re.compile(
        r"(/v1/messages"
        r"|/publishers/anthropic/models/(?!count-tokens)[^/]+:(streamR|r)awPredict"  # Vertex
        r"|/model/[^/]*anthropic[^/]*/invoke)/?\Z"  # Bedrock
    )
    reserved = RESERVED
    answer_params = (
        "max_tokens", "tool_choice", "thinking", "output_config", "output_format", "stop_sequences", "container",
        "mcp_servers", "context_management",
    )  # fmt: skip
    shared_params = ("top_k", "stop_sequences")
    call_ids = r"[a-zA-Z0-9_-]+"
    decoder = AnthropicDecoder
    frames = staticmethod(stream_frames)

    def user(self, content: Content) -> Json:
        return {"role": "user", "content": content}

    def assistant(self, text: str, calls: Sequence[ToolCall]) -> Json:
        uses = [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.input or {}} for call in calls]
        return {"role": "assistant", "content": as_blocks(text) + uses}

    def results(self, answered: Answered, note: str | None = None) -> list[Json]:
        blocks: list[Json] = [
            {"type": "tool_result", "tool_use_id": call.id, "content": result.output}
            | ({"is_error": True} if result.error else {})
            for call, result in answered
        ]
        return [self.user(blocks + as_blocks(note))]

    def without_thinking(self, message: Json) -> Json | None:
        blocks = as_blocks(message.get("content"))
        kept = [block for block in blocks if block.get("type") not in THINKING]
        if len(kept) == len(blocks):
            return message
        return message | {"content": kept} if kept else None

    def edit_results(self, message: Json, edit: Callable[[Content], Content]) -> Json:
        blocks = as_blocks(message.get("content"))
        edited = [b | {"content": edit(b.get("content", ""))} if b.get("type") == "tool_result" else b for b in blocks]
        return message if edited == blocks else message | {"content": edited}

    def params(self, spec: AgentSpec, max_tokens: int, quirks: Quirks = NO_QUIRKS) -> Json:
        params: Json = {"model": spec.model, "max_tokens": max_tokens, "stream": True}
        if spec.system:
            params["system"] = spec.system
        defined = [each.get("name") for each in spec.server_tools if str(each.get("type")).startswith(_CLIENT_TOOLS)]
        tools = [_tool(tool) for tool in spec.tools if tool.name not in defined]
        if tools or spec.server_tools:
            params["tools"] = tools + spec.server_tools
        params["max_tokens"] += _room_for_thinking(spec.params, max_tokens, quirks)
        return params | caching.marker_for(spec) | spec.params

    def thread_params(self, thread: Json) -> Json:
        return {"thread": thread}

    def fit(self, message: Json, outgoing: Outgoing) -> list[Json]:
        if not isinstance(message.get("content"), list):
            return [message]
        blocks = as_blocks(message["content"])
        return [message | {"content": [_fit_block(block, outgoing) for block in _without_blanks(blocks) or blocks]}]

    def is_reply(self, body: Json) -> bool:
        return isinstance(body.get("content"), list)

    def envelope(self, receipt: Receipt) -> Json:
        return {"id": receipt.id, "model": receipt.model, "stop_reason": receipt.stop_reason}

    def join(self, message: Json, envelope: Json) -> Json:
        return envelope | message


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


def _without_blanks(blocks: list[Json]) -> list[Json]:
    return [block for block in blocks if block.get("type") != "text" or as_string(block.get("text")).strip()]


def _fit_block(block: Json, outgoing: Outgoing) -> Json:
    if block.get("type") == "tool_use":
        call_id = outgoing.ids.of_call(as_string(block.get("id")))
        block = outgoing.calls[call_id] = block | {"id": call_id, "name": sendable_name(block.get("name"))}
    if block.get("type") == "tool_result":
        call_id = outgoing.ids.of_result(as_string(block.get("tool_use_id")))
        block = block | {"tool_use_id": call_id}
        if toolset := outgoing.calls.get(call_id, {}).get("toolset_name"):
            block["toolset_name"] = toolset
        if isinstance(block.get("content"), list):
            block["content"] = _without_blanks(as_blocks(block["content"]))
        if block.get("is_error") and not as_text(block.get("content")).strip():
            block["content"] = _NO_DETAILS
    return block
