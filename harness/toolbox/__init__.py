"""Ready-made tools. An extra is imported only when its tool runs, so a replay needs none."""

from harness.toolbox.arithmetic import calculate
from harness.toolbox.fetching import fetch, fetch_tool
from harness.toolbox.mcp_servers import MCP
from harness.toolbox.memory.tools import Memory
from harness.toolbox.searching import search, search_tool

__all__ = ["MCP", "Memory", "calculate", "fetch", "fetch_tool", "search", "search_tool"]
