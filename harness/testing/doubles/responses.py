"""A double of OpenAI's Responses API. It remembers its responses, so that a request can go on from one."""

from __future__ import annotations

from collections.abc import Iterator

from harness.core.jsonio import Json, fingerprint
from harness.core.values import ToolCall
from harness.formats.base import as_blocks, as_object
from harness.formats.responses.items import is_client_call
from harness.testing.doubles.base import PlannedReply, name_refusals, sign, unknown_parameters, written_arguments
from harness.testing.doubles.openai import function_refusals
from harness.testing.script import Piece

_INCOMPLETE = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}
_CONTENT_TYPES = {True: ("output_text", "refusal"), False: ("input_text", "input_image", "input_file", "input_audio")}
_MAX_CALL_ID = 64
_REQUIRED_OF_OUTPUTS: dict[str, dict[str, type]] = {
    "apply_patch_call_output": {"status": str},
    "shell_call_output": {"output": list},
    "local_shell_call_output": {"output": str},
    "computer_call_output": {"output": dict},
}


class ResponsesDouble:
    too_long = "Your input exceeds the context window of this model: {tokens} tokens > {window}."

    def __init__(self) -> None:
        self._open_calls: dict[str, list[Json]] = {}  # by the id of a stored response or of a conversation
        self._reasoning_before: dict[str, str] = {}  # by an item's id, the id of the reasoning that led to it
        self._given: list[Json] = []  # the items that the script wrote out

    def respond(self, reply: PlannedReply, request: Json) -> Json:
        name = fingerprint(request)  # requests that go on from a stored response can be of one size
        items = [_item(piece, f"{name}_{number}", reply) for number, piece in enumerate(reply.pieces, 1)]
        self._given += [piece for piece in reply.pieces if isinstance(piece, dict)]
        if reply.thinking is not None:
            self._reasoning_before |= {item["id"]: f"rs_{name}" for item in items[:1] if "id" in item}
            summary = [{"type": "summary_text", "text": reply.thinking}]
            items.insert(
                0,
                {"id": f"rs_{name}", "type": "reasoning", "summary": summary, "encrypted_content": sign(f"rs_{name}")},
            )
        for held in (request.get("store") is not False and f"resp_{name}", _conversation(request)):
            self._open_calls |= {held: list(filter(is_client_call, items))} if held else {}
        reason = None if reply.stop in ("end_turn", "tool_use") else _INCOMPLETE.get(reply.stop, reply.stop)
        return {
            "id": f"resp_{name}",
            "object": "response",
            "created_at": 0,
            "model": reply.model,
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "output": items,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": _usage(*reply.counts) if reply.usage else None,
        }

    def refusals(self, request: Json) -> Iterator[str]:
        yield from unknown_parameters(
            request, "messages", "system", "max_tokens", "max_completion_tokens", "response_format"
        )
        for number, tool in enumerate(as_blocks(request.get("tools"))):
            if tool.get("type") == "function" and "name" not in tool:
                yield f"Missing required parameter: 'tools[{number}].name'."
            yield from function_refusals(tool)
        if (previous := request.get("previous_response_id")) and previous not in self._open_calls:
            yield f"Previous response with id '{previous}' not found."
        items = as_blocks(request.get("input")) if isinstance(request.get("input"), list) else []
        yield from _pairing_refusals(items, self._open_calls.get(previous or _conversation(request), []))
        for index, item in enumerate(items):
            yield from _shape_refusals(f"input[{index}]", item)
            yield from self._reasoning_refusals(items, index, is_stored=request.get("store") is not False)

    def _reasoning_refusals(self, items: list[Json], index: int, *, is_stored: bool) -> Iterator[str]:
        item, item_id = items[index], str(items[index].get("id"))
        if (needed := self._reasoning_before.get(item_id)) and (not index or items[index - 1].get("id") != needed):
            yield f"Item '{item_id}' was provided without its required 'reasoning' item: '{needed}'."
        if item.get("type") != "reasoning":
            return
        if index + 1 == len(items) or items[index + 1].get("role") == "user":
            yield f"Item '{item_id}' of type 'reasoning' was provided without its required following item."
        genuine = [
            sign(item_id),
            *(given.get("encrypted_content") for given in self._given if given.get("id") == item_id),
        ]
        if not (item.get("encrypted_content") or is_stored):
            yield f"Item with id '{item_id}' not found. Items are not persisted when `store` is set to false."
        elif item.get("encrypted_content") and item["encrypted_content"] not in genuine:
            yield f"The encrypted content for item {item_id} could not be verified."


def _conversation(request: Json) -> str:
    return str(as_object(request.get("conversation")).get("id") or request.get("conversation") or "")


def _item(piece: Piece, name: str, reply: PlannedReply) -> Json:
    if isinstance(piece, dict):
        return piece
    status = "incomplete" if reply.stop == "max_tokens" and piece is reply.pieces[-1] else "completed"
    if isinstance(piece, ToolCall):
        call = {"call_id": piece.id, "name": piece.name, "arguments": written_arguments(piece)}
        return {"id": f"fc_{name}", "type": "function_call", "status": status} | call
    content = [{"type": "output_text", "text": piece, "annotations": []}]
    return {"id": f"msg_{name}", "type": "message", "status": status, "role": "assistant", "content": content}


def _usage(prompt: int, cached: int, output: int) -> Json:
    return {
        "input_tokens": prompt,
        "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
        "output_tokens": output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": prompt + output,
    }


def _pairing_refusals(items: list[Json], held: list[Json]) -> Iterator[str]:
    """Each kind of call has its own kind of output."""
    open_calls = list(held)
    for item in items:
        call_id, kind = item.get("call_id") or item.get("id"), item.get("type")
        answered = [call for call in open_calls if (call.get("call_id"), f"{call['type']}_output") == (call_id, kind)]
        if is_client_call(item):
            open_calls.append(item)
        elif answered:
            open_calls.remove(call := answered[0])
            if as_object(call.get("caller")).get("caller_id") != as_object(item.get("caller")).get("caller_id"):
                yield f"The output for {call_id} must have the 'caller' of its call."
        elif kind == "function_call_output":
            yield f"No tool call found for function call output with call_id {call_id}."
    for call in open_calls:
        yield f"No tool output found for {call['type'].replace('_', ' ')} {call.get('call_id')}."


def _shape_refusals(where: str, item: Json) -> Iterator[str]:
    if len(item.get("call_id") or "") > _MAX_CALL_ID:
        yield f"Invalid '{where}.call_id': string too long. Expected a maximum length of {_MAX_CALL_ID}."
    yield from name_refusals(where, [item.get("name")] if item.get("type") == "function_call" else ())
    for name, kind in _REQUIRED_OF_OUTPUTS.get(str(item.get("type")), {}).items():
        if not isinstance(item.get(name), kind):
            yield f"Missing or invalid required parameter: '{where}.{name}'."
    if item.get("type", "message") != "message":
        return
    if item.get("role") not in ("user", "assistant", "system", "developer") or item.get("content") is None:
        yield f"Invalid value for '{where}': a message needs content, and a role that the API knows."
    allowed = _CONTENT_TYPES[item.get("role") == "assistant"]
    for content in item["content"] if isinstance(item.get("content"), list) else ():
        if content.get("type") not in allowed:
            yield f"Invalid value: '{content.get('type')}' in '{where}'. Supported values are: {', '.join(allowed)}."
