"""A double of Anthropic's Messages API."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from typing import Any

from harness.core.jsonio import Json, canonical
from harness.core.values import ToolCall
from harness.formats import caching
from harness.formats.anthropic.reader import THINKING
from harness.formats.anthropic.stream import CUT_OFF
from harness.formats.base import as_blocks, as_object
from harness.testing.doubles.base import PlannedReply, name_refusals, schema_refusals, unpaired
from harness.testing.script import Piece

_CALL_ID = "^[a-zA-Z0-9_-]+$"


class AnthropicDouble:
    too_long = "prompt is too long: {tokens} tokens > {window} maximum"

    def __init__(self) -> None:
        self._given_thinking: list[Json] = []  # the blocks that the script wrote out, signatures and all

    def respond(self, reply: PlannedReply, request: Json) -> Json:
        blocks, calls = [block for piece in reply.pieces for block in _blocks(piece)], reply.calls
        self._given_thinking += [block for block in blocks if block.get("type") in THINKING]
        if reply.thinking is not None:
            prefix = _Prefix(request)
            for message in request["messages"]:
                prefix.add(message)
            blocks.insert(0, {"type": "thinking", "thinking": reply.thinking, "signature": prefix.sign(reply.thinking)})
        cut_off = {str(len(blocks) - 1): calls[-1].raw_input} if calls and calls[-1].raw_input is not None else {}
        body: Json = {"id": f"msg_{reply.id}", "model": reply.model, "type": "message", "role": "assistant"}
        body |= {"content": blocks, "stop_reason": reply.stop, "stop_sequence": None}
        return body | ({"usage": reply.usage} if reply.usage else {}) | ({CUT_OFF: cut_off} if cut_off else {})

    def refusals(self, request: Json) -> Iterator[str]:
        messages = request.get("messages") or []
        if not messages:
            yield "messages: at least one message is required"
        yield from _parameter_refusals(request)
        yield from _history_refusals(messages)
        if any(block.get("type") in THINKING for message in messages for block in as_blocks(message.get("content"))):
            yield from self._thinking_refusals(request)

    def _thinking_refusals(self, request: Json) -> Iterator[str]:
        prefix = _Prefix(request)
        for index, message in enumerate(request["messages"]):
            for block in as_blocks(message.get("content")):
                is_signed = block.get("type") in THINKING and block not in self._given_thinking
                if is_signed and block.get("signature") != prefix.sign(str(block.get("thinking"))):
                    why = "it was altered, or what came before it was"
                    yield f"messages.{index}: invalid signature in a thinking block: {why}"
            prefix.add(message)


class _Prefix:
    """A running hash of all that a thinking block is signed against."""

    def __init__(self, request: Json) -> None:
        head = [request.get("model"), _plain(request.get("system")), _plain(request.get("tools"))]
        self._hash = hashlib.sha256(canonical(head))

    def add(self, message: Json) -> None:
        self._hash.update(canonical([message.get("role"), _plain(message.get("content"))]))

    def sign(self, thinking: str) -> str:
        return hashlib.sha256(self._hash.digest() + thinking.encode()).hexdigest()


def _parameter_refusals(request: Json) -> Iterator[str]:
    found = len(list(caching.markers(request, *map(request.get, ("tools", "system", "messages")))))
    if found > caching.MAX_MARKERS:
        yield f"A maximum of {caching.MAX_MARKERS} blocks with cache_control may be provided. Found {found}."
    if 0 < request.get("max_tokens", 0) <= as_object(request.get("thinking")).get("budget_tokens", 0):
        yield "`max_tokens` must be greater than `thinking.budget_tokens`"
    names = [tool["name"] for tool in as_blocks(request.get("tools")) if "name" in tool]
    yield from name_refusals("tools", names)
    if len(set(names)) < len(names):
        yield "tools: Tool names must be unique."
    for tool in as_blocks(request.get("tools")):
        schema = as_object(tool.get("input_schema"))
        yield from schema_refusals(tool.get("name"), schema, strict=bool(tool.get("strict")))


def _history_refusals(messages: list[Json]) -> Iterator[str]:
    open_calls: list[str] = []
    used: dict[str, Json] = {}
    for index, message in enumerate(messages):
        where, blocks = f"messages.{index}", as_blocks(message.get("content"))
        results = [block for block in blocks if block.get("type") == "tool_result"]
        inner = [b for result in results if isinstance(result.get("content"), list) for b in result["content"]]
        if not blocks or any(b.get("type") == "text" and not str(b.get("text", "")).strip() for b in blocks + inner):
            yield f"{where}: a message and its text blocks must not be empty"
        yield from unpaired(where, open_calls, [str(result.get("tool_use_id")) for result in results])
        if blocks[: len(results)] != results:
            yield f"{where}: tool_result blocks must come before any other content"
        if any(result.get("is_error") and not result.get("content") for result in results):
            yield f"{where}: a tool_result's content cannot be empty if `is_error` is true"
        if any(r.get("toolset_name") != used.get(str(r.get("tool_use_id")), r).get("toolset_name") for r in results):
            yield f"{where}: a tool_result's toolset_name must be that of its tool_use"
        uses = [block for block in blocks if block.get("type") == "tool_use"]
        yield from name_refusals(where, (use.get("name") for use in uses))
        open_calls = [str(use.get("id")) for use in uses]
        for call_id, use in zip(open_calls, uses, strict=True):
            if not re.match(_CALL_ID, call_id):
                yield f"{where}: tool_use.id: String should match pattern '{_CALL_ID}'"
            if call_id in used:
                yield f"{where}: `tool_use` ids must be unique"
            used[call_id] = use
    yield from unpaired(f"messages.{len(messages)}", open_calls, [])


def _blocks(piece: Piece) -> list[Json]:
    if isinstance(piece, ToolCall):
        return [{"type": "tool_use", "id": piece.id, "name": piece.name, "input": piece.input or {}}]
    return as_blocks(piece) if isinstance(piece, str) else [piece]


def _plain(content: Any) -> list[Json]:
    """Cache markers may move, and text may be a string or a block."""
    return [{k: v for k, v in block.items() if k != caching.MARKER and v is not None} for block in as_blocks(content)]
