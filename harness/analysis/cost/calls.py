"""A run's model calls as paths in a tree of pieces, so that what many requests repeat is looked at once.

A piece is one thing that is paid for: a tool schema, a system block, a prompt, a reply or a tool result. A call has two
paths: its `head` (tools and system) and its `tail` (the history). They are apart so that a change of tools leaves the
history known.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from harness.analysis.transcript import reply_parts
from harness.cassette.calls import ModelAttempt
from harness.core.jsonio import Json, canonical
from harness.core.values import Charge
from harness.formats.base import Part, ServerToolUse, as_blocks
from harness.formats.caching import unmarked
from harness.formats.request import Settings
from harness.providers.tokens import estimate_tokens

Kind = Literal["system", "tool schema", "prompt", "tool result", "output", "fee"]

_FRAMING_TOKENS = 4  # around a text, so that an empty one has a size too


@dataclass(slots=True)
class Piece:
    kind: Kind
    name: str
    content: int  # a hash, which leaves cache markers out
    guess: float  # tokens, going by its length
    call_id: str | None = None  # of a tool result, if its format has ids
    media: bool = False
    verbatim: bool = False  # a reply that is sent back just as it came


@dataclass(slots=True, eq=False)
class Node:
    """A piece, with all that came before it in a request."""

    piece: Piece
    parent: Node | None
    first: TracedCall | None = None  # the first call that carried it
    origin: TracedCall | None = None  # the call whose reply it is, or follows
    message: int = -1  # its place in the history, if it is in one
    depth: int = 0
    before_prompt: bool = False  # it came with the history that the run was given
    tokens: float = 0.0
    end: float = 0.0  # the tokens of the whole path
    measured: bool = False
    last: TracedCall | None = None  # the latest call whose path ended here


@dataclass(eq=False)
class TracedCall:
    attempt: ModelAttempt
    agent: str
    spent: bool  # by this run
    usage: Charge | None  # of the request itself, apart from what the server went on to do
    reply: list[Part]
    settings: Settings
    head: Node
    tail: Node
    earlier: bool = False  # it was made by the conversation's previous run
    new: list[Node] = field(default_factory=list)  # what no call had sent yet
    previous: TracedCall | None = None  # the call that it continues or repeats
    sibling: TracedCall | None = None  # the latest call with the same head
    extends: bool = False  # the previous call's history is the start of its own
    compacted: bool = False  # our loop shortened the history for this step
    marker: int = 0  # the longest cache lifetime that it asks for, in seconds

    def __post_init__(self) -> None:
        result = self.attempt.result
        self.request, self.tokens = self.attempt.request, self.usage.all_input if self.usage else 0
        self.reply_key = reply_key(self.reply)
        parts = self.reply
        if None in [tool.schema for tool in self.settings.tools] or any(part.server for part in parts):
            parts = reply_parts(self.attempt)  # which names each result, and reads what is told outside the message
        self.server_tools = [use for part in parts if (use := server_result(part))]
        self.inflated = bool(self.server_tools and result and len(result.charges) == 1)

    @property
    def sent(self) -> float:
        """The request's own tokens. Where it is `inflated`, its usage includes what the server's tools fetched."""
        if self.usage and self.usage.free_input:  # just what the search fetched
            return self.tokens - self.usage.free_input
        size = self.head.end + self.tail.end
        return min(self.tokens, size) if self.inflated or not size else self.tokens


def head_pieces(settings: Settings) -> list[Piece]:
    """What comes before the history, in the order that providers cache it."""
    tools = [_block_piece("tool schema", tool.name, tool.definition) for tool in settings.tools if not tool.deferred]
    return tools + [_block_piece("system", "system", block) for block in settings.system]


def message_pieces(parts: list[Part]) -> list[Piece]:
    """All that the model wrote in a message is one piece. A tool result has no name if its format gives none."""
    pieces, contents, guess = [], [], 0.0
    for part in parts:
        if part.role != "assistant" or server_result(part):
            pieces.append(_part_piece(part))
        else:
            written = part.text if part.kind == "text" else canonical(unmarked(part.block)).decode()
            contents.append(written)
            guess += estimate_tokens(part.text or written)
    return [Piece("output", "reply", hash(tuple(contents)), guess), *pieces] if contents else pieces


def server_result(part: Part) -> ServerToolUse | None:
    """The use of the provider's own tool whose result this part holds."""
    return part.server if part.server and part.server.output is not None else None


def reply_key(parts: list[Part], *, with_ids: bool = True) -> int:
    """The same for a reply and for what a program sends back of it."""
    text = "".join([part.text for part in parts if part.kind == "text"]).strip()
    return hash((text, *[(part.call.id if with_ids else "", part.call.name) for part in parts if part.call]))


def _part_piece(part: Part) -> Piece:
    if use := server_result(part):
        return _block_piece("tool result", use.name, part.block, use.id)
    if result := part.result:
        if isinstance(result.output, str) or all("text" in block for block in as_blocks(result.output)):
            content = hash((part.call_id, result.error, part.text))
            return Piece("tool result", part.call_name, content, _guess(part.text), part.call_id or None)
        return _block_piece("tool result", part.call_name, part.block, part.call_id, media=True)
    if part.role == "system":
        return _block_piece("system", "system", part.block)
    if part.kind == "text":
        return Piece("prompt", "user", hash(part.text), _guess(part.text))
    is_media = part.kind == "media"
    return _block_piece("prompt", str(part.block["type"]) if is_media else "user", part.block, media=is_media)


def _block_piece(kind: Kind, name: str, block: Json, call_id: str = "", *, media: bool = False) -> Piece:
    plain = unmarked(block)
    return Piece(kind, name, hash(canonical(plain)), estimate_tokens(plain), call_id or None, media)


def _guess(text: str) -> float:
    return estimate_tokens(text) + _FRAMING_TOKENS
