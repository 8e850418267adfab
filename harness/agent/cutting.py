"""Shorten content that is too long for a model, visibly."""

from __future__ import annotations

import string

from harness.core.values import Content

_KEY_CHARACTERS = string.ascii_letters + string.digits + string.punctuation


def length(content: Content) -> int:
    return len(content) if isinstance(content, str) else sum(len(block.get("text", "")) for block in content)


def cut(content: Content, limit: int) -> Content:
    """Blocks share the limit by their length."""
    if isinstance(content, str):
        return cut_text(content, limit)
    if (total := length(content)) <= limit:
        return content
    return [b | {"text": cut_text(b["text"], len(b["text"]) * limit // total)} if "text" in b else b for b in content]


def cut_text(text: str, limit: int) -> str:
    """The start and the end of the text. The masks find the cut by the note between them, so keep its wording."""
    if (total := len(text)) <= limit:
        return text
    tail = limit // 5
    note = f"\n[… {total - limit:,} of {total:,} characters were cut here …]\n"
    return text[: limit - tail] + note + text[total - tail :]


def whole_words(text: str, limit: int) -> str:
    """The start of a text, without a word that the limit would split. No mask would know half of a key."""
    kept = text[:limit]
    return (kept.rstrip(_KEY_CHARACTERS) or kept) if text[limit : limit + 1].strip() else kept
