"""Prompt cache markers. They are Anthropic's, and gateways take them in the other formats too."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from harness.core.jsonio import Json
from harness.core.values import AgentSpec
from harness.formats.base import as_blocks, as_object, without

CacheMark = tuple[list[int], Any]  # the numbers of a message and of the blocks within it, and the marker

MARKER = "cache_control"
MAX_MARKERS = 4  # in one request


def marker_for(spec: AgentSpec) -> Json:
    """The parameter that asks for caching. By default, only an agent with tools is expected to resend its prefix."""
    if not (spec.cache or (spec.cache is None and (spec.tools or spec.server_tools))):
        return {}
    return {MARKER: {"type": "ephemeral"} | ({"ttl": "1h"} if spec.cache == "1h" else {})}


def markers(*holders: Any) -> Iterator[Any]:
    """The markers on these messages, blocks or lists of them, and on the blocks inside."""
    for holder in holders:
        if isinstance(holder, list):
            yield from markers(*holder)
        elif isinstance(holder, dict):
            if holder.get(MARKER):
                yield holder[MARKER]
            if isinstance(holder.get("content"), list):
                yield from markers(*holder["content"])


def lifetime(*found: Any) -> int:
    """The longest that any of these markers asks for, in seconds."""
    return max((3600 if as_object(marker).get("ttl") == "1h" else 300 for marker in found if marker), default=0)


def cache_seconds(*holders: Any) -> int:
    """The longest life that a marker in these messages or blocks asks for, or 0 if they hold none."""
    return lifetime(*markers(*holders))


def lift_marks(holder: Json) -> list[CacheMark]:
    """Take the markers out of a message, since they move from one request to the next while it stays the same."""
    marks: list[CacheMark] = [([], holder.pop(MARKER))] if MARKER in holder else []
    for number, block in enumerate(holder["content"] if isinstance(holder.get("content"), list) else ()):
        marks += [([number, *path], marker) for path, marker in lift_marks(block)] if isinstance(block, dict) else []
    return marks


def with_marks(messages: list[Json], marks: list[CacheMark]) -> list[Json]:
    """The messages with their lifted markers back in place."""
    whole = {"content": messages}
    for path, marker in marks:
        whole = _with_mark(whole, path, marker)
    return whole["content"]


def _with_mark(holder: Json, path: list[int], marker: Any) -> Json:
    if not path:
        return holder | {MARKER: marker}
    blocks = [_with_mark(b, path[1:], marker) if n == path[0] else b for n, b in enumerate(holder["content"])]
    return holder | {"content": blocks}


def with_last_block_marked(message: Json, marker: Any) -> Json:
    blocks = as_blocks(message.get("content"))
    return message | {"content": [*blocks[:-1], {MARKER: marker} | blocks[-1]]} if blocks else message


def unmarked(holder: Json) -> Json:
    """A message or block without markers. Text becomes a block too, since programs make it one to mark it."""
    plain = without(holder, MARKER)
    if plain.get("content") and isinstance(plain["content"], str | list):
        plain["content"] = [unmarked(inner) for inner in as_blocks(plain["content"])]
    return plain
