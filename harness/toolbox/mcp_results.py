"""An MCP tool's result, as content for a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from harness.agent.outputs import IMAGE_TYPES
from harness.core.errors import ToolError
from harness.core.jsonio import Json, dumps
from harness.core.values import Content

if TYPE_CHECKING:
    from mcp.types import CallToolResult

_BLOCK_TYPES = dict.fromkeys(IMAGE_TYPES, "image")
_BLOCK_TYPES["application/pdf"] = "document"


def content_of(result: CallToolResult) -> Content:
    """Raises a ToolError for a result that the server marked as one."""
    pieces = [_piece(block) for block in result.content]
    if not pieces and result.structured_content is not None:
        pieces = [dumps(result.structured_content)]
    text = "\n".join(piece for piece in pieces if isinstance(piece, str))
    if result.is_error:
        raise ToolError(text or "The tool failed, and the server did not say why.")
    if all(isinstance(piece, str) for piece in pieces):
        return text
    return [{"type": "text", "text": piece} if isinstance(piece, str) else piece for piece in pieces if piece]


def _piece(block: Any) -> str | Json:
    if block.type == "resource_link":
        return f"{block.name}: {block.uri}"
    held = block.resource if block.type == "resource" else block
    if hasattr(held, "text"):
        return str(held.text)
    if held.mime_type not in _BLOCK_TYPES:
        return f"[{held.mime_type or 'binary'} content was left out]"
    data = held.blob if block.type == "resource" else held.data
    source = {"type": "base64", "media_type": held.mime_type, "data": data}
    return {"type": _BLOCK_TYPES[held.mime_type], "source": source}
