"""Tidy a message's parts for a person to read."""

from __future__ import annotations

from dataclasses import replace

from harness.formats.base import Citation, Part, ServerToolUse
from harness.formats.thinking import split_thinking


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
