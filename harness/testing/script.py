"""What a scripted model can be told to do at each request."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from harness.core.jsonio import Json
from harness.core.values import ToolCall

Piece = str | ToolCall | Json  # text, a tool call, or a block, item or part in the API's own shape


def call(name: str, /, **arguments: Any) -> ToolCall:
    return ToolCall("", name, arguments)


@dataclass(init=False)
class Reply:
    """A reply with more to it than its pieces. `usage` is in Anthropic's words, and by default follows the sizes."""

    pieces: tuple[Piece, ...]
    stop: str | None
    thinking: str | None
    usage: Json | None
    delay: float  # seconds

    def __init__(
        self,
        *pieces: Piece,
        stop: str | None = None,
        thinking: str | None = None,
        usage: Json | None = None,
        delay: float = 0.0,
    ) -> None:
        self.pieces, self.stop, self.thinking, self.usage, self.delay = pieces, stop, thinking, usage, delay


@dataclass
class Fault:
    """An HTTP error by its status, or one of three ways for a connection to let you down.

    "drop" closes it before any response. "stream_error" sends some text and then an overloaded_error event.
    "early_end" sends some text and then ends the stream.
    """

    what: int | Literal["drop", "stream_error", "early_end"] = 529
    message: str = "A scripted fault."
    _: KW_ONLY
    retry_after: float | None = 0.0  # so that tests need not wait


Move = Piece | list[Piece] | Reply | Fault
