"""Content on its way to a model: what tools return, and files."""

from __future__ import annotations

import base64
import mimetypes
import os
from pathlib import Path
from typing import Any

from harness.core.errors import SetupError
from harness.core.jsonio import Json, dumps, to_json, well_formed
from harness.core.values import Content

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MAX_FILE_BYTES = 32 * 2**20  # the providers take no larger request
_BLOCK_FIELDS = {"text": "text", "image": "source", "document": "source", "search_result": "content"}


def attach(path: str | os.PathLike[str]) -> Json:
    """An image, PDF or text file as a content block, for a prompt or a tool's result."""
    file = Path(path)
    media_type = mimetypes.guess_type(file.name)[0]
    try:
        if file.stat().st_size > _MAX_FILE_BYTES:
            raise SetupError(f"{file} is larger than the limit of {_MAX_FILE_BYTES >> 20} MiB.")
        if media_type in (*IMAGE_TYPES, "application/pdf"):
            source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(file.read_bytes()).decode()}
        else:
            source = {"type": "text", "media_type": "text/plain", "data": file.read_text(encoding="utf-8-sig")}
    except OSError as error:
        raise SetupError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{file} is not PNG, JPEG, GIF, WebP, PDF or UTF-8 text.") from None
    if media_type in IMAGE_TYPES:
        return {"type": "image", "source": source}
    return {"type": "document", "source": source, "title": file.name}


def as_content(returned: Any) -> Content:
    """Text and content blocks stay as they are. Anything else becomes JSON text."""
    if isinstance(returned, str):
        return str(well_formed(str.__str__(returned)))
    value = to_json(returned)
    items = value if isinstance(value, list) else [value]
    if any(map(_is_block, items)) and all(_is_block(item) or isinstance(item, str) for item in items):
        return [{"type": "text", "text": item} if isinstance(item, str) else item for item in items if item]
    return value if isinstance(value, str) else dumps(value)


def length(content: Content) -> int:
    return len(content) if isinstance(content, str) else sum(len(block.get("text", "")) for block in content)


def cut(content: Content, limit: int) -> Content:
    """The start and the end of text that is too long, with a note between them."""
    if (total := length(content)) <= limit:
        return content
    if isinstance(content, list):
        return [b | {"text": cut(b["text"], len(b["text"]) * limit // total)} if "text" in b else b for b in content]
    tail = limit // 5
    note = f"\n[… {total - limit:,} of {total:,} characters were cut here …]\n"
    return content[: limit - tail] + note + content[total - tail :]


def _is_block(item: Any) -> bool:
    """Data that only has a "type" of the same name is not one."""
    if not isinstance(item, dict) or (field := _BLOCK_FIELDS.get(str(item.get("type")))) is None:
        return False
    if field == "text":
        return isinstance(item.get("text"), str) and item.keys() <= {"type", "text", "cache_control", "citations"}
    return isinstance(item.get(field), dict | list)
