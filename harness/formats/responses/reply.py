"""What a response asks for, and what it cost."""

from __future__ import annotations

from collections import Counter

from msgspec import structs

from harness.core.jsonio import Json, dumps
from harness.core.values import Charge, ToolCall
from harness.formats.base import (
    Turn,
    as_blocks,
    as_count,
    as_object,
    as_string,
    with_own_ids,
)
from harness.formats.responses.items import (
    call_of,
    folded,
    is_client_call,
)
from harness.formats.usage import charge_of

_STOPS = {
    "completed": "end_turn",
    "max_output_tokens": "max_tokens",
    "content_filter": "refusal",
    "reasoning_deadline_exceeded": "server_timeout",
}
_APPROVAL = "mcp_approval_request"
BILLED_CALLS = "$billed_calls"  # our key in an envelope: how often each built-in tool with a fee ran


def turn_of(items: list[Json], reason: str, call_id_prefix: str) -> Turn:
    calls = with_own_ids([call_of(item) for item in items if is_client_call(item)], call_id_prefix)
    messages = [item for item in items if item.get("type") == "message"]
    contents = [each for item in messages for each in as_blocks(item.get("content"))]
    text, final_text = _text_of(messages), _text_of([item for item in messages if item.get("phase") == "final_answer"])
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
    return Turn(text, calls, stop, folded(back) if calls or text.strip() or has_image else None, final_text=final_text)


def _text_of(messages: list[Json]) -> str:
    return "".join(as_string(each.get("text")) for item in messages for each in as_blocks(item.get("content")))


def charges_of(envelope: Json) -> list[Charge]:
    if not (usage := as_object(envelope.get("usage"))):
        return []
    billed = dict(as_object(envelope.get(BILLED_CALLS)))
    seen = billed.pop("web_search", 0)
    stated = as_count(as_object(as_object(envelope.get("tool_usage")).get("web_search")).get("num_requests"))
    charge = charge_of(usage, envelope.get("service_tier"))
    return [structs.replace(charge, searches=seen if stated is None else stated, tool_uses=billed)]


def function_call(item: Json, call: ToolCall) -> Json:
    """A call to send back. Servers parse the history, so arguments that are not JSON go back as none."""
    if item and item.get("type") != "function_call":
        return item
    given = item.get("arguments")
    arguments = given if call.input is not None and given and isinstance(given, str) else dumps(call.input or {})
    return item | {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}


def billed_calls(items: list[Json]) -> Json:
    """For the envelope, from which alone the charges are worked out."""
    counts = Counter(filter(None, map(_billed_tool, items)))
    return {BILLED_CALLS: dict(counts)} if counts else {}


def _billed_tool(item: Json) -> str | None:
    """Opening a page is free, and the code interpreter is billed by its container's time, which no response tells."""
    kind = as_string(item.get("type"))
    is_search = kind == "web_search_call" and as_object(item.get("action")).get("type", "search") == "search"
    return kind.removesuffix("_call") if is_search or kind in ("file_search_call", "image_generation_call") else None
