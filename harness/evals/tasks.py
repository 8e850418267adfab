"""Run users' functions, and many jobs at once, without holding up the event loop."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from harness.core.errors import SetupError
from harness.core.threads import in_a_thread

T = TypeVar("T")


async def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """A user's function, sync or async. A sync one gets a thread, so it may block or run an agent."""
    is_async = inspect.iscoroutinefunction(function)
    result = function(*arguments) if is_async else await in_a_thread(partial(function, *arguments))
    return await result if inspect.isawaitable(result) else result


async def in_parallel(jobs: Sequence[T], work: Callable[[T], Awaitable[None]], concurrency: int) -> None:
    """Jobs start in order, under a progress bar on a terminal. An error or a cancellation ends them all."""
    if concurrency < 1:
        raise SetupError(f"concurrency must be 1 or more, not {concurrency}.")
    queue, console = iter(jobs), Console(stderr=True)
    columns = "Trials", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
    row = bar.add_task("", total=len(jobs))

    async def worker() -> None:
        for job in queue:
            await work(job)
            bar.advance(row)

    try:
        with bar:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(concurrency, len(jobs))):
                    group.create_task(worker())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
