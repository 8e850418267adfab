"""Run a tool's code once. Whatever it does short of cancelling the run becomes a result."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from harness.agent.endings import trace_of
from harness.agent.outputs import as_content
from harness.agent.set_up import resolved
from harness.agent.tools import Tool
from harness.core.errors import Divergence, ToolError
from harness.core.jsonio import Json, well_formed
from harness.core.threads import in_a_thread
from harness.core.values import ToolResult

OnError = Callable[[BaseException], None]


async def execute(
    tool: Tool, arguments: tuple[list[Any], Json], timeout: float | None, on_error: OnError | None = None
) -> ToolResult:
    clock = asyncio.timeout(timeout)
    try:
        async with clock:
            return ToolResult(as_content(await call(partial(tool.function, *arguments[0], **arguments[1]))))
    except Divergence:
        raise  # of a run inside the tool, under a test's cassette
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        if clock.expired():
            return ToolResult(
                f"{tool.name} gave no result in {timeout:.3g} seconds.", "timeout", retryable=tool.idempotent
            )
        if on_error:
            on_error(error)
        if isinstance(error, ToolError):
            return ToolResult(
                well_formed(str(error)), error.kind or "tool_error", trace_of(error), error.retryable, error.fatal
            )
        return ToolResult(well_formed(f"{type(error).__name__}: {error}"), "exception", trace_of(error))


async def call(function: Callable[[], Any]) -> Any:
    """Call sync or async code without blocking the event loop."""
    if inspect.iscoroutinefunction(function):
        return await function()
    return await resolved(await in_a_thread(function))
