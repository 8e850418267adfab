"""OpenAI's Chat Completions API, as its many compatible servers speak it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from harness.core.jsonio import Json, dumps
from harness.core.values import AgentSpec, Api, Charge, Content, ToolCall, ToolResult
from harness.formats.base import Answered, OnDelta, Part, Turn, as_blocks, as_count, as_object, as_text, parse_call
from harness.formats.openai.stream import OpenAIDecoder, stream_frames

_STOPS = {
    "stop": "end_turn",
    "eos": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
_NOT_SENT_BACK = ("annotations", "refusal", "tool_calls")


class OpenAIFormat:
    api: Api = "openai"
    path = "/chat/completions"

    def params(self, spec: AgentSpec, max_tokens: int) -> Json:
        # No default for max_tokens: servers disagree on its name, and all can do without.
        params: Json = {"model": spec.model, "stream": True}
        if spec.params.get("stream", True):
            params["stream_options"] = {"include_usage": True}
        if spec.system:
            params["messages"] = [{"role": "system", "content": spec.system}]
        functions = [
            {"name": tool.name, "description": tool.description, "parameters": tool.schema}
            | ({"strict": True} if tool.strict else {})
            for tool in spec.tools
        ]
        if functions or spec.server_tools:
            params["tools"] = [{"type": "function", "function": each} for each in functions] + spec.server_tools
        return params | spec.params

    def user(self, content: Content) -> Json:
        return {"role": "user", "content": content if isinstance(content, str) else [_from_block(b) for b in content]}

    def assistant(self, text: str, calls: Sequence[ToolCall]) -> Json:
        message: Json = {"role": "assistant", "content": text}
        return message | ({"tool_calls": [_tool_call({}, call) for call in calls]} if calls else {})

    def results(self, answered: Answered, note: str | None = None) -> list[Json]:
        messages: list[Json] = []
        media: list[Json] = []  # a tool message holds only text, so these follow in a user message
        for call, result in answered:
            text = ("Error: " if result.error else "") + as_text(result.output)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
            media += [block for block in as_blocks(result.output) if block.get("type") in ("image", "document")]
        after = media + as_blocks(note) if media else note
        return messages + ([self.user(after)] if after else [])

    def split(self, body: Json) -> tuple[Json, Json]:
        first, *others = as_blocks(body.get("choices")) or [{}]
        if not as_object(first.get("message")):
            return {}, body
        rest = {key: value for key, value in first.items() if key != "message"}
        return first["message"], body | {"choices": [rest, *others]}

    def join(self, message: Json, envelope: Json) -> Json:
        if not message:
            return envelope
        first, *others = as_blocks(envelope.get("choices")) or [{}]
        return envelope | {"choices": [first | {"message": message}, *others]}

    def stop_reason(self, envelope: Json) -> str | None:
        reason = (as_blocks(envelope.get("choices")) or [{}])[0].get("finish_reason")
        return str(reason) if reason else None

    def turn(self, message: Json, envelope: Json, call_id_prefix: str = "call") -> Turn:
        reason = self.stop_reason(envelope) or "stop"
        stop = "refusal" if message.get("refusal") else _STOPS.get(reason, reason)
        raw_calls = as_blocks(message.get("tool_calls"))
        calls: list[ToolCall] = []
        for position, raw in enumerate(raw_calls, 1):
            is_unique = raw.get("id") and all(raw["id"] != call.id for call in calls)
            call_id = str(raw["id"]) if is_unique else f"{call_id_prefix}_{position}"
            calls.append(_call(raw, call_id, cut_off=stop == "max_tokens" and position == len(raw_calls)))
        text = "".join(str(b.get("text", "")) for b in as_blocks(message.get("content")) if b.get("type") == "text")
        if not (calls or text.strip()):
            return Turn(text, calls, stop, None)
        back = {key: value for key, value in message.items() if value is not None and key not in _NOT_SENT_BACK}
        back = {"role": "assistant", "content": None} | back
        if calls:
            back["tool_calls"] = [_tool_call(raw, call) for raw, call in zip(raw_calls, calls, strict=True)]
        return Turn(text, calls, stop, back)

    def charges(self, envelope: Json) -> list[Charge]:
        usage = as_object(envelope.get("usage"))
        if not usage:
            return []
        details = as_object(usage.get("prompt_tokens_details"))
        read = as_count(usage.get("prompt_cache_hit_tokens", details.get("cached_tokens")))
        written = as_count(details.get("cache_write_tokens"))
        prompt = as_count(usage.get("prompt_tokens"))  # which includes both
        output, total = as_count(usage.get("completion_tokens")), as_count(usage.get("total_tokens"))
        if prompt is not None and output is not None and total is not None:
            output = max(output, total - prompt)  # some servers count thinking only in the total
        tier = envelope.get("service_tier")
        return [
            Charge(
                input=None if prompt is None else max(0, prompt - (read or 0) - (written or 0)),
                cache_read=read,
                cache_write=written,
                output=output,
                mode={"service_tier": tier} if isinstance(tier, str) and tier not in ("default", "auto") else {},
            )
        ]

    def parts(self, message: Json) -> list[Part]:
        role, content = str(message.get("role", "assistant")), message.get("content")
        if role in ("tool", "function"):
            text, call_id = as_text(content), str(message.get("tool_call_id", ""))
            return [Part(role, "result", text, message, call_id=call_id, result=ToolResult(text))]
        reasoning = message.get("reasoning_content") or message.get("reasoning")
        parts = [Part(role, "thinking", str(reasoning), {"reasoning": reasoning})] if reasoning else []
        parts += [_part(role, block) for block in as_blocks(content or message.get("refusal"))]
        calls = as_blocks(message.get("tool_calls"))
        return parts + [Part(role, "call", block=raw, call=_call(raw, str(raw.get("id", "")))) for raw in calls]

    def without_thinking(self, message: Json) -> Json | None:
        # reasoning_content is unsigned, and DeepSeek requires it beside tool calls.
        return {key: value for key, value in message.items() if key != "reasoning_details"}

    def edit_results(self, message: Json, edit: Callable[[Content], Content]) -> Json:
        return message | {"content": edit(message.get("content") or "")} if message.get("role") == "tool" else message

    def decoder(self, on_delta: OnDelta | None = None) -> OpenAIDecoder:
        return OpenAIDecoder(on_delta)

    def frames(self, body: Json, *, complete: bool = True, error: Json | None = None) -> Iterator[bytes]:
        return stream_frames(body, complete, error)


def _call(raw: Json, call_id: str, *, cut_off: bool = False) -> ToolCall:
    function = as_object(raw.get("function"))
    given: Any = function.get("arguments") or ""
    name, arguments = str(function.get("name", "")), given if isinstance(given, str) else dumps(given)
    return ToolCall(call_id, name, None, arguments) if cut_off else parse_call(call_id, name, arguments)


def _tool_call(raw: Json, call: ToolCall) -> Json:
    """A call to send back. Servers parse the history, so arguments that are not JSON go back as none."""
    given = as_object(raw.get("function")).get("arguments")
    arguments = given if call.input and isinstance(given, str) else dumps(call.input or {})
    extras = {key: value for key, value in raw.items() if key != "index"}
    return extras | {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _from_block(block: Json) -> Json:
    """An image or document in Anthropic's shape becomes OpenAI's. Anything else is taken to be that already."""
    source = as_object(block.get("source"))
    url = source.get("url") or f"data:{source.get('media_type')};base64,{source.get('data')}"
    if source.get("type") == "text":
        return {"type": "text", "text": source.get("data")}
    if block.get("type") == "image":
        return {"type": "image_url", "image_url": {"url": url}}
    if block.get("type") == "document":
        return {"type": "file", "file": {"filename": block.get("title", "document.pdf"), "file_data": url}}
    return block


def _part(role: str, block: Json) -> Part:
    match block.get("type"):
        case "text":
            return Part(role, "text", str(block.get("text", "")), block)
        case "thinking":
            return Part(role, "thinking", as_text(block.get("thinking")), block)
        case "image_url":
            return _media(role, "image", as_object(block.get("image_url")).get("url"))
        case "file":
            return _media(role, "document", as_object(block.get("file")).get("file_data"))
    return Part(role, "other", f"[{block.get('type')}]", block)


def _media(role: str, kind: str, url: Any) -> Part:
    media_type, inline, data = str(url).removeprefix("data:").partition(";base64,")
    source = {"type": "base64", "media_type": media_type, "data": data} if inline else {"type": "url", "url": url}
    return Part(role, "media", f"[{kind}]", {"type": kind, "source": source})
