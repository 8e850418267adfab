"""Read OpenAI's Responses API, whose history is a list of items."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, TypedDict
from urllib.parse import urlsplit

import msgspec
from msgspec import structs

from harness.core.jsonio import Json, encode
from harness.core.values import Charge
from harness.formats import caching
from harness.formats.base import (
    Part,
    Receipt,
    Role,
    Turn,
    as_blocks,
    as_count,
    as_object,
    as_string,
    with_own_ids,
    without,
)
from harness.formats.interface import FieldRule, Reader, of_type
from harness.formats.openai.reader import filters_that_blocked
from harness.formats.request import OfferedTool, Settings, SplitRequest, ThreadLink, numbers, only
from harness.formats.responses.items import (
    ITEMS,
    call_of,
    folded,
    function_call,
    is_client_call,
    items_of,
    parts_of,
    role_of,
    spans,
)
from harness.formats.usage import CONTAINER, charge_of, thinking_tokens

AS_TEXT = "$input_is_text"  # our key in params: the one message was sent as a bare string
BILLED_CALLS = "$billed_calls"  # our key in the envelopes that earlier releases stored
RESERVED = ("model", "input", "instructions", "tools")

_OWN_CONTENT = ("input_text", "input_image", "input_file", "output_text")
_POLL = re.compile(r"/responses/(?!input_tokens|compact)([^/]+)(/cancel)?\Z")
_STOPS = {
    "completed": "end_turn",
    "max_output_tokens": "max_tokens",
    "content_filter": "refusal",
    "reasoning_deadline_exceeded": "server_timeout",
}
_APPROVAL = "mcp_approval_request"


class _ItemHead(TypedDict, total=False):
    """Enough of an item to tell whose it is, so that its content need not be parsed."""

    type: Any
    role: Any
    call_id: Any
    execution: Any
    environment: Any


class ResponsesReader(Reader):
    api = "openai-responses"
    history_key = "input"
    fields = (
        FieldRule("name", ("call_id", "status", "phase", "previous_response_id", "container_id", "file_id")),
        FieldRule("opaque", ("encrypted_content",)),
        FieldRule("opaque", ("fingerprint",), of_type("program")),
        FieldRule("opaque", ("result",), of_type("image_generation_call")),
        FieldRule("opaque", ("file_data",), lambda holder: holder.get("type") == "input_file" or "filename" in holder),
    )

    def split_request(self, body: bytes, url: str) -> SplitRequest:
        split = super().split_request(body, url)
        links = [name for name in ("previous_response_id", "conversation") if split.params.get(name)]
        split.thread = {name: split.params.pop(name) for name in links} or None
        return split

    def _split_history(self, history: bytes | msgspec.Raw) -> SplitRequest:
        items: Any = msgspec.json.decode(history, type=list[msgspec.Raw] | str | None) or []
        if isinstance(items, str):
            return SplitRequest({AS_TEXT: True}, [encode({"role": "user", "content": items})])
        found = spans(msgspec.json.decode(history, type=list[_ItemHead]) if items else [])
        return SplitRequest(
            {}, [encode(folded(items[span]) if is_reply else items[span.start]) for span, is_reply in found]
        )

    def settings(self, params: Json) -> Settings:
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

    def thread_link(self, thread: Json) -> ThreadLink:
        conversation = as_object(thread.get("conversation")).get("id", thread.get("conversation"))
        return ThreadLink(as_string(thread.get("previous_response_id")) or None, as_string(conversation) or None)

    def role(self, message: Json) -> Role:
        return role_of(message)

    def parts(self, message: Json) -> list[Part]:
        return [part for item in items_of(message) for part in parts_of(role_of(message), item)]

    def comparable(self, message: Json) -> Json:
        """Clients send items back with or without their ids and statuses, and text as a string or as parts."""
        pieces = [part.call or part.result or part.block.get("source", part.text) for part in self.parts(message)]
        return {"role": self.role(message), ITEMS: pieces}

    def is_own(self, message: Json) -> bool:
        is_item = "type" in message and "role" not in message
        return ITEMS in message or is_item or any(map(of_type(*_OWN_CONTENT), as_blocks(message.get("content"))))

    def is_media(self, block: Json) -> bool:
        return block.get("type") in ("input_image", "input_file", "computer_screenshot", "image_generation_call")

    def fold(self, items: list[Json]) -> list[Json]:
        items = [item for each in items for item in items_of(each)]
        return [folded(items[span]) if is_reply else items[span.start] for span, is_reply in spans(items)]

    def split(self, body: Json) -> tuple[Json, Json]:
        if not isinstance(body.get("output"), list):
            return {}, body
        return folded(body["output"]), without(body, "output")

    def receipt(self, envelope: Json) -> Receipt:
        reason = as_object(envelope.get("incomplete_details")).get("reason")
        return Receipt(
            id=as_string(envelope.get("id")),
            model=as_string(envelope.get("model")),
            stop_reason=as_string(reason or envelope.get("status")) or None,
            created=as_count(envelope.get("created_at")),
            thinking_tokens=thinking_tokens(as_object(envelope.get("usage"))),
            pending=envelope.get("status") in ("queued", "in_progress") and bool(envelope.get("background")),
        )

    def stop_detail(self, envelope: Json) -> str:
        return filters_that_blocked(as_blocks(envelope.get("content_filters")))

    def turn(self, message: Json, envelope: Json, call_id_prefix: str = "call") -> Turn:
        items, reason = as_blocks(message.get(ITEMS)), self.receipt(envelope).stop_reason or "completed"
        calls = with_own_ids([call_of(item) for item in items if is_client_call(item)], call_id_prefix)
        messages = [item for item in items if item.get("type") == "message"]
        contents = [each for item in messages for each in as_blocks(item.get("content"))]
        text, final_text = (
            _text_of(messages),
            _text_of([item for item in messages if item.get("phase") == "final_answer"]),
        )
        stop = "refusal" if any(content.get("refusal") for content in contents) else _STOPS.get(reason, reason)
        last = items[-1] if items else {}
        if stop == "max_tokens" and last.get("type") == "function_call" and last.get("status") != "completed":
            calls[-1] = structs.replace(calls[-1], input=None, raw_input=as_string(last.get("arguments")))
        numbered = iter(calls)
        back = [function_call(item, next(numbered)) if is_client_call(item) else item for item in items]
        if any(item.get("type") == _APPROVAL for item in items):  # the API refuses a history that leaves one unanswered
            stop, back = _APPROVAL, [item for item in back if item.get("type") != _APPROVAL]
        while back and back[-1].get("type") == "reasoning":  # the API refuses reasoning that nothing follows
            back.pop()
        stop = "tool_use" if calls and stop == "end_turn" else stop
        has_image = any(item.get("type") == "image_generation_call" and item.get("result") for item in items)
        return Turn(
            text, calls, stop, folded(back) if calls or text.strip() or has_image else None, final_text=final_text
        )

    def charges(self, message: Json, envelope: Json) -> list[Charge]:
        if not (usage := as_object(envelope.get("usage"))):
            return []
        billed = dict(Counter(filter(None, map(_billed_tool, as_blocks(message.get(ITEMS))))))
        seen = billed.pop("web_search", 0)
        billed |= {CONTAINER: 1} if CONTAINER in billed else {}  # a reply's calls share one
        stated = as_count(as_object(as_object(envelope.get("tool_usage")).get("web_search")).get("num_requests"))
        charge = charge_of(usage, envelope.get("service_tier"))
        return [structs.replace(charge, searches=seen if stated is None else stated, tool_uses=billed)]


def polled_reply(method: str, url: str) -> str | None:
    """The id of the pending reply that this request asks after, if it is such a request."""
    found = _POLL.search(urlsplit(url).path)
    return found[1] if found and method.upper() == ("POST" if found[2] else "GET") else None


def _offered(tool: Json) -> list[OfferedTool]:
    if tool.get("type") == "namespace":
        return [each for inner in as_blocks(tool.get("tools")) for each in _offered(inner)]
    name = str(tool.get("name") or tool.get("server_label") or tool.get("type"))
    schema = as_object(tool.get("parameters")) if tool.get("type") in ("function", "custom") else None
    return [OfferedTool(name, tool, schema, as_string(tool.get("description")), bool(tool.get("defer_loading")))]


def _text_of(messages: list[Json]) -> str:
    return "".join(as_string(each.get("text")) for item in messages for each in as_blocks(item.get("content")))


def _billed_tool(item: Json) -> str | None:
    """Opening a page is free."""
    kind = as_string(item.get("type"))
    if kind == "code_interpreter_call" or (kind == "shell_call" and not is_client_call(item)):
        return CONTAINER
    is_search = kind == "web_search_call" and as_object(item.get("action")).get("type", "search") == "search"
    return kind.removesuffix("_call") if is_search or kind in ("file_search_call", "image_generation_call") else None
