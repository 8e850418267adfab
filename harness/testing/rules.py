"""The histories that providers refuse. Local servers accept them, so a test against one proves nothing here."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterator
from typing import Any

from harness.core.jsonio import Json, canonical
from harness.formats.base import as_blocks

_THINKING = {"thinking": "signature", "redacted_thinking": "data"}


class Prefix:
    """A running hash of all that a thinking block is signed against."""

    def __init__(self, body: Json) -> None:
        self._hash = hashlib.sha256(
            canonical([body.get("model"), _plain(body.get("system")), _plain(body.get("tools"))])
        )

    def add(self, message: Json) -> None:
        self._hash.update(canonical([message.get("role"), _plain(message.get("content"))]))

    def sign(self, thinking: str) -> str:
        return hashlib.sha256(self._hash.digest() + thinking.encode()).hexdigest()


def signature(body: Json, thinking: str) -> str:
    prefix = Prefix(body)
    for message in body["messages"]:
        prefix.add(message)
    return prefix.sign(thinking)


def anthropic_refusals(body: Json, given_thinking: Collection[Json] = ()) -> Iterator[str]:
    """`given_thinking` holds the thinking blocks that the script wrote out, signatures and all."""
    messages = body.get("messages") or []
    if not messages:
        yield "messages: at least one message is required"
    has_thinking = any(b.get("type") in _THINKING for m in messages for b in as_blocks(m.get("content")))
    prefix, open_calls = Prefix(body), list[str]()
    for index, message in enumerate(messages):
        where, blocks = f"messages.{index}", as_blocks(message.get("content"))
        kinds = [block.get("type") for block in blocks]
        if not blocks or any(b.get("type") == "text" and not str(b.get("text", "")).strip() for b in blocks):
            yield f"{where}: a message and its text blocks must not be empty"
        results = [str(block.get("tool_use_id")) for block in blocks if block.get("type") == "tool_result"]
        yield from _unpaired(where, open_calls, results)
        if kinds[: len(results)] != ["tool_result"] * len(results):
            yield f"{where}: tool_result blocks must come before any other content"
        for block in (block for block in blocks if block.get("type") in _THINKING and block not in given_thinking):
            if block.get("signature") != prefix.sign(str(block.get("thinking"))):
                yield f"{where}: invalid signature in a thinking block: it was altered, or what came before it was"
        open_calls = [str(block.get("id")) for block in blocks if block.get("type") == "tool_use"]
        if has_thinking:
            prefix.add(message)
    yield from _unpaired(f"messages.{len(messages)}", open_calls, [])


def openai_refusals(body: Json) -> Iterator[str]:
    open_calls: list[str] = []
    results: list[str] = []
    messages: list[Json] = [*body.get("messages", ()), {"content": "the end"}]
    for index, message in enumerate(messages):
        if message.get("role") == "tool":
            results.append(str(message.get("tool_call_id")))
            continue
        yield from _unpaired(f"messages.{index}", open_calls, results)
        open_calls, results = [str(each.get("id")) for each in message.get("tool_calls") or ()], []
        if not (open_calls or message.get("content")):
            yield f"messages.{index}: a message must not be empty"


def _unpaired(where: str, calls: list[str], results: list[str]) -> Iterator[str]:
    if unanswered := [call for call in calls if call not in results]:
        yield f"{where}: tool_use ids were found without tool_result blocks immediately after: {', '.join(unanswered)}"
    if orphans := [result for result in results if result not in calls or results.count(result) > 1]:
        yield f"{where}: unexpected tool_use_id in tool_result blocks: {', '.join(orphans)}"


def _plain(content: Any) -> list[Json]:
    """Cache markers may move, and text may be a string or a block."""
    return [{k: v for k, v in block.items() if k != "cache_control" and v is not None} for block in as_blocks(content)]
