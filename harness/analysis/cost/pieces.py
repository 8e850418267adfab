"""A request cut into the pieces that are paid for: tool schemas, system blocks, prompts, replies and tool results."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from harness.core.jsonio import Json, canonical
from harness.formats.base import Format, Part, as_blocks, as_object

Kind = Literal["system", "tool schema", "prompt", "tool result", "output", "fee"]

FIVE_MINUTES, ONE_HOUR = 300, 3600
_BYTES_PER_TOKEN = 4
_MEDIA_TOKENS = 1500  # about one full-size image


@dataclass(slots=True)
class Piece:
    kind: Kind
    name: str
    content: int  # a hash, which leaves cache markers out
    guess: float  # tokens, going by its length
    call_id: str | None = None  # of a tool result
    media: bool = False
    verbatim: bool = False  # a reply that is sent back just as it came


def head_pieces(params: Json, wire: Format) -> list[Piece]:
    """What comes before the history, in the order that providers cache it."""
    tools = as_blocks(params.get("tools") or params.get("functions"))
    pieces = [_piece("tool schema", _tool_name(tool), tool) for tool in tools if not tool.get("defer_loading")]
    pieces += [_piece("system", "system", block) for block in as_blocks(params.get("system"))]
    for message in as_blocks(params.get("messages")):
        pieces += message_pieces(wire.parts(message))
    return pieces


def message_pieces(parts: list[Part]) -> list[Piece]:
    """All that the model wrote in a message is one piece. Tool results come unnamed, but for a server's."""
    written = [part for part in parts if part.role == "assistant" and not server_tool(part)]
    pieces = [_part_piece(part) for part in parts if part.role != "assistant" or server_tool(part)]
    if written:
        content = hash(tuple(canonical(_unmarked(part.block)) for part in written))
        size = sum(len(part.text.encode() or canonical(part.block)) for part in written)
        pieces.insert(0, Piece("output", "reply", content, size / _BYTES_PER_TOKEN))
    return pieces


def server_tool(part: Part) -> str | None:
    """The name of the provider's own tool whose result this is."""
    if part.kind != "other":
        return None
    name, found, _ = str(part.block.get("type")).partition("_tool_result")
    return name if found else None


def reply_key(parts: list[Part]) -> int:
    """The same for a reply and for what a program sends back of it."""
    text = "".join(part.text for part in parts if part.kind == "text").strip()
    return hash((text, *((part.call.id, part.call.name) for part in parts if part.call)))


def marker_seconds(*holders: Any) -> int:
    """The longest cache lifetime that these blocks or messages ask for, or 0 if they hold no marker."""
    seconds = 0
    for holder in holders:
        if isinstance(holder, list):
            seconds = max(seconds, marker_seconds(*holder))
        elif isinstance(holder, dict):
            if marker := holder.get("cache_control"):
                seconds = max(seconds, ONE_HOUR if as_object(marker).get("ttl") == "1h" else FIVE_MINUTES)
            if isinstance(content := holder.get("content"), list):
                seconds = max(seconds, marker_seconds(*content))
    return seconds


def _part_piece(part: Part) -> Piece:
    if name := server_tool(part):
        return _piece("tool result", name, part.block, str(part.block.get("tool_use_id")))
    if part.kind == "result":
        return _piece("tool result", "", part.block, part.call_id)
    if part.role in ("system", "developer"):
        return _piece("system", "system", part.block)
    return _piece("prompt", str(part.block["type"]) if part.kind == "media" else "user", part.block)


def _piece(kind: Kind, name: str, block: Json, call_id: str | None = None) -> Piece:
    plain = _unmarked(block)
    encoded = canonical(plain)
    piece = Piece(kind, name, hash(encoded), len(encoded) / _BYTES_PER_TOKEN, call_id)
    for inner in (plain, *as_blocks(plain.get("content"))):
        if "source" in inner and as_object(inner["source"]).get("type") in ("base64", "url", "file"):
            piece.guess += _MEDIA_TOKENS - len(canonical(inner)) / _BYTES_PER_TOKEN
            piece.media = True
    return piece


def _unmarked(block: Json) -> Json:
    """Text becomes a block too, since programs make it one to put a marker on it."""
    plain = block.copy()
    plain.pop("cache_control", None)
    if plain.get("content") and isinstance(plain["content"], str | list):
        plain["content"] = [_unmarked(inner) for inner in as_blocks(plain["content"])]
    return plain


def _tool_name(tool: Json) -> str:
    return str(tool.get("name") or as_object(tool.get("function")).get("name") or tool.get("type"))
