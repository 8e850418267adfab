"""Estimate how many tokens something takes, where no provider has counted them."""

from __future__ import annotations

from typing import Any

BYTES_PER_TOKEN = 3.5  # a little under what English takes, so that an estimate errs on the high side
MEDIA_TOKENS = 1600  # a large image; a long PDF takes more

_MEDIA_TYPES = ("base64", "image_url", "file", "input_image", "input_file")


def estimate_tokens(value: Any) -> float:
    """For text, or any JSON: a block, a message, a list of messages or a request's parameters."""
    if isinstance(value, str):
        return len(value.encode(errors="replace")) / BYTES_PER_TOKEN
    if isinstance(value, list):
        return sum(map(estimate_tokens, value))
    if isinstance(value, dict):
        return MEDIA_TOKENS if _is_media(value) else len(value) + sum(map(estimate_tokens, value.values()))
    return 1


def _is_media(value: dict[str, Any]) -> bool:
    return value.get("type") in _MEDIA_TYPES or ("data" in value and ("mimeType" in value or "mime_type" in value))
