"""OpenAI's Chat Completions API, as its many compatible servers speak it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from harness.core.jsonio import Json
from harness.core.values import AgentSpec, Charge, Content, ToolCall, ToolSpec
from harness.formats import caching, schemas
from harness.formats.base import (
    Answered,
    OnDelta,
    Part,
    Receipt,
    Role,
    Turn,
    as_blocks,
    as_count,
    as_object,
    as_string,
    as_text,
    with_own_ids,
    without,
)
from harness.formats.fields import FieldRule, of_type
from harness.formats.interface import Format
from harness.formats.openai.messages import call_of, fit_message, from_block, parts_of, raw_calls, role_of, tool_call
from harness.formats.openai.stream import OpenAIDecoder, stream_frames
from harness.formats.outgoing import Outgoing
from harness.formats.request import NO_QUIRKS, OfferedTool, Quirks, Settings, numbers, only
from harness.formats.usage import charge_of, thinking_tokens

_STOPS = {
    "stop": "end_turn",
    "eos": "end_turn",
    "tool_calls": "tool_use",
    "function_call": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
_NOT_SENT_BACK = ("annotations", "refusal", "tool_calls", "function_call")
_STRICT = schemas.StrictDialect(
    ("pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"),
    all_required=True,
    recursion=True,
)
_LIMITS = ("max_completion_tokens", "max_tokens")


class OpenAIFormat(Format):
    api = "openai"
    path = "/chat/completions"
    call_paths = re.compile(r"/chat/completions/?\Z")
    history_key = "messages"
    reserved = ("model", "messages", "system", "tools")
    answer_params = (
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
    call_ids = r".{1,40}"
    fields = (
        FieldRule("name", ("type", "role", "id", "tool_call_id", "name", "model", "finish_reason")),
        FieldRule("opaque", ("signature", "thought_signature")),
        FieldRule("opaque", ("data",), of_type("reasoning.encrypted")),
        FieldRule("opaque", ("data",), lambda holder: "format" in holder or "transcript" in holder),  # audio
        FieldRule("json_text", ("arguments",)),
        FieldRule("data", ("arguments", "metadata")),
    )

    def params(self, spec: AgentSpec, max_tokens: int, quirks: Quirks = NO_QUIRKS) -> Json:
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

    def fit(self, message: Json, outgoing: Outgoing) -> list[Json]:
        return [fit_message(message, outgoing)]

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
            cache_seconds=caching.cache_seconds(*map(params.get, self.reserved)),
            auto_cache_seconds=caching.lifetime(params.get(caching.MARKER)),
            leading=len(leading),
        )

    def user(self, content: Content) -> Json:
        return {"role": "user", "content": content if isinstance(content, str) else [from_block(b) for b in content]}

    def assistant(self, text: str, calls: Sequence[ToolCall]) -> Json:
        message: Json = {"role": "assistant", "content": text}
        return message | ({"tool_calls": [tool_call({}, call) for call in calls]} if calls else {})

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

    def is_reply(self, body: Json) -> bool:
        return bool(body.get("choices"))

    def receipt(self, envelope: Json) -> Receipt:
        return Receipt(
            as_string(envelope.get("id")),
            as_string(envelope.get("model")),
            as_count(envelope.get("created")),
            thinking_tokens(_usage(envelope)),
        )

    def stop_reason(self, envelope: Json) -> str | None:
        reason = (as_blocks(envelope.get("choices")) or [{}])[0].get("finish_reason")
        return str(reason) if reason else None

    def turn(self, message: Json, envelope: Json, call_id_prefix: str = "call") -> Turn:
        reason = self.stop_reason(envelope) or "stop"
        stop = "refusal" if message.get("refusal") else _STOPS.get(reason, reason)
        asked = raw_calls(message)
        last = asked[-1] if asked and stop == "max_tokens" else None
        calls = with_own_ids(
            [call_of(raw, str(raw.get("id") or ""), cut_off=raw is last) for raw in asked], call_id_prefix
        )
        text = "".join(str(b.get("text", "")) for b in as_blocks(message.get("content")) if b.get("type") == "text")
        if not (calls or text.strip()):
            return Turn(text, calls, stop, None)
        back = {key: value for key, value in message.items() if value is not None and key not in _NOT_SENT_BACK}
        back = {"role": "assistant", "content": None} | back
        if calls:
            back["tool_calls"] = [tool_call(raw, call) for raw, call in zip(asked, calls, strict=True)]
        return Turn(text, calls, stop, back)

    def charges(self, envelope: Json) -> list[Charge]:
        usage = _usage(envelope)
        return [charge_of(usage, envelope.get("service_tier"))] if usage else []

    def role(self, message: Json) -> Role:
        return role_of(message)

    def parts(self, message: Json) -> list[Part]:
        return parts_of(message)

    def is_own(self, message: Json) -> bool:
        has_own_fields = message.keys() & {"tool_calls", "tool_call_id", "function_call", "reasoning_content"}
        return bool(has_own_fields) or any(map(self.is_media, as_blocks(message.get("content"))))

    def is_media(self, block: Json) -> bool:
        return block.get("type") in ("image_url", "file")

    def without_thinking(self, message: Json) -> Json | None:
        # reasoning_content is unsigned, and DeepSeek requires it beside tool calls.
        return {key: value for key, value in message.items() if key != "reasoning_details"}

    def edit_results(self, message: Json, edit: Callable[[Content], Content]) -> Json:
        return message | {"content": edit(message.get("content") or "")} if message.get("role") == "tool" else message

    def decoder(self, on_delta: OnDelta | None = None) -> OpenAIDecoder:
        return OpenAIDecoder(on_delta)

    def frames(self, body: Json, *, complete: bool = True, error: Json | None = None) -> Iterator[bytes]:
        return stream_frames(body, complete, error)


def function_of(tool: ToolSpec) -> Json:
    enforced = schemas.strict(tool.schema, _STRICT) if tool.strict else None
    parameters = enforced or schemas.portable(tool.schema)
    parameters.setdefault("properties", {})
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return function | ({"strict": True} if enforced else {})


def _usage(envelope: Json) -> Json:
    """In a stream, Groq puts it in a field of its own, and Moonshot in the choice."""
    holders = (envelope, as_object(envelope.get("x_groq")), *as_blocks(envelope.get("choices")))
    return next((usage for holder in holders if (usage := as_object(holder.get("usage")))), {})


def _offered(tool: Json) -> OfferedTool:
    function = as_object(tool.get("function"))
    definition = function or tool
    name = str(definition.get("name") or as_object(tool.get("custom")).get("name") or tool.get("type"))
    schema = as_object(function.get("parameters")) if function else None
    return OfferedTool(name, definition, schema, as_string(definition.get("description")))
