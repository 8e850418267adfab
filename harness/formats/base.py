"""What every wire format can do, in terms that belong to none of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from harness.core.jsonio import Json, loads, well_formed
from harness.core.values import AgentSpec, Api, Charge, Content, ToolCall, ToolResult

Answered = Sequence[tuple[ToolCall, ToolResult]]
OnDelta = Callable[[Literal["text", "thinking"], str], None]


@dataclass(slots=True)
class Turn:
    """A reply as the loop reads it."""

    text: str
    calls: list[ToolCall]
    stop: str  # in Anthropic's words: end_turn, tool_use, max_tokens, refusal and so on
    message: Json | None  # what goes back into the history; None if it is empty
    carry: Json = field(default_factory=dict)  # parameters that the next request must repeat
    format_error: str | None = None  # under the text protocol


@dataclass(slots=True)
class Part:
    """A piece of a message."""

    role: str
    kind: Literal["text", "thinking", "media", "call", "result", "other"]
    text: str = ""  # for all but a call, what a person would read
    block: Json = field(default_factory=dict)  # as it is on the wire; media is in Anthropic's shape
    call: ToolCall | None = None
    call_id: str = ""  # of a result
    result: ToolResult | None = None


class StreamDecoder(Protocol):
    body: Json  # so far, and shaped like a response that was not streamed once `finish` has run
    error: Json | None
    complete: bool

    def feed(self, data: str) -> None:
        """Take the data of one server-sent event."""

    def finish(self) -> None: ...


class Format(Protocol):
    api: Api
    path: str  # below the SDK's base URL

    def params(self, spec: AgentSpec, max_tokens: int) -> Json:
        """Everything in a request but the history."""

    def user(self, content: Content) -> Json: ...

    def assistant(self, text: str, calls: Sequence[ToolCall]) -> Json: ...

    def results(self, answered: Answered, note: str | None = None) -> list[Json]:
        """The messages that answer a turn's calls: all the results in order, then the note."""

    def split(self, body: Json) -> tuple[Json, Json]:
        """A response as its message and the envelope around it."""

    def join(self, message: Json, envelope: Json) -> Json: ...

    def stop_reason(self, envelope: Json) -> str | None:
        """In the provider's own words."""

    def turn(self, message: Json, envelope: Json, call_id_prefix: str = "call") -> Turn: ...

    def charges(self, envelope: Json) -> list[Charge]: ...

    def parts(self, message: Json) -> list[Part]: ...

    def without_thinking(self, message: Json) -> Json | None: ...

    def edit_results(self, message: Json, edit: Callable[[Content], Content]) -> Json: ...

    def decoder(self, on_delta: OnDelta | None = None) -> StreamDecoder: ...

    def frames(self, body: Json, *, complete: bool = True, error: Json | None = None) -> Iterator[bytes]:
        """A response as server-sent events that decode to it again, or that break off as it did."""


def parse_call(call_id: str, name: str, arguments: str) -> ToolCall:
    try:
        parsed = well_formed(loads(arguments)) if arguments.strip() else {}
    except ValueError:
        parsed = None
    return ToolCall(call_id, name, parsed) if isinstance(parsed, dict) else ToolCall(call_id, name, None, arguments)


def as_blocks(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def as_text(content: Any) -> str:
    """Content for a person to read. A block that is not text shows as its type."""
    if isinstance(content, str):
        return content
    return "\n".join(str(b.get("text", f"[{b.get('type')}]")) for b in as_blocks(content))


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_count(value: Any) -> int | None:
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**40 else None


def pieces(text: str, size: int = 64) -> Iterator[str]:
    return (text[start : start + size] for start in range(0, len(text), size))
