"""Anthropic's Messages API."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from harness.core.jsonio import Json, dumps
from harness.core.values import AgentSpec, Api, Charge, Content, ToolCall, ToolResult
from harness.formats.anthropic.stream import CUT_OFF, AnthropicDecoder, stream_frames
from harness.formats.base import Answered, OnDelta, Part, Turn, as_blocks, as_count, as_object, as_text

_THINKING = ("thinking", "redacted_thinking")


class AnthropicFormat:
    api: Api = "anthropic"
    path = "/v1/messages"

    def params(self, spec: AgentSpec, max_tokens: int) -> Json:
        thinking_budget = as_object(spec.params.get("thinking")).get("budget_tokens", 0)
        params: Json = {"model": spec.model, "max_tokens": max_tokens + thinking_budget, "stream": True}
        if spec.system:
            params["system"] = spec.system
        tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
            | ({"strict": True} if tool.strict else {})
            for tool in spec.tools
        ]
        if tools or spec.server_tools:
            params["tools"] = tools + spec.server_tools
        if spec.cache or (spec.cache is None and "tools" in params):
            params["cache_control"] = {"type": "ephemeral"} | ({"ttl": "1h"} if spec.cache == "1h" else {})
        return params | spec.params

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

    def split(self, body: Json) -> tuple[Json, Json]:
        if not isinstance(body.get("content"), list):
            return {}, body
        envelope = {key: value for key, value in body.items() if key not in ("role", "content")}
        return {"role": "assistant", "content": body["content"]}, envelope

    def join(self, message: Json, envelope: Json) -> Json:
        return envelope | message

    def stop_reason(self, envelope: Json) -> str | None:
        return str(envelope["stop_reason"]) if envelope.get("stop_reason") else None

    def turn(self, message: Json, envelope: Json, call_id_prefix: str = "call") -> Turn:
        blocks = as_blocks(message.get("content"))
        stop = self.stop_reason(envelope) or "end_turn"
        cut_off = dict(as_object(envelope.get(CUT_OFF)))
        if stop == "max_tokens" and blocks and blocks[-1].get("type") == "tool_use":
            cut_off.setdefault(str(len(blocks) - 1), dumps(blocks[-1].get("input")))  # however valid it looks
        calls = [_call(b, cut_off.get(str(index))) for index, b in enumerate(blocks) if b.get("type") == "tool_use"]
        text = "".join(str(block.get("text", "")) for block in blocks if block.get("type") == "text")
        # The API sends blank text blocks, but refuses to take them back.
        kept = [block for block in blocks if block.get("type") != "text" or str(block.get("text", "")).strip()]
        container = as_object(envelope.get("container")).get("id")
        carry = {"container": container} if container else {}
        return Turn(text, calls, stop, {"role": "assistant", "content": kept} if kept else None, carry)

    def charges(self, envelope: Json) -> list[Charge]:
        usage = as_object(envelope.get("usage"))
        if not usage:
            return []
        mode = {"processing": "batch"} if usage.get("service_tier") == "batch" else {}
        mode |= {"speed": "fast"} if usage.get("speed") == "fast" else {}
        searches = as_count(as_object(usage.get("server_tool_use")).get("web_search_requests")) or 0
        # Where there are iterations, the top-level counts leave some of them out.
        iterations = as_blocks(usage.get("iterations")) or [usage]
        return [_charge(part, mode, searches if part is iterations[-1] else 0) for part in iterations]

    def parts(self, message: Json) -> list[Part]:
        return [_part(str(message.get("role")), block) for block in as_blocks(message.get("content"))]

    def without_thinking(self, message: Json) -> Json | None:
        blocks = as_blocks(message.get("content"))
        kept = [block for block in blocks if block.get("type") not in _THINKING]
        if len(kept) == len(blocks):
            return message
        return message | {"content": kept} if kept else None

    def edit_results(self, message: Json, edit: Callable[[Content], Content]) -> Json:
        blocks = as_blocks(message.get("content"))
        edited = [b | {"content": edit(b.get("content", ""))} if b.get("type") == "tool_result" else b for b in blocks]
        return message if edited == blocks else message | {"content": edited}

    def decoder(self, on_delta: OnDelta | None = None) -> AnthropicDecoder:
        return AnthropicDecoder(on_delta)

    def frames(self, body: Json, *, complete: bool = True, error: Json | None = None) -> Iterator[bytes]:
        return stream_frames(body, complete, error)


def _call(block: Json, cut_off: str | None = None) -> ToolCall:
    call_id, name, arguments = str(block.get("id", "")), str(block.get("name", "")), block.get("input", {})
    if cut_off is None and isinstance(arguments, dict):
        return ToolCall(call_id, name, arguments)
    return ToolCall(call_id, name, None, dumps(arguments) if cut_off is None else str(cut_off))


def _charge(usage: Json, mode: dict[str, str], searches: int) -> Charge:
    written = as_count(usage.get("cache_creation_input_tokens"))
    for_an_hour = as_count(as_object(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")) or 0
    return Charge(
        input=as_count(usage.get("input_tokens")),
        cache_read=as_count(usage.get("cache_read_input_tokens")),
        cache_write=written,
        output=as_count(usage.get("output_tokens")),
        cache_write_1h=min(for_an_hour, written or 0),
        searches=searches,
        model=str(usage.get("model") or ""),
        mode=mode,
    )


def _part(role: str, block: Json) -> Part:
    match block.get("type"):
        case "text":
            return Part(role, "text", str(block.get("text", "")), block)
        case "thinking" | "redacted_thinking":
            return Part(role, "thinking", str(block.get("thinking", "[redacted]")), block)
        case "image" | "document":
            return Part(role, "media", f"[{block['type']}]", block)
        case "tool_use":
            return Part(role, "call", block=block, call=_call(block))
        case "tool_result":
            content = block.get("content", "")
            output = content if isinstance(content, str) else as_blocks(content)
            result = ToolResult(output, "tool_error" if block.get("is_error") else None)
            return Part(role, "result", as_text(output), block, call_id=str(block.get("tool_use_id")), result=result)
    return Part(role, "other", f"[{block.get('type')}]", block)
