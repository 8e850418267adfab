"""Files as content blocks. A file's type comes from its first bytes, since its name may be wrong about it."""

from __future__ import annotations

import base64
import os
import re
from pathlib import Path

from harness.core.errors import SetupError
from harness.core.jsonio import Json

_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"(\xef\xbb\xbf)?\s*%PDF-",
}
IMAGE_TYPES = tuple(media_type for media_type in _SIGNATURES if media_type.startswith("image/"))

_MAX_FILE_BYTES = 32 * 2**20  # the providers take no larger request


def attach(path: str | os.PathLike[str]) -> Json:
    """An image, PDF or text file as a content block, for a prompt or a tool's result."""
    file = Path(path)
    try:
        with file.open("rb") as stream:
            data = stream.read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            raise SetupError(f"{file} is larger than the limit of {_MAX_FILE_BYTES >> 20} MiB.")
        if media_type := media_type_of(data):
            block = media_block(media_type, base64.b64encode(data).decode())
        else:
            block = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": _text(data)}}
    except OSError as error:
        raise SetupError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeError:
        raise SetupError(f"{file} is not PNG, JPEG, GIF, WebP, PDF or UTF-8 text.") from None
    return block | ({"title": file.name} if block["type"] == "document" else {})


def media_type_of(data: bytes) -> str | None:
    """None for anything but the images and PDFs that providers take."""
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, data, re.DOTALL)), None)


def media_type_of_base64(data: object) -> str | None:
    try:
        return media_type_of(base64.b64decode(data[:48])) if isinstance(data, str) else None
    except ValueError:
        return None


def media_block(media_type: str, data: str) -> Json:
    kind = "image" if media_type in IMAGE_TYPES else "document"
    return {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": data}}


def _text(data: bytes) -> str:
    if b"\0" in data:
        raise UnicodeError("binary data, or UTF-16")
    return re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
