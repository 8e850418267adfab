"""Shorten text that is too long for a model, without cutting through a secret. No mask would know half of one."""

from __future__ import annotations

from collections.abc import Callable

from harness.core.values import Content

Hide = Callable[[str], str]  # applies a run's masks


def length(content: Content) -> int:
    return len(content) if isinstance(content, str) else sum(len(block.get("text", "")) for block in content)


def cut(content: Content, limit: int, hide: Hide = str) -> Content:
    """Blocks share the limit by their length."""
    if isinstance(content, str):
        return cut_text(content, limit, hide)
    if (total := length(content)) <= limit:
        return content
    return [
        block | {"text": cut_text(block["text"], len(block["text"]) * limit // total, hide)}
        if "text" in block
        else block
        for block in content
    ]


def cut_text(text: str, limit: int, hide: Hide = str) -> str:
    """The start and the end of text that is too long, with a note between them."""
    if (total := len(text)) <= limit:
        return text
    head, tail = limit - limit // 5, limit // 5
    if (hidden := hide(text)) != text:
        head = _shrink(head, lambda size: hidden.startswith(hide(text[:size])))
        tail = _shrink(tail, lambda size: hidden.endswith(hide(text[total - size :])))
    note = f"\n[… {total - head - tail:,} of {total:,} characters were cut here …]\n"
    return text[:head] + note + text[total - tail :]


def _shrink(size: int, is_safe: Callable[[int], bool]) -> int:
    """A piece is safe if the masks hide in it what they hide in the whole text."""
    step = 16
    while size and not is_safe(size):
        size, step = max(0, size - step), step * 2
    return size
