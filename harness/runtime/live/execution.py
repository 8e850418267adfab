"""Run a tool's code once. Whatever it does short of cancelling the run becomes a result."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from contextlib import aclosing, closing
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

_MAX_PIECES = 100_000  # so that a generator with no end cannot fill the memory


async def execute(
    tool: Tool, arguments: tuple[list[Any], Json], timeout: float | None, on_error: OnError | None = None
) -> ToolResult:
    clock = asyncio.timeout(timeout)
    try:
        async with clock:
            return ToolResult(as_content(await _output(partial(tool.function, *arguments[0], **arguments[1]))))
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


async def _output(function: Callable[[], Any]) -> Any:
    """What a tool returns, or the list of what it yields."""
    if inspect.iscoroutinefunction(function):
        output = await function()
    else:  # a generator may hold what only the thread that made it can use, such as a database's cursor
        output = await call(lambda: _drained(function()))
    if not inspect.isasyncgen(output):
        return await in_a_thread(partial(_drained, output)) if inspect.isgenerator(output) else output
    pieces: list[Any] = []
    async with aclosing(output):
        async for piece in output:
            _keep(piece, pieces)
    return pieces


def _drained(output: Any) -> Any:
    if not inspect.isgenerator(output):
        return output
    pieces: list[Any] = []
    with closing(output):
        for piece in output:
            _keep(piece, pieces)
    return pieces


def _keep(piece: Any, pieces: list[Any]) -> None:
    if len(pieces) == _MAX_PIECES:
        raise ToolError(f"The tool was stopped, since it yielded more than {_MAX_PIECES:,} pieces.")
    pieces.append(piece)


async def call(function: Callable[[], Any]) -> Any:
    """Call sync or async code without blocking the event loop."""
    if inspect.iscoroutinefunction(function):
        return await function()
    return await resolved(await in_a_thread(function))
