"""Carry a history from one provider's format to the other's, for a fork or a conversation that changes model."""

from __future__ import annotations

from itertools import groupby

from harness.core.history import History
from harness.core.jsonio import Json
from harness.core.values import Api, ToolCall
from harness.formats.base import Format, Part, as_blocks


def translate(history: History, source: Format, target: Format) -> History:
    """Text, media, calls and results carry over. Thinking and server tools belong to their provider."""
    if source is target:
        return history
    messages: list[Json] = []
    parts = (part for message in history.messages() for part in source.parts(message))
    for by_model, group in groupby(parts, key=lambda part: part.role == "assistant"):
        messages += (_assistant if by_model else _user)(list(group), target)
    return History.of(messages)


def api_of(messages: list[Json]) -> Api | None:
    """None for plain text, which both take."""
    kinds = {str(block.get("type")) for message in messages for block in as_blocks(message.get("content"))}
    if kinds & {"tool_use", "tool_result", "thinking", "redacted_thinking", "server_tool_use", "image", "document"}:
        return "anthropic"
    has_own_fields = any(message.keys() & {"tool_calls", "tool_call_id", "reasoning_content"} for message in messages)
    return "openai" if has_own_fields or kinds & {"image_url", "file"} else None


def _assistant(parts: list[Part], wire: Format) -> list[Json]:
    text, calls = "".join(p.text for p in parts if p.kind == "text"), [p.call for p in parts if p.call]
    return [wire.assistant(text, calls)] if text or calls else []


def _user(parts: list[Part], wire: Format) -> list[Json]:
    answered = [(ToolCall(p.call_id, "", {}), p.result) for p in parts if p.result]
    said = [
        b for p in parts if p.kind in ("text", "media") for b in (as_blocks(p.text) if p.kind == "text" else [p.block])
    ]
    return (wire.results(answered) if answered else []) + ([wire.user(said)] if said else [])
