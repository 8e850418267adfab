"""A run's model calls as paths in a tree of pieces, so that what many requests repeat is looked at once.

A call has two paths: its `head` (tools and system) and its `tail` (the history). They are apart so that a change of
tools leaves the history known.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from harness.analysis.cost.pieces import Piece, reply_key, server_result
from harness.analysis.transcript import reply_parts
from harness.cassette.calls import ModelAttempt
from harness.core.values import Charge
from harness.formats.base import Part
from harness.formats.request import Settings


@dataclass(slots=True, eq=False)
class Node:
    """A piece, with all that came before it in a request."""

    piece: Piece
    parent: Node | None
    first: Call | None = None  # the first call that carried it
    origin: Call | None = None  # the call whose reply it is, or follows
    message: int = -1  # its place in the history, if it is in one
    depth: int = 0
    before_prompt: bool = False  # it came with the history that the run was given
    tokens: float = 0.0
    end: float = 0.0  # the tokens of the whole path
    measured: bool = False
    last: Call | None = None  # the latest call whose path ended here


@dataclass(eq=False)
class Call:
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
    previous: Call | None = None  # the call that it continues or repeats
    sibling: Call | None = None  # the latest call with the same head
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
        size = self.head.end + self.tail.end
        return min(self.tokens, size) if self.inflated or not size else self.tokens
