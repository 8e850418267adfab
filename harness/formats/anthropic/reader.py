"""Read Anthropic's Messages API: a request's settings, content blocks as parts, and a reply's calls and cost."""

from __future__ import annotations

from typing import Any

from msgspec import structs

from harness.core.jsonio import Json, dumps
from harness.core.values import Charge, ToolCall, ToolResult
from harness.formats import caching
from harness.formats.anthropic.stream import CUT_OFF
from harness.formats.base import (
    Citation,
    Part,
    Receipt,
    Role,
    ServerToolUse,
    Source,
    Turn,
    as_blocks,
    as_count,
    as_object,
    as_string,
    as_text,
    text_in,
    without,
)
from harness.formats.interface import FieldRule, Reader, of_type
from harness.formats.request import OfferedTool, Settings, SplitRequest, ThreadLink, numbers, only
from harness.formats.usage import CONTAINER, service_tier, stated_usd, thinking_tokens

RESERVED = ("model", "messages", "system", "tools")
THINKING = ("thinking", "redacted_thinking")
_OWN_BLOCKS = ("tool_use", "tool_result", *THINKING, "server_tool_use", "image", "document")


class AnthropicReader(Reader):
    api = "anthropic"
    history_key = "messages"
    fields = (
        FieldRule("name", ("type", "role", "id", "tool_use_id", "name", "model", "media_type", "stop_reason")),
        FieldRule("opaque", ("signature", "encrypted_content", "encrypted_index", "encrypted_stdout")),
        FieldRule("opaque", ("data",), of_type("base64", "redacted_thinking")),
        FieldRule("data", ("input",), lambda holder: as_string(holder.get("type")).endswith("tool_use")),
        FieldRule("data", ("metadata",)),
    )

    def split_request(self, body: bytes, url: str) -> SplitRequest:
        split = super().split_request(body, url)
        if as_object(split.params.get("thread")):
            split.thread = split.params.pop("thread")
        return split

    def settings(self, params: Json) -> Settings:
        leading = as_blocks(params.get("messages"))
        return Settings(
            model=as_string(params.get("model")),
            stream=bool(params.get("stream")),
            system=as_blocks(params.get("system")) + [b for each in leading for b in as_blocks(each.get("content"))],
            tools=[_offered(tool) for tool in as_blocks(params.get("tools"))],
            other=without(params, *RESERVED),
            sampling=numbers(params, max_tokens="max_tokens", temperature="temperature", top_p="top_p", top_k="top_k"),
            in_cache_key=only(params, "tool_choice", "thinking", "output_config", "speed"),
            cache_seconds=caching.cache_seconds(*map(params.get, RESERVED)),
            auto_cache_seconds=caching.lifetime(params.get(caching.MARKER)),
            leading=len(leading),
        )

    def thread_link(self, thread: Json) -> ThreadLink:
        return ThreadLink(as_string(thread.get("previous_message_id")) or None, inherited=("system", "tools"))

    def role(self, message: Json) -> Role:
        role = message.get("role")
        return "user" if role == "user" else "system" if role in ("system", "developer") else "assistant"

    def parts(self, message: Json) -> list[Part]:
        role = self.role(message)
        return [_part(role, block) for block in as_blocks(message.get("content"))]

    def is_own(self, message: Json) -> bool:
        return any(block.get("type") in _OWN_BLOCKS for block in as_blocks(message.get("content")))

    def is_media(self, block: Json) -> bool:
        return block.get("type") == "base64"

    def split(self, body: Json) -> tuple[Json, Json]:
        if not isinstance(body.get("content"), list):
            return {}, body
        return {"role": "assistant", "content": body["content"]}, without(body, "role", "content")

    def receipt(self, envelope: Json) -> Receipt:
        return Receipt(
            id=as_string(envelope.get("id")),
            model=as_string(envelope.get("model")),
            stop_reason=str(envelope["stop_reason"]) if envelope.get("stop_reason") else None,
            thinking_tokens=thinking_tokens(as_object(envelope.get("usage"))),
        )

    def stop_detail(self, envelope: Json) -> str:
        details = as_object(envelope.get("stop_details"))
        return ": ".join(filter(None, (as_string(details.get(key)) for key in ("category", "explanation"))))

    def turn(self, message: Json, envelope: Json, call_id_prefix: str = "call") -> Turn:
        blocks, stop = as_blocks(message.get("content")), str(envelope.get("stop_reason") or "end_turn")
        cut_off = dict(as_object(envelope.get(CUT_OFF)))
        if stop == "max_tokens" and blocks and blocks[-1].get("type") == "tool_use":
            cut_off.setdefault(str(len(blocks) - 1), dumps(blocks[-1].get("input")))  # however valid it looks
        calls = [_call(b, cut_off.get(str(index))) for index, b in enumerate(blocks) if b.get("type") == "tool_use"]
        text = "".join(text_in(block, "text") for block in blocks if block.get("type") == "text")
        # The API sends blank text blocks, but refuses to take them back.
        kept = [block for block in blocks if block.get("type") != "text" or text_in(block, "text").strip()]
        container = as_object(envelope.get("container")).get("id")
        sticky_params = {"container": container} if container else {}
        back = {"role": "assistant", "content": kept} if kept else None
        return Turn(text, calls, stop, back, sticky_params, server_tool_pending=_has_pending_server_tool(blocks))

    def charges(self, message: Json, envelope: Json) -> list[Charge]:
        usage = as_object(envelope.get("usage"))
        if not usage:
            return []
        mode, speed = service_tier(usage.get("service_tier")), as_string(usage.get("speed"))
        mode |= {"speed": speed} if speed not in ("", "standard") else {}
        region = as_string(usage.get("inference_geo"))
        mode |= {"inference_geo": region} if region not in ("", "global", "not_available") else {}
        requests = as_object(usage.get("server_tool_use"))
        searches = as_count(requests.get("web_search_requests")) or 0
        is_code_free = searches or requests.get("web_fetch_requests")  # these two run code to filter what they find
        uses = {CONTAINER: 1} if envelope.get("container") and not is_code_free else {}
        # Where there are iterations, the top-level counts leave some of them out.
        iterations = as_blocks(usage.get("iterations")) or [usage]
        charges = [_charge(part, mode) for part in iterations]
        stated = stated_usd(usage)  # which covers them all
        earlier = [structs.replace(charge, stated_usd=None if stated is None else 0.0) for charge in charges[:-1]]
        return [*earlier, structs.replace(charges[-1], searches=searches, tool_uses=uses, stated_usd=stated)]


