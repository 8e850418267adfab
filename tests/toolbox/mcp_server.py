"""An MCP server that lists two tools a page. With a file descriptor as its argument, it serves HTTP on that socket."""

import asyncio
import os
import sys
from pathlib import Path

import uvicorn
from mcp import MCPError, stdio_server, types
from mcp.server import Server

ANYTHING = {"type": "object"}
NUMBERS = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}, "required": ["a", "b"]}
TOOLS = [
    types.Tool(name="math.add", description="Add.", input_schema=NUMBERS),
    *(types.Tool(name=name, input_schema=ANYTHING) for name in ("fail", "refuse", "media", "data", "hang", "die")),
    types.Tool(name="whoami", input_schema=ANYTHING),
]


def text(value):
    return types.TextContent(text=str(value))


async def list_tools(context, params):
    start = int(params.cursor or 0) if params else 0
    more = "0" if "ENDLESS" in os.environ else str(start + 2) if start + 2 < len(TOOLS) else None
    return types.ListToolsResult(tools=TOOLS[start : start + 2], next_cursor=more)


async def call_tool(context, params):
    match params.name:
        case "math.add":
            return types.CallToolResult(content=[text(params.arguments["a"] + params.arguments["b"])])
        case "fail":
            return types.CallToolResult(content=[text("No such row.")], is_error=True)
        case "refuse":
            raise MCPError(types.INVALID_PARAMS, "Not today.")
        case "media":
            image = types.ImageContent(data="aGk=", mime_type="image/png")
            sound = types.AudioContent(data="aGk=", mime_type="audio/wav")
            note = types.EmbeddedResource(resource=types.TextResourceContents(uri="note://1", text="A note."))
            return types.CallToolResult(content=[image, sound, note, types.ResourceLink(name="more", uri="note://2")])
        case "data":
            return types.CallToolResult(content=[], structured_content={"rows": 2})
        case "hang":
            await asyncio.sleep(60)
        case "die":
            os._exit(1)
    told = context.request.headers["x-user"] if context.request else os.environ.get("ANTHROPIC_API_KEY", "no key")
    return types.CallToolResult(content=[text(told)])


async def over_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


server = Server("sample", on_list_tools=list_tools, on_call_tool=call_tool)
if sys.argv[1:]:
    uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[1]), log_level="error")
else:
    with Path("starts").open("a") as starts:
        print(os.getpid(), file=starts)
    asyncio.run(over_stdio())
