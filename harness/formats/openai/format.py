"""Write requests to OpenAI's Chat Completions API."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from harness.core.jsonio import Json
from harness.core.values import AgentSpec, Content, ToolCall, ToolSpec
from harness.formats import caching, schemas
from harness.formats.base import (
    Answered,
    Receipt,
    Turn,
    as_blocks,
    as_object,
    as_string,
    as_text,
    unwrapped,
    url_of,
    without,
)
from harness.formats.interface import Format
from harness.formats.openai.reader import RESERVED, OpenAIReader, custom_call, raw_calls, tool_call
from harness.formats.openai.stream import OpenAIDecoder, stream_frames
from harness.formats.outgoing import Outgoing, sendable_name
from harness.formats.request import NO_QUIRKS, Quirks

IN_BOTH_OPENAI_FORMATS = (
    "max_completion_tokens", "reasoning_effort", "parallel_tool_calls", "service_tier", "store", "metadata", "user",
    "safety_identifier", "prompt_cache_key", "prompt_cache_retention",
)  # fmt: skip
_STRICT = schemas.StrictDialect(
    ("pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"),
    all_required=True,
    recursion=True,
)
_LIMITS = ("max_completion_tokens", "max_tokens")
_MEANINGS = {  # of the finish reasons that compatible servers have added
    "function_call_filter: MALFORMED_FUNCTION_CALL": "malformed_function_call",
    "model_length": "model_context_window_exceeded",
    "sensitive": "refusal",
    **dict.fromkeys(("error", "abort", "network_error", "insufficient_system_resource"), "aborted"),
}
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class OpenAIFormat(OpenAIReader, Format):
    path = "/chat/completions"
    call_paths = re.compile(r"/chat/completions/?\Z")
    reserved = RESERVED
    answer_params = (
        *_LIMITS, "tool_choice", "parallel_tool_calls", "response_format", "stop", "n", "prediction",
        "web_search_options", "modalities", "audio",
    )  # fmt: skip
    shared_params = (*IN_BOTH_OPENAI_FORMATS, "seed")
    call_ids = r".{1,40}"
    unique_call_ids = False
    decoder = OpenAIDecoder
    frames = staticmethod(stream_frames)

    def _interpret(self, turn: Turn, message: Json, envelope: Json) -> None:
        turn.stop = _MEANINGS.get(turn.stop, turn.stop)
        turn.stop_detail = turn.stop_detail or as_string(message.get("refusal"))
        turn.text = turn.text or as_string(as_object(message.get("audio")).get("transcript"))
        asked = zip(raw_calls(message), turn.calls, strict=True)
        turn.calls = [custom_call(raw, call.id) or call for raw, call in asked]
        if turn.message:
            return
        receipt, kinds = self.receipt(envelope), {part.kind for part in self.parts(message)}
        if turn.text.strip() or "media" in kinds:
            media = {name: message[name] for name in ("content", "images", "audio") if message.get(name)}
            turn.message = {"role": "assistant", "content": ""} | media
        elif (turn.stop, receipt.stop_reason) == ("end_turn", "stop") and (
            "thinking" in kinds or "gemini" in receipt.model
        ):
            turn.stop = "empty_reply"

    def user(self, content: Content) -> Json:
        return {"role": "user", "content": content if isinstance(content, str) else [_from_block(b) for b in content]}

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

    def without_thinking(self, message: Json) -> Json | None:
        # reasoning_content is unsigned, and DeepSeek requires it beside tool calls.
        return without(message, "reasoning_details")

    def edit_results(self, message: Json, edit: Callable[[Content], Content]) -> Json:
        return message | {"content": edit(message.get("content") or "")} if message.get("role") == "tool" else message

    def with_plain_arguments(self, message: Json) -> Json:
        calls = [(raw, as_object(raw.get("function"))) for raw in raw_calls(message)]
        plain = [raw | {"function": f | {"arguments": unwrapped(f.get("arguments"))}} if f else raw for raw, f in calls]
        return message | {"tool_calls": plain} if plain else message

    def params(self, spec: AgentSpec, max_tokens: int, quirks: Quirks = NO_QUIRKS) -> Json:
        # No default for max_tokens: servers disagree on its name, and all can do without.
        params: Json = {"model": spec.model, "stream": True}
        if spec.params.get("stream", True) and quirks.stream_usage:
            params["stream_options"] = {"include_usage": True}
        if spec.system:
            params["messages"] = [{"role": "system", "content": spec.system}]
        defined = [as_object(each.get("custom")).get("name") for each in spec.server_tools]
        functions = [function_of(tool) for tool in spec.tools if tool.name not in defined]
        if functions or spec.server_tools:
            params["tools"] = [{"type": "function", "function": each} for each in functions] + spec.server_tools
        if quirks.cache_markers:
            params |= caching.marker_for(spec)
        limit = quirks.max_tokens_param
        return params | {limit if limit and name in _LIMITS else name: value for name, value in spec.params.items()}

    def fit(self, message: Json, outgoing: Outgoing) -> list[Json]:
        quirks = outgoing.quirks
        if "tool_call_id" in message:
            return [message | {"tool_call_id": outgoing.ids.of_result(as_string(message["tool_call_id"]))}]
        if self.role(message) != "assistant":
            needs_a_reply = (
                not quirks.user_after_results and outgoing.sent.length and "tool_call_id" in outgoing.sent.message
            )
            return [self.assistant("Noted.", []), message] if needs_a_reply else [message]
        fitted = without(message, "channel", *quirks.refused_fields)  # Groq sends a channel that no server takes
        if transcript := as_object(message.get("audio")).get("transcript"):  # the audio's id expires, and this does not
            fitted = without(fitted, "audio") | {"content": message.get("content") or transcript}
        if calls := as_blocks(message.get("tool_calls")):
            fitted["tool_calls"] = [_fit_call(call, outgoing) for call in calls]
            if quirks.reasoning_with_calls:
                fitted.setdefault("reasoning_content", "")
            if quirks.signed_calls:
                fitted["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
        return [fitted]

    def is_reply(self, body: Json) -> bool:
        return bool(body.get("choices"))

    def envelope(self, receipt: Receipt) -> Json:
        return {"id": receipt.id, "model": receipt.model, "choices": [{"finish_reason": receipt.stop_reason}]}

    def join(self, message: Json, envelope: Json) -> Json:
        if not message:
            return envelope
        first, *others = as_blocks(envelope.get("choices")) or [{}]
        return envelope | {"choices": [first | {"message": message}, *others]}


def function_of(tool: ToolSpec) -> Json:
    enforced = schemas.strict(tool.schema, _STRICT) if tool.strict else None
    parameters = enforced or schemas.portable(tool.schema)
    parameters.setdefault("properties", {})
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return function | ({"strict": True} if enforced else {})


def _fit_call(call: Json, outgoing: Outgoing) -> Json:
    fitted = call | {"id": outgoing.ids.of_call(as_string(call.get("id")))}
    if call.get("custom"):  # a tool that takes free text, whose call our histories hold as a function's too
        return without(fitted, "function") | {"type": "custom"}
    function = as_object(call.get("function"))
    return fitted | {"function": function | {"name": sendable_name(function.get("name"))}}


def _from_block(block: Json) -> Json:
    """An image or document in Anthropic's shape becomes OpenAI's. Anything else is taken to be that already."""
    source = as_object(block.get("source"))
    if source.get("type") == "text":
        return {"type": "text", "text": source.get("data")}
    if block.get("type") == "image":
        return {"type": "image_url", "image_url": {"url": url_of(source)}}
    if block.get("type") == "document":
        return {"type": "file", "file": {"filename": block.get("title", "document.pdf"), "file_data": url_of(source)}}
    return block