def _offered(tool: Json) -> OfferedTool:
    schema = as_object(tool["input_schema"]) if "input_schema" in tool else None
    name = str(tool.get("name") or tool.get("type"))
    return OfferedTool(name, tool, schema, as_string(tool.get("description")), bool(tool.get("defer_loading")))


def _part(role: Role, block: Json) -> Part:
    match block.get("type"):
        case "text":
            text = text_in(block, "text")
            citations = [Citation(_source(cited), len(text)) for cited in as_blocks(block.get("citations"))]
            return Part(role, "text", text, block, citations=citations)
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
            return Part(role, "result", as_text(output), block, call_id=text_in(block, "tool_use_id"), result=result)
    return Part(role, "other", f"[{block.get('type')}]", block, server=_server_tool_use(block))


def _call(block: Json, cut_off: str | None = None) -> ToolCall:
    call_id, name, arguments = text_in(block, "id"), text_in(block, "name"), block.get("input", {})
    if cut_off is None and isinstance(arguments, dict):
        return ToolCall(call_id, name, arguments)
    return ToolCall(call_id, name, None, dumps(arguments) if cut_off is None else str(cut_off))


def _server_tool_use(block: Json) -> ServerToolUse | None:
    kind = as_string(block.get("type"))
    if kind.endswith("_tool_use"):
        return ServerToolUse(as_string(block.get("name")), as_string(block.get("id")), as_object(block.get("input")))
    if not kind.endswith("_tool_result"):
        return None
    content = block.get("content")
    found = as_blocks([content] if isinstance(content, dict) else content)
    return ServerToolUse(
        kind.removesuffix("_tool_result"),
        as_string(block.get("tool_use_id")),
        output="\n".join(_output(each) for each in found if not each.get("url")),
        sources=[_source(each) for each in found if each.get("url")],
        failed=bool(block.get("is_error")) or any(each.get("error_code") for each in found),
    )


def _output(result: Json) -> str:
    printed = [as_string(result[key]) for key in ("text", "error_code", "stdout", "stderr") if key in result]
    return "".join(printed) if printed else dumps(result)


def _source(found: Json) -> Source:
    title: Any = found.get("title") or found.get("document_title") or as_object(found.get("content")).get("title")
    return Source(
        as_string(title), as_string(found.get("url") or found.get("source")), as_string(found.get("cited_text"))
    )


def _has_pending_server_tool(blocks: list[Json]) -> bool:
    """One that has no result yet, or whose code, begun in an earlier reply, now calls one of our tools."""
    finished = [block.get("tool_use_id") for block in blocks]
    return any(
        (block.get("type") == "server_tool_use" and block.get("id") not in finished)
        or (block.get("type") == "tool_use" and as_object(block.get("caller")).get("type", "direct") != "direct")
        for block in blocks
    )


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
