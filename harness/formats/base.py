"""Messages and replies in terms that belong to no wire format, and safe ways to read JSON from outside."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from harness.core.jsonio import Json, dumps, loads, well_formed
from harness.core.values import ToolCall, ToolResult
from harness.formats.thinking import split_thinking

Role = Literal["system", "user", "assistant", "tool"]
Answered = Sequence[tuple[ToolCall, ToolResult]]
OnDelta = Callable[[Literal["text", "thinking"], str], None]


@dataclass(slots=True)
class Turn:
    """A reply as the loop reads it."""

    text: str  # as the model wrote it
    calls: list[ToolCall]
    stop: str  # in Anthropic's words: end_turn, tool_use, max_tokens, refusal and so on
    message: Json | None  # what goes back into the history; None if it is empty
    sticky_params: Json = field(default_factory=dict)  # parameters that the next request must repeat
    format_error: str | None = None  # under the text protocol
    server_tool_pending: bool = False  # the next message may then hold tool results and nothing else
    final_text: str = ""  # where the format marks a part of the text as the answer
    loop_version: int = 0  # which rules the loop reads it by
    stop_detail: str = ""  # the provider's own words on why it stopped
    is_bad: bool = False  # it is of no use, but another try may go better
    continuation: Json = field(default_factory=dict)  # with these parameters, the same request brings the rest

    @property
    def answer(self) -> str:
        """The text without commentary, or the thinking that some models write at its start."""
        return split_thinking(self.final_text or self.text)[1]


@dataclass(frozen=True, slots=True)
class Source:
    """A page or file that a search found, or that a text cites."""

    title: str = ""
    url: str = ""  # as the provider gave it, so not known to be safe as a link
    quote: str = ""


@dataclass(frozen=True, slots=True)
class Citation:
    source: Source
    end: int  # where the cited passage ends in its part's text, in characters


@dataclass(slots=True)
class ServerToolUse:
    """A tool that the provider ran itself. Some formats give the call and its result as two parts with one id."""

    name: str
    id: str = ""
    input: Json | None = None  # None in a part that holds only the result
    output: str | None = None  # None in a part that holds only the call
    sources: list[Source] = field(default_factory=list)
    failed: bool = False

    @property
    def query(self) -> str:
        """What it searched for, fetched or ran, and then the rest of its input, a field to a line."""
        given = {key: value for key, value in (self.input or {}).items() if value not in (None, "", [])}
        main = next((key for key in ("queries", "query", "url", "code", "command") if key in given), "")
        asked = given.get(main, [])
        searched = asked if isinstance(asked, list) else [asked]
        rest = without(given, main, "type") if main else given
        lines = [
            f"{key}: {value if isinstance(value, str) else dumps(value)}"
            for key, value in rest.items()
            if not (key == "query" and value in searched)
        ]
        return "\n".join(filter(None, ["; ".join(map(str, searched)), *lines]))


@dataclass(slots=True)
class Part:
    """A piece of a message."""

    role: Role
    kind: Literal["text", "thinking", "media", "call", "result", "other"]
    text: str = ""  # for all but a call, what a person would read
    block: Json = field(default_factory=dict)  # as it is on the wire; text and media are in Anthropic's shape
    call: ToolCall | None = None  # its id is "" where the format gave none
    call_id: str = ""  # of a result; one without an id answers the first open call to `call_name`
    call_name: str = ""
    result: ToolResult | None = None
    server: ServerToolUse | None = None  # of kind "other"
    citations: list[Citation] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Receipt:
    """What a response says about itself."""

    id: str = ""
    model: str = ""
    stop_reason: str | None = None  # in the provider's own words
    created: int | None = None  # Unix seconds
    thinking_tokens: int | None = None  # among the output tokens
    pending: bool = False  # the work goes on in the background, and a later poll brings its result


class StreamDecoder(ABC):
    def __init__(self, on_delta: OnDelta | None = None) -> None:
        self.body: Json = {}  # so far, and shaped like a response that was not streamed once `finish` has run
        self.error: Json | None = None
        self.complete = False  # the reply is whole
        self.is_over = False  # an event has said that it is the last, after which SDKs hang up
        self._on_delta = on_delta

    @abstractmethod
    def feed(self, data: str) -> None:
        """Take the data of one server-sent event."""

    @abstractmethod
    def finish(self) -> None: ...


def readable(parts: list[Part]) -> list[Part]:
    """A server tool's call and result become one part, fragments one text, and tagged thinking a part of its own."""
    joined: list[Part] = []
    unanswered: dict[str, ServerToolUse] = {}
    for part in parts:
        use = part.server
        if use and use.input is None and (call := unanswered.pop(use.id, None)):
            call.output, call.sources, call.failed = use.output, use.sources, use.failed
        elif use and use.output is None:
            unanswered[use.id] = replace(use)
            joined.append(replace(part, server=unanswered[use.id]))
        elif joined and (joined[-1].kind, part.kind, part.role) == ("text", "text", "assistant"):
            before = joined[-1]
            citations = before.citations + _moved(part.citations, len(before.text))
            joined[-1] = _text(part, before.text + part.text, citations)
        else:
            joined.append(part)
    return [piece for part in joined for piece in _with_thinking_apart(part) if piece.kind != "text" or piece.text]


