"""Images and documents. Between formats they travel as blocks in Anthropic's shape."""

from __future__ import annotations

from typing import Any

from harness.core.jsonio import Json
from harness.formats.base import Part, Role


def url_of(source: Json) -> str:
    return str(source.get("url") or f"data:{source.get('media_type')};base64,{source.get('data')}")


def media_part(role: Role, kind: str, url: Any) -> Part:
    media_type, inline, data = str(url).removeprefix("data:").partition(";base64,")
    source = {"type": "base64", "media_type": media_type, "data": data} if inline else {"type": "url", "url": url}
    return Part(role, "media", f"[{kind}]", {"type": kind, "source": source})
