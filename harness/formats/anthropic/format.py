"""Anthropic's Messages API."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from harness.core.jsonio import Json
from harness.core.values import AgentSpec, Charge, Content, ToolCall
from harness.formats.anthropic import reply, request
from harness.formats.anthropic.blocks import THINKING, part_of
from harness.formats.anthropic.stream import AnthropicDecoder, stream_frames
from harness.formats.base import (
    Answered,
    OnDelta,
    Part,
    Receipt,
    Role,
    Turn,
    as_blocks,
    as_object,
    as_string,
    as_text,
    without,
)
from harness.formats.fields import FieldRule, of_type
from harness.formats.interface import Format
from harness.formats.outgoing import Outgoing
from harness.formats.request import NO_QUIRKS, Quirks, Settings, SplitRequest, ThreadLink
from harness.formats.usage import thinking_tokens

_OWN_BLOCKS = ("tool_use", "tool_result", *THINKING, "server_tool_use", "image", "document")
_NO_DETAILS = "The tool failed, and gave no reason."


class AnthropicFormat(Format):
    api = "anthropic"
    path = "/v1/messages"
    call_paths = re.compile(
        r"(/v1/messages"
        r"|/publishers/anthropic/models/(?!count-tokens)[^/]+:(streamR|r)awPredict"  # Vertex
        r"|/model/[^/]*anthropic[^/]*/invoke)/?\Z"  # Bedrock
    )
    history_key = "messages"
    reserved = request.RESERVED
    answer_params = request.ANSWER_PARAMS
    shared_params = ("top_k", "stop_sequences")
    call_ids = r"[a-zA-Z0-9_-]+"
    fields = (
        FieldRule("name", ("type", "role", "id", "tool_use_id", "name", "model", "media_type", "stop_reason")),
        FieldRule("opaque", ("signature", "encrypted_content", "encrypted_index", "encrypted_stdout")),
        FieldRule("opaque", ("data",), of_type("base64", "redacted_thinking")),
        FieldRule("data", ("input",), lambda holder: as_string(holder.get("type")).endswith("tool_use")),
        FieldRule("data", ("metadata",)),
    )

    def params(self, spec: AgentSpec, max_tokens: int, quirks: Quirks = NO_QUIRKS) -> Json:
        return request.params_of(spec, max_tokens, quirks)

    def fit(self, message: Json, outgoing: Outgoing) -> list[Json]:
        if not isinstance(message.get("content"), list):
            return [message]
        return [message | {"content": [_fit_block(block, outgoing) for block in as_blocks(message["content"])]}]

    def split_request(self, body: bytes, url: str) -> SplitRequest:
        split = super().split_request(body, url)
        if as_object(split.params.get("thread")):
            split.thread = split.params.pop("thread")
        return split

    def settings(self, params: Json) -> Settings:
        return request.settings_of(params)

    def thread_link(self, thread: Json) -> ThreadLink:
        return ThreadLink(as_string(thread.get("previous_message_id")) or None, inherited=("system", "tools"))

    def thread_params(self, thread: Json) -> Json:
        return {"thread": thread}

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
        return {"role": "assistant", "content": body["content"]}, without(body, "role", "content")

    def join(self, message: Json, envelope: Json) -> Json:
        return envelope | message

    def is_reply(self, body: Json) -> bool:
        return isinstance(body.get("content"), list)

    def receipt(self, envelope: Json) -> Receipt:
        thinking = thinking_tokens(as_object(envelope.get("usage")))
        return Receipt(as_string(envelope.get("id")), as_string(envelope.get("model")), thinking_tokens=thinking)

    def stop_reason(self, envelope: Json) -> str | None:
        return str(envelope["stop_reason"]) if envelope.get("stop_reason") else None

    def turn(self, message: Json, envelope: Json, call_id_prefix: str = "call") -> Turn:
        return reply.turn_of(message, envelope, self.stop_reason(envelope) or "end_turn")

    def charges(self, envelope: Json) -> list[Charge]:
        return reply.charges_of(envelope)

    def role(self, message: Json) -> Role:
        role = message.get("role")
        return "user" if role == "user" else "system" if role in ("system", "developer") else "assistant"

    def parts(self, message: Json) -> list[Part]:
        role = self.role(message)
        return [part_of(role, block) for block in as_blocks(message.get("content"))]

    def is_own(self, message: Json) -> bool:
        return any(block.get("type") in _OWN_BLOCKS for block in as_blocks(message.get("content")))

    def is_media(self, block: Json) -> bool:
        return block.get("type") == "base64"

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

    def decoder(self, on_delta: OnDelta | None = None) -> AnthropicDecoder:
        return AnthropicDecoder(on_delta)

    def frames(self, body: Json, *, complete: bool = True, error: Json | None = None) -> Iterator[bytes]:
        return stream_frames(body, complete, error)


def _fit_block(block: Json, outgoing: Outgoing) -> Json:
    if block.get("type") == "tool_use":
        return block | {"id": outgoing.ids.of_call(as_string(block.get("id")))}
    if block.get("type") == "tool_result":
        block = block | {"tool_use_id": outgoing.ids.of_result(as_string(block.get("tool_use_id")))}
        if block.get("is_error") and not as_text(block.get("content")).strip():
            block["content"] = _NO_DETAILS
    return block