def _with_thinking_apart(part: Part) -> list[Part]:
    if (part.kind, part.role) != ("text", "assistant"):
        return [part]
    thinking, answer = split_thinking(part.text)
    rest = _text(part, answer, _moved(part.citations, len(answer) - len(part.text)))
    return [Part(part.role, "thinking", thinking), rest] if thinking else [rest]


def _text(like: Part, text: str, citations: list[Citation]) -> Part:
    return Part(like.role, "text", text, {"type": "text", "text": text}, citations=citations)


def _moved(citations: list[Citation], by: int) -> list[Citation]:
    return [Citation(citation.source, max(0, citation.end + by)) for citation in citations]


def blocked_for(levels: Json) -> str:
    """A sentence that names each category of a filter, with its level if it has one."""
    named = [f"{category} ({level})" if level else category for category, level in levels.items()]
    return f"Blocked for {', '.join(named)}." if named else ""


def media_part(role: Role, kind: str, url: Any) -> Part:
    """An image or a document. Between formats these travel as blocks in Anthropic's shape."""
    media_type, inline, data = str(url).removeprefix("data:").partition(";base64,")
    source = {"type": "base64", "media_type": media_type, "data": data} if inline else {"type": "url", "url": url}
    return Part(role, "media", f"[{kind}]", {"type": kind, "source": source})


def url_of(source: Json) -> str:
    return str(source.get("url") or f"data:{source.get('media_type')};base64,{source.get('data')}")


def parse_call(call_id: str, name: str, arguments: str) -> ToolCall:
    try:
        parsed = well_formed(loads(arguments)) if arguments.strip() else {}
    except ValueError:
        parsed = None
    return ToolCall(call_id, name, parsed) if isinstance(parsed, dict) else ToolCall(call_id, name, None, arguments)


def unwrapped(arguments: Any) -> Any:
    """Arguments that are a JSON object inside a JSON string or a code fence, without that. Others as they are."""
    inner = as_string(arguments).strip()
    if fenced := re.fullmatch(r"```\w*(.*)```", inner, re.DOTALL):
        inner = fenced[1].strip()
    with suppress(ValueError):
        while inner.startswith('"'):
            inner = well_formed(loads(inner)).strip()
    is_wrapped = inner and inner != arguments.strip()
    return inner if is_wrapped and parse_call("", "", inner).input is not None else arguments


def with_own_ids(calls: list[ToolCall], prefix: str) -> list[ToolCall]:
    """A call that has no id, or an earlier call's, gets one from its position."""
    named: list[ToolCall] = []
    for position, call in enumerate(calls, 1):
        is_unique = call.id and all(call.id != earlier.id for earlier in named)
        named.append(call if is_unique else ToolCall(f"{prefix}_{position}", call.name, call.input, call.raw_input))
    return named


def as_blocks(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def as_text(content: Any) -> str:
    """Content for a person to read. A block that is not text shows as its type."""
    if isinstance(content, str):
        return content
    return "\n".join(text_in(b, "text") if "text" in b else f"[{b.get('type')}]" for b in as_blocks(content))


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def text_in(holder: Json, key: str) -> str:
    """Null counts as absent, and a number, as some servers give for an id, as its digits."""
    return "" if (value := holder.get(key)) is None else str(value)


def without(value: Json, *keys: str) -> Json:
    return {key: item for key, item in value.items() if key not in keys}


def as_count(value: Any) -> int | None:
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**40 else None


def pieces(text: str, size: int = 64) -> Iterator[str]:
    return (text[start : start + size] for start in range(0, len(text), size))
