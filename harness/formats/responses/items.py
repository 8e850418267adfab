"""The items of a Responses history. All that the model wrote in one reply is folded into one message."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from harness.core.jsonio import Json, dumps
from harness.core.values import Content, ToolCall, ToolResult
from harness.formats.base import (
    Part,
    Role,
    ServerToolUse,
    Source,
    as_blocks,
    as_object,
    as_string,
    as_text,
    media_part,
    parse_call,
    without,
)
from harness.formats.openai.reader import citation_of

ITEMS = "items"  # our key for a reply's output

_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_CLIENT_CALLS = ("function_call", "custom_tool_call", "computer_call", "local_shell_call", "apply_patch_call")
_FROM_THE_CLIENT = ("mcp_approval_response", "compaction_trigger", "configuration_update")
_BOOKKEEPING = ("type", "id", "call_id", "status", "execution", "caller", "created_by", "name")
_OUTCOMES = ("output", "outputs", "result", "results", "tools", "error")


def folded(items: list[Json]) -> Json:
    return {"role": "assistant", ITEMS: items}


def items_of(message: Json) -> list[Json]:
    return as_blocks(message[ITEMS]) if isinstance(message.get(ITEMS), list) else [message]


def role_of(item: Mapping[str, Any]) -> Role:
    kind = as_string(item.get("type"))
    if kind.endswith("_output"):
        return "tool"
    return _ROLES.get(as_string(item.get("role")), "user" if kind in _FROM_THE_CLIENT else "assistant")


def is_client_call(item: Mapping[str, Any]) -> bool:
    kind = as_string(item.get("type"))
    if kind == "shell_call":
        return as_object(item.get("environment")).get("type") != "container_reference"
    is_a_look_up = kind == "tool_search_call"  # for tools to call, whoever does it
    return kind in _CLIENT_CALLS or (kind.endswith("_call") and item.get("execution") == "client" and not is_a_look_up)


def spans(items: Sequence[Mapping[str, Any]]) -> Iterator[tuple[slice, bool]]:
    """Where each message lies in a list of items, and whether it is a reply."""
    start, server_calls = 0, []
    for index, item in enumerate(items):
        role = role_of(item)
        if role == "assistant" and not is_client_call(item) and item.get("execution") != "client":
            server_calls.append(item.get("call_id") or item.get("type"))
        is_the_servers = item.get("execution") == "server" or item.get("call_id", ()) in server_calls
        if role != "assistant" and not is_the_servers:
            if start < index:
                yield slice(start, index), True
            yield slice(index, index + 1), False
            start, server_calls = index + 1, []
    if start < len(items):
        yield slice(start, len(items)), True


def call_of(item: Json) -> ToolCall:
    """Built-in tools that the client runs, such as the shell, are calls too."""
    call_id, arguments = as_string(item.get("call_id")), item.get("arguments")
    name = as_string(item.get("name")) or as_string(item.get("type")).removesuffix("_call")
    if item.get("type") == "function_call" or isinstance(arguments, dict):
        return parse_call(call_id, name, dumps(arguments) if isinstance(arguments, dict) else as_string(arguments))
    return ToolCall(call_id, name, without(item, *_BOOKKEEPING))


def function_call(item: Json, call: ToolCall) -> Json:
    """A call to send back. Servers parse the history, so arguments that are not JSON go back as none."""
    if item and item.get("type") != "function_call":
        return item
    given = item.get("arguments")
    arguments = given if call.input is not None and given and isinstance(given, str) else dumps(call.input or {})
    return item | {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}


def output_of(item: Json) -> Content:
    """A tool's result, with blocks in Anthropic's shape."""
    output = item.get("output", "")
    if isinstance(output, str):
        return output
    parts = [_content_part("tool", each) for each in as_blocks([output] if isinstance(output, dict) else output)]
    return [{"type": "text", "text": dumps(part.block)} if part.kind == "other" else part.block for part in parts]


def parts_of(role: Role, item: Json) -> list[Part]:
    kind = as_string(item.get("type")) or "message"
    if kind == "message":
        return [_content_part(role, each) for each in as_blocks(item.get("content"))]
    if kind == "reasoning":
        text = "\n\n".join(
            as_string(each.get("text")) for each in as_blocks(item.get("content") or item.get("summary"))
        )
        return [Part(role, "thinking", text or "[encrypted]", item)]
    if is_client_call(item):
        return [Part(role, "call", block=item, call=call_of(item))]
    if role == "tool" and kind != "tool_search_output":
        output, call_id = output_of(item), as_string(item.get("call_id") or item.get("id"))
        result = ToolResult(output, "tool_error" if item.get("status") == "failed" else None)
        return [Part(role, "result", as_text(output), item, call_id=call_id, result=result)]
    if kind == "image_generation_call" and item.get("result"):
        url = f"data:image/{item.get('output_format') or 'png'};base64,{item['result']}"
        use = ServerToolUse("image_generation", as_string(item.get("id")), {"query": item.get("revised_prompt")}, "")
        return [Part(role, "other", f"[{kind}]", without(item, "result"), server=use), media_part(role, "image", url)]
    return [Part(role, "other", f"[{kind}]", item, server=_server_tool_use(kind, item))]


def _content_part(role: Role, content: Json) -> Part:
    match content.get("type"):
        case "text" | "input_text" | "output_text" | "refusal":
            text = as_string(content.get("text") or content.get("refusal"))
            cited = [note for note in as_blocks(content.get("annotations")) if note.get("type") != "file_path"]
            citations = [citation_of(note, text) for note in cited]
            return Part(role, "text", text, {"type": "text", "text": text}, citations=citations)
        case "input_image" | "computer_screenshot" if content.get("image_url"):
            return media_part(role, "image", content["image_url"])
        case "input_file" if url := content.get("file_data") or content.get("file_url"):
            return media_part(role, "document", url)
    return Part(role, "other", f"[{content.get('type')}]", content)


def _server_tool_use(kind: str, item: Json) -> ServerToolUse | None:
    if not (kind.endswith(("_call", "_output")) or kind in ("mcp_list_tools", "program")):
        return None
    name = as_string(item.get("name")) or kind.removesuffix("_output").removesuffix("_call")
    given = item.get("action") or item.get("arguments") or without(item, *_BOOKKEEPING, *_OUTCOMES)
    arguments = as_object(given) or parse_call("", "", as_string(given)).input or {}
    found = as_blocks(item.get("results")) + as_blocks(arguments.get("sources"))
    outcome = next((item[key] for key in _OUTCOMES if key != "results" and item.get(key)), "")
    is_answered_later = "call_id" in item and not kind.endswith("_output")
    return ServerToolUse(
        name,
        "" if item.get("call_id", "") is None else as_string(item.get("call_id") or item.get("id")),
        input=None if kind.endswith("_output") else without(arguments, "sources"),
        output=None if is_answered_later else _printed(outcome),
        sources=[_source(each) for each in found],
        failed=item.get("status") == "failed" or bool(item.get("error")),
    )


def _printed(outcome: Any) -> str:
    if isinstance(outcome, list):
        return "\n".join(
            as_string(each.get("logs") or each.get("stdout") or each.get("name")) or dumps(each)
            for each in as_blocks(outcome)
        )
    return outcome if isinstance(outcome, str) else dumps(outcome)


def _source(found: Json) -> Source:
    title, quote = (
        found.get("title") or found.get("filename") or found.get("name"),
        found.get("snippet") or found.get("text"),
    )
    return Source(as_string(title), as_string(found.get("url") or found.get("source_website_url")), as_string(quote))
