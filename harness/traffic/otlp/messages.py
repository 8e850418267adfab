"""The messages and tools in a trace, in Chat Completions' shape.

The conventions have a shape of their own, but many instrumentors pass on that of their provider or framework.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from harness.core.jsonio import Json, dumps, loads, well_formed
from harness.core.values import ToolSpec
from harness.formats.base import as_object, as_string

_ROLES = {
    "system": "system", "developer": "system", "assistant": "assistant", "ai": "assistant", "model": "assistant",
    "tool-call": "assistant", "tool": "tool", "function": "tool",
}  # fmt: skip
_CALLS = ("tool_call", "tool-call", "tool_use", "toolUse", "function_call", "functionCall")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "toolResult", "function_response", "functionResponse")
_CALL_IDS = ("tool_call_id", "tool_use_id", "toolUseId", "toolCallId", "call_id", "id")
_WITHHELD = "__REDACTED__"  # OpenInference's word for content that it was told to hide


def first(holder: Json, *keys: str) -> Any:
    for key in keys:
        if key in holder and holder[key] not in (None, "", _WITHHELD):
            return holder[key]
    return None


def first_text(holder: Json, *keys: str) -> str:
    return as_string(first(holder, *keys))


def decoded(value: Any) -> Any:
    """An attribute may hold a structure, or its JSON. Any other text stays as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError):
            return well_formed(loads(value))
    return value


def as_list(value: Any) -> list[Any]:
    """Raises ValueError for an attribute that should hold a list, such as one that a limit on its length has cut."""
    if not value:
        return []
    if not isinstance(value := decoded(value), list | dict):
        raise ValueError("it is no list")
    return [decoded(item) for item in value] if isinstance(value, list) else [value]


def numbered(attributes: Json, prefix: str) -> list[Json]:
    """With the prefix `x.`, the keys `x.0.a`, `x.0.b` and `x.1.a` make two objects."""
    found: dict[int, Json] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            number, _, rest = key.removeprefix(prefix).partition(".")
            if number.isdecimal() and len(number) < 10:
                found.setdefault(int(number), {})[rest] = value
    return [found[number] for number in sorted(found)]


def text_of(value: Any) -> str:
    """A tool's input or output as text."""
    if isinstance(value, list) and value and all(map(_is_text, value)):
        return "\n".join(first_text(block, "text", "content") for block in value)
    return value if isinstance(value, str) else "" if value is None else dumps(value)


def chat_messages(messages: Iterable[Any]) -> list[Json]:
    return [each for message in messages for each in _chat_messages(message)]


def one_reply(messages: Iterable[Any]) -> Json | None:
    """Some instrumentors give each item of a reply as a message."""
    objects = (message if isinstance(message, dict) else {"content": message} for message in messages)
    blocks = [block for message in objects for block in _blocks(message)]
    return _message("assistant", blocks) if blocks else None


def tool_specs(definitions: Any) -> list[ToolSpec]:
    with suppress(ValueError):
        tools = [as_object(as_object(each).get("function") or each) for each in as_list(definitions)]
        return [_tool_spec(tool) for tool in tools if first_text(tool, "name")]
    return []


def _tool_spec(tool: Json) -> ToolSpec:
    schema = decoded(first(tool, "parameters", "input_schema", "inputSchema"))
    return ToolSpec(tool["name"], first_text(tool, "description"), as_object(schema))


def _chat_messages(message: Any) -> list[Json]:
    """Tool results become a message each."""
    if not isinstance(message, dict):
        raise ValueError("a message is no object")
    role, blocks = _ROLES.get(first_text(message, "role").lower(), "user"), _blocks(message)
    results = [_result(found) for block in blocks if (found := _of_kind(block, _RESULTS))]
    if role == "tool" and not results:
        return [_result(message | {"content": first(message, "content", "parts")})]
    others = [block for block in blocks if not _of_kind(block, _RESULTS)]
    return results + ([_message("user" if role == "tool" else role, others)] if others or not results else [])


def _blocks(message: Json) -> list[Json]:
    content = first(message, "parts", "content")
    if isinstance(content, str) and content.startswith("[{") and _are_blocks(inner := decoded(content)):
        content = inner
    listed = content if isinstance(content, list) else [] if content is None else [content]
    blocks = [block if isinstance(block, dict) else {"text": text_of(block)} for block in listed]
    calls = [as_object(call) for call in as_list(message.get("tool_calls"))]
    in_content = any(_of_kind(block, _CALLS) for block in blocks)
    return blocks + [{"tool_call": call | as_object(call.get("function"))} for call in calls if not in_content]


def _are_blocks(value: Any) -> bool:
    """Whether text that is JSON was encoded by the instrumentor, and not by whoever wrote the message."""
    others = (*_CALLS, *_RESULTS, "image", "image_url", "thinking", "reasoning", "reasoningContent")
    return isinstance(value, list) and all(_is_text(block) or _of_kind(as_object(block), others) for block in value)


def _is_text(block: Any) -> bool:
    return isinstance(block, dict) and (
        block.get("type") in ("text", "input_text", "output_text") or [*block] == ["text"]
    )


def _of_kind(block: Json, kinds: tuple[str, ...]) -> Json | None:
    """A block either states its type, or has its fields under a key that does."""
    return block if block.get("type") in kinds else as_object(first(block, *kinds)) or None


def _message(role: str, blocks: list[Json]) -> Json:
    content, calls, thinking = list[Json](), list[Json](), list[str]()
    for block in blocks:
        if call := _of_kind(block, _CALLS):
            calls.append(_call(call))
        elif block.get("type") in ("reasoning", "thinking"):
            thinking.append(first_text(block, "content", "thinking", "text"))
        else:
            content.append(_content(block))
    is_text = all(map(_is_text, content))
    message = {"role": role, "content": text_of(content or None) if is_text else content}
    extras = {"tool_calls": calls, "reasoning_content": "".join(thinking)}
    return message | {key: value for key, value in extras.items() if value}


def _content(block: Json) -> Json:
    if _is_text(block) or isinstance(block.get("text"), str):
        return {"type": "text", "text": text_of(first(block, "text", "content"))}
    url = first_text(block, "uri", "image.image.url") or first_text(as_object(block.get("image_url")), "url")
    if block.get("type") == "blob" and (data := first_text(block, "content")):
        url = f"data:{block.get('mime_type')};base64,{data}"
    if url and first_text(block, "modality", "type").startswith("image"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "text", "text": f"[{block['type']}]" if "type" in block else dumps(block)}


def _call(call: Json) -> Json:
    arguments = text_of(first(call, "arguments", "input", "args"))
    function = {"name": first_text(call, "name", "toolName"), "arguments": arguments}
    return {"id": first_text(call, *_CALL_IDS), "type": "function", "function": function}


def _result(result: Json) -> Json:
    output = first(result, "response", "result", "content", "output")
    if isinstance(output, dict) and output.keys() == {"type", "value"}:  # as the AI SDK wraps it
        output = output["value"]
    name = {"name": name} if (name := first_text(result, "name", "toolName")) else {}
    return {"role": "tool", "tool_call_id": first_text(result, *_CALL_IDS), "content": text_of(output)} | name
