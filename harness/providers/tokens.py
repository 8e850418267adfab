"""Estimate how many tokens something takes, where no provider has counted them."""

from __future__ import annotations

from typing import Any

from harness.core.history import History
from harness.formats import is_media

BYTES_PER_TOKEN = 3.5  # a little under what English takes, so that an estimate errs on the high side
MEDIA_TOKENS = 1600  # a large image; a long PDF takes more


def estimate_tokens(value: Any) -> float:
    """For text, or any JSON: a block, a message, a list of messages or a request's parameters."""
    if isinstance(value, str):
        return (len(value) if value.isascii() else len(value.encode(errors="replace"))) / BYTES_PER_TOKEN
    if isinstance(value, list):
        return sum(map(estimate_tokens, value))
    if isinstance(value, dict):
        return MEDIA_TOKENS if is_media(value) else len(value) + sum(map(estimate_tokens, value.values()))
    return 1


def estimate_history(history: History) -> float:
    """Each message is looked at once, however many histories grow from it."""
    unknown, node = [], history
    while node.tokens is None and node.parent is not None:
        unknown.append(node)
        node = node.parent
    tokens = node.tokens or 0.0
    for node in reversed(unknown):
        tokens = node.tokens = tokens + estimate_tokens(node.message)
    return tokens
