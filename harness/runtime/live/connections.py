"""A run's connections to its toolsets. Each opens when first needed, and lasts until the run ends."""

from __future__ import annotations

import asyncio

from harness.agent.tools import Tool, Toolset
from harness.core.errors import HarnessError, SetupError


class Connections:
    def __init__(self) -> None:
        self._opened: dict[int, asyncio.Future[dict[str, Tool]]] = {}
        self._holders: list[asyncio.Task[None]] = []
        self._closing = asyncio.Event()

    async def tools_of(self, toolset: Toolset) -> dict[str, Tool]:
        if id(toolset) not in self._opened:
            opened = self._opened[id(toolset)] = asyncio.get_running_loop().create_future()
            self._holders.append(asyncio.create_task(self._hold(toolset, opened)))
        return await asyncio.shield(self._opened[id(toolset)])

    async def close(self) -> None:
        self._closing.set()
        for holder, opened in zip(self._holders, self._opened.values(), strict=True):
            if not opened.done():
                holder.cancel()
        await asyncio.gather(*self._holders, return_exceptions=True)

    async def _hold(self, toolset: Toolset, opened: asyncio.Future[dict[str, Tool]]) -> None:
        """In a task of its own, since a connection must be closed by the task that opened it."""
        try:
            async with toolset.connect() as tools:
                opened.set_result({tool.name: tool for tool in tools})
                await self._closing.wait()
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            if not opened.done():
                told = SetupError(f"Cannot connect to the tools of {toolset.name}: {str(cause) or repr(cause)}")
                opened.set_exception(cause if isinstance(cause, HarnessError) else told)
