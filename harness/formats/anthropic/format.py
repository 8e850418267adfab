"""Anthropic's Messages API."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from msgspec import structs

from harness.core.jsonio import Json, dumps
from harness.core.values import AgentSpec, Charge, Content, ToolCall, ToolSpec
from harness.formats import caching, schemas
from harness.formats.anthropic.blocks import THINKING, call_of, part_of
from harness.formats.anthropic.stream import CUT_OFF, AnthropicDecoder, stream_frames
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
    without,
)
from harness.formats.fields import FieldRule, of_type
from harness.formats.interface import Format
from harness.formats.outgoing import Outgoing
from harness.formats.request import NO_QUIRKS, OfferedTool, Quirks, Settings, SplitRequest, ThreadLink, numbers, only
from harness.formats.usage import stated_usd, thinking_tokens

_OWN_BLOCKS = ("tool_use", "tool_result", *THINKING, "server_tool_use", "image", "document")
_STRICT = schemas.StrictDialect(("default",), all_required=False, recursion=False)
_MAX_THINKING_TOKENS = 23_000  # with a reply's, this stays within what every model that thinks can write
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
    reserved = ("model", "messages", "system", "tools")
    answer_params = (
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
    call_ids = r"[a-zA-Z0-9_-]+"
    fields = (
        FieldRule("name", ("type", "role", "id", "tool_use_id", "name", "model", "media_type", "stop_reason")),
        FieldRule("opaque", ("signature", "encrypted_content", "encrypted_index", "encrypted_stdout")),
        FieldRule("opaque", ("data",), of_type("base64", "redacted_thinking")),
        FieldRule("data", ("input",), lambda holder: as_string(holder.get("type")).endswith("tool_use")),
        FieldRule("data", ("metadata",)),
    )

    def params(self, spec: AgentSpec, max_tokens: int, quirks: Quirks = NO_QUIRKS) -> Json:
        params: Json = {"model": spec.model, "max_tokens": max_tokens, "stream": True}
        if spec.system:
            params["system"] = spec.system
        tools = [_tool(tool) for tool in spec.tools]
        if tools or spec.server_tools:
            params["tools"] = tools + spec.server_tools
        params["max_tokens"] += _room_for_thinking(spec.params, max_tokens, quirks)
        return params | caching.marker_for(spec) | spec.params

    def fit(self, message: Json, outgoing: Outgoing) -> list[Json]:
        if not isinstance(message.get("content"), list):
            return [message]
        return [message | {"content": [_fit_block(block, outgoing) for block in as_blocks(message["content"])]}]

    def split_request(self, body: bytes, url: str) -> SplitRequest:
        request = super().split_request(body, url)
        if as_object(request.params.get("thread")):
            request.thread = request.params.pop("thread")
        return request

    def settings(self, params: Json) -> Settings:
        leading = as_blocks(params.get("messages"))
        return Settings(
            model=as_string(params.get("model")),
            stream=bool(params.get("stream")),
            system=as_blocks(params.get("system")) + [b for each in leading for b in as_blocks(each.get("content"))],
            tools=[_offered(tool) for tool in as_blocks(params.get("tools"))],
            other=without(params, *self.reserved),
            sampling=numbers(params, max_tokens="max_tokens", temperature="temperature", top_p="top_p", top_k="top_k"),
            in_cache_key=only(params, "tool_choice", "thinking", "output_config", "speed"),
            cache_seconds=caching.cache_seconds(*map(params.get, self.reserved)),
            auto_cache_seconds=caching.lifetime(params.get(caching.MARKER)),
            leading=len(leading),
        )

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
        envelope = {key: value for key, value in body.items() if key not in ("role", "content")}
        return {"role": "assistant", "content": body["content"]}, envelope

    def join(self, message: Json, envelope: Json) -> Json:
        return envelope | message

    def is_reply(self, body: Json) -> bool:
        return isinstance(body.get("content"), list)

    def receipt(self, envelope: Json) -> Receipt:
        return Receipt(
            as_string(envelope.get("id")),
            as_string(envelope.get("model")),
            None,
            thinking_tokens(as_object(envelope.get("usage"))),
        )

    def stop_reason(self, envelope: Json) -> str | None:
        return str(envelope["stop_reason"]) if envelope.get("stop_reason") else None

    def turn(self, message: Json, envelope: Json, call_id_prefix: str = "call") -> Turn:
        blocks = as_blocks(message.get("content"))
        stop = self.stop_reason(envelope) or "end_turn"
        cut_off = dict(as_object(envelope.get(CUT_OFF)))
        if stop == "max_tokens" and blocks and blocks[-1].get("type") == "tool_use":
            cut_off.setdefault(str(len(blocks) - 1), dumps(blocks[-1].get("input")))  # however valid it looks
        calls = [call_of(b, cut_off.get(str(index))) for index, b in enumerate(blocks) if b.get("type") == "tool_use"]
        text = "".join(str(block.get("text", "")) for block in blocks if block.get("type") == "text")
        # The API sends blank text blocks, but refuses to take them back.
        kept = [block for block in blocks if block.get("type") != "text" or str(block.get("text", "")).strip()]
        container = as_object(envelope.get("container")).get("id")
        carry = {"container": container} if container else {}
        finished = [block.get("tool_use_id") for block in blocks]
        pending = any(block.get("type") == "server_tool_use" and block.get("id") not in finished for block in blocks)
        back = {"role": "assistant", "content": kept} if kept else None
        return Turn(text, calls, stop, back, carry, server_tool_pending=pending)

    def charges(self, envelope: Json) -> list[Charge]:
        usage = as_object(envelope.get("usage"))
        if not usage:
            return []
        mode = {"processing": "batch"} if usage.get("service_tier") == "batch" else {}
        mode |= {"speed": "fast"} if usage.get("speed") == "fast" else {}
        region = as_string(usage.get("inference_geo"))
        mode |= {"inference_geo": region} if region not in ("", "global", "not_available") else {}
        searches = as_count(as_object(usage.get("server_tool_use")).get("web_search_requests")) or 0
        # Where there are iterations, the top-level counts leave some of them out.
        iterations = as_blocks(usage.get("iterations")) or [usage]
        charges = [_charge(part, mode) for part in iterations]
        stated = stated_usd(usage)  # which covers them all
        earlier = [structs.replace(charge, stated_usd=None if stated is None else 0.0) for charge in charges[:-1]]
        return [*earlier, structs.replace(charges[-1], searches=searches, stated_usd=stated)]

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


def _room_for_thinking(params: Json, max_tokens: int, quirks: Quirks) -> int:
    """Thinking counts against max_tokens, which must exceed its budget. Without a budget, it gets a generous share."""
    thinking = as_object((params | as_object(params.get("extra_body"))).get("thinking"))
    thinks = thinking.get("type") != "disabled" if thinking else quirks.thinks
    return as_count(thinking.get("budget_tokens")) or (min(3 * max_tokens, _MAX_THINKING_TOKENS) if thinks else 0)


def _tool(tool: ToolSpec) -> Json:
    enforced = schemas.strict(tool.schema, _STRICT) if tool.strict else None
    described = {"name": tool.name, "description": tool.description}
    return described | (
        {"input_schema": enforced, "strict": True} if enforced else {"input_schema": schemas.portable(tool.schema)}
    )


def _fit_block(block: Json, outgoing: Outgoing) -> Json:
    if block.get("type") == "tool_use":
        return block | {"id": outgoing.ids.of_call(as_string(block.get("id")))}
    if block.get("type") == "tool_result":
        block = block | {"tool_use_id": outgoing.ids.of_result(as_string(block.get("tool_use_id")))}
        if block.get("is_error") and not as_text(block.get("content")).strip():
            block["content"] = _NO_DETAILS
    return block


def _offered(tool: Json) -> OfferedTool:
    schema = as_object(tool["input_schema"]) if "input_schema" in tool else None
    name = str(tool.get("name") or tool.get("type"))
    return OfferedTool(name, tool, schema, as_string(tool.get("description")), bool(tool.get("defer_loading")))


def _charge(usage: Json, mode: dict[str, str]) -> Charge:
    written = as_count(usage.get("cache_creation_input_tokens"))
    for_an_hour = as_count(as_object(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")) or 0
    return Charge(
        input=as_count(usage.get("input_tokens")),
        cache_read=as_count(usage.get("cache_read_input_tokens")),
        cache_write=written,
        output=as_count(usage.get("output_tokens")),
        cache_write_1h=min(for_an_hour, written or 0),
        model=str(usage.get("model") or ""),
        mode=mode,
    )
