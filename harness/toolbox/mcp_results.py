"""An MCP tool's result, as content for a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from harness.agent.attachments import IMAGE_TYPES, media_block, media_type_of_base64
from harness.core.errors import ToolError
from harness.core.jsonio import Json, dumps
from harness.core.values import Content

if TYPE_CHECKING:
    from mcp.types import CallToolResult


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
    data = held.blob if block.type == "resource" else held.data
    media_type = media_type_of_base64(data) or held.mime_type
    if media_type not in (*IMAGE_TYPES, "application/pdf"):
        return f"[{media_type or 'binary'} content was left out]"
    return media_block(media_type, data)
