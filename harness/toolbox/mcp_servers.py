"""The tools of an MCP server, through the official client."""

from __future__ import annotations

import asyncio
import os
import re
import sys
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from harness.agent.attachments import IMAGE_TYPES, media_block, media_type_of_base64
from harness.agent.config import require_unique
from harness.agent.tools import Tool
from harness.core.errors import SetupError, ToolError
from harness.core.jsonio import Json, dumps, loads
from harness.core.values import Content
from harness.toolbox.extras import import_extra

if TYPE_CHECKING:
    import mcp
    from mcp.types import CallToolResult

_MAX_PAGES = 1000


@dataclass(frozen=True, eq=False)
class MCP:
    """Put one among an agent's tools. Each live run connects for as long as it lasts, and a replay never does."""

    name: str  # a cassette knows the server by this alone, so neither a path nor a secret is recorded
    _: KW_ONLY
    command: Sequence[str | os.PathLike[str]] = field(default=(), repr=False)  # to start, and talk to over stdio
    env: Mapping[str, str] | None = field(default=None, repr=False)  # beyond HOME, PATH and a few more
    cwd: str | os.PathLike[str] | None = None
    url: str | None = field(default=None, repr=False)  # of a streamable HTTP server
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    only: Collection[str] | None = None  # like approval, by the server's own names
    approval: Collection[str] | bool = False
    prefix: str = ""  # before each tool's name, where two servers use the same
    timeout: float = 60.0  # seconds for each request

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise SetupError('MCP takes a name, then either command=["program", "argument"] or url="https://...".')
        for option in ("command", "only", "approval"):
            if isinstance(getattr(self, option), str):
                raise SetupError(f"{option}= takes a list, not one string.")
        if self.url and not self.url.startswith(("http://", "https://")):
            raise SetupError(f"The url= of the MCP server {self.name} must start with http:// or https://.")
        if (self.env or self.cwd) if self.url else self.headers:
            raise SetupError("env= and cwd= go with command=, and headers= goes with url=.")
        if self.timeout <= 0:
            raise SetupError(f"The MCP server {self.name} needs a positive timeout.")

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Sequence[Tool]]:
        package = await asyncio.to_thread(import_extra, "mcp", "mcp")  # it takes a second
        async with AsyncExitStack() as stack:
            opening = package.Client(await self._transport(stack), read_timeout_seconds=self.timeout)
            client = await stack.enter_async_context(opening)
            tools = [self._tool(client, listed) for listed in self._chosen(await _list_tools(client))]
            require_unique([tool.spec for tool in tools])
            yield tools

    async def _transport(self, stack: AsyncExitStack) -> Any:
        import httpx2
        from mcp import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        if self.url:
            patience = httpx2.Timeout(self.timeout, read=None)  # the client times each request itself
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=self.headers, timeout=patience))
            return streamable_http_client(self.url, http_client=http, keep_open_on_network_error=True)
        program, *args = (os.fspath(word) for word in self.command)
        cwd = None if self.cwd is None else os.fspath(self.cwd)
        server = StdioServerParameters(command=program, args=args, env=dict(self.env or {}), cwd=cwd)
        return stdio_client(server, sys.__stderr__ or sys.stderr)  # a notebook's stderr is no file

    def _chosen(self, listed: list[mcp.Tool]) -> list[mcp.Tool]:
        """A misspelt name is an error, or its tool would run without approval."""
        names = [each.name for each in listed]
        named = {*(self.only or ()), *(() if isinstance(self.approval, bool) else self.approval)}
        if unknown := named.difference(names):
            raise SetupError(f"The MCP server {self.name} has no tool {min(unknown)!r}. It has: {', '.join(names)}.")
        return [each for each in listed if self.only is None or each.name in self.only]

    def _tool(self, client: mcp.Client, listed: mcp.Tool) -> Tool:
        from mcp import ConnectionClosedError, MCPError, RequestTimeoutError

        async def call(**arguments: Any) -> Any:
            try:
                return _content_of(await client.call_tool(listed.name, arguments))
            except RequestTimeoutError:
                raise ToolError(f"{listed.name} gave no result in {self.timeout:g} seconds.", kind="timeout") from None
            except ConnectionClosedError:
                raise ToolError(f"The connection to the MCP server {self.name} was lost.", kind="connection") from None
            except MCPError as error:
                raise ToolError(str(error), kind="mcp_error") from None

        hints = listed.annotations
        return Tool(
            call,
            name=re.sub(r"[^A-Za-z0-9_-]", "_", self.prefix + listed.name)[:64],  # MCP allows more than providers do
            description=listed.description or listed.title or "",
            schema=listed.input_schema,
            idempotent=bool(hints and hints.idempotent_hint),
            read_only=bool(hints and hints.read_only_hint),
            approval=self.approval if isinstance(self.approval, bool) else listed.name in self.approval,
        )


async def _list_tools(client: mcp.Client) -> list[mcp.Tool]:
    tools, cursor = [], None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError(f"its list of tools has no end after {_MAX_PAGES:,} pages")


def _content_of(result: CallToolResult) -> Content:
    """The result as content for a model. Raises a ToolError if the server marked it as an error."""
    pieces = [_piece(block) for block in result.content]
    if result.structured_content is not None and not _repeats_its_data(result, pieces):
        pieces.append(dumps(result.structured_content))
    text = "\n".join(piece for piece in pieces if isinstance(piece, str))
    if result.is_error:
        raise ToolError(text or "The tool failed, and the server did not say why.")
    if all(isinstance(piece, str) for piece in pieces):
        return text
    return [{"type": "text", "text": piece} if isinstance(piece, str) else piece for piece in pieces if piece]


def _repeats_its_data(result: CallToolResult, pieces: list[str | Json]) -> bool:
    """Servers wrap a bare value in an object with one key, and write a list as a block for each of its items."""
    data, texts = result.structured_content, [piece for piece in pieces if isinstance(piece, str)]
    meanings = [data, *data.values()] if isinstance(data, dict) and len(data) == 1 else [data]
    blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
    values = [_parsed(text) for text in texts]
    return bool(pieces) and any(said in meanings for said in (*texts, *values, *filter(None, (texts, values)), blocks))


def _parsed(text: str) -> Any:
    try:
        return loads(text)
    except (ValueError, RecursionError):
        return text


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
