"""OpenAI's Chat Completions API, as its many compatible servers speak it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from harness.core.jsonio import Json
from harness.core.values import AgentSpec, Charge, Content, ToolCall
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
    unwrapped,
    with_own_ids,
    without,
)
from harness.formats.fields import FieldRule, of_type
from harness.formats.interface import Format
from harness.formats.openai import request
from harness.formats.openai.messages import call_of, fit_message, from_block, parts_of, raw_calls, role_of, tool_call
from harness.formats.openai.stream import OpenAIDecoder, stream_frames
from harness.formats.outgoing import Outgoing
from harness.formats.request import NO_QUIRKS, Quirks, Settings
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


class OpenAIFormat(Format):
    api = "openai"
    path = "/chat/completions"
    call_paths = re.compile(r"/chat/completions/?\Z")
    history_key = "messages"
    reserved = request.RESERVED
    answer_params = request.ANSWER_PARAMS
    shared_params = (*request.IN_BOTH_OPENAI_FORMATS, "seed")
    call_ids = r".{1,40}"
    unique_call_ids = False
    fields = (
        FieldRule("name", ("type", "role", "id", "tool_call_id", "name", "model", "finish_reason")),
        FieldRule("opaque", ("signature", "thought_signature")),
        FieldRule("opaque", ("data",), of_type("reasoning.encrypted")),
        FieldRule("opaque", ("data",), lambda holder: "format" in holder or "transcript" in holder),  # audio
        FieldRule("data", ("arguments", "metadata")),
    )

    def params(self, spec: AgentSpec, max_tokens: int, quirks: Quirks = NO_QUIRKS) -> Json:
        return request.params_of(spec, quirks)

    def fit(self, message: Json, outgoing: Outgoing) -> list[Json]:
        return [fit_message(message, outgoing)]

    def settings(self, params: Json) -> Settings:
        return request.settings_of(params)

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
        return first["message"], body | {"choices": [without(first, "message"), *others]}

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

    def with_plain_arguments(self, message: Json) -> Json:
        calls = [(raw, as_object(raw.get("function"))) for raw in raw_calls(message)]
        plain = [raw | {"function": f | {"arguments": unwrapped(f.get("arguments"))}} if f else raw for raw, f in calls]
        return message | {"tool_calls": plain} if plain else message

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


def _usage(envelope: Json) -> Json:
    """In a stream, Groq puts it in a field of its own, and Moonshot in the choice."""
    holders = (envelope, as_object(envelope.get("x_groq")), *as_blocks(envelope.get("choices")))
    return next((usage for holder in holders if (usage := as_object(holder.get("usage")))), {})
