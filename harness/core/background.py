"""Run async code from sync code, on one lazy background loop. So it works in a notebook, and clients are reused."""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import wait
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from harness.core.errors import SetupError

T = TypeVar("T")

# A signal that the OS hands to another thread, or that comes just before a wait, does not wake the main thread.
SIGNAL_SECONDS = 0.2
_PATIENCE = 10.0  # seconds for a cancelled run to record its end

_loop: asyncio.AbstractEventLoop | None = None
_thread: threading.Thread | None = None
_lock = threading.Lock()


def wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run the coroutine with the caller's context variables. Ctrl-C cancels it, and is raised once it has ended."""
    if threading.current_thread() is _thread:
        coroutine.close()
        raise SetupError("This would block the event loop that it needs. In async code, use `await agent.arun(...)`.")
    loop, context = _background_loop(), contextvars.copy_context()
    tasks: list[asyncio.Task[T]] = []
    ended: SimpleQueue[asyncio.Task[T]] = SimpleQueue()

    def start() -> None:
        tasks.append(loop.create_task(coroutine, context=context))
        tasks[0].add_done_callback(ended.put)

    finished = None
    try:
        loop.call_soon_threadsafe(start)
        while finished is None:
            with suppress(Empty):
                finished = ended.get(timeout=SIGNAL_SECONDS)
    except BaseException:
        loop.call_soon_threadsafe(lambda: [task.cancel() for task in tasks])
        with suppress(Empty):
            ended.get(block=not (tasks and tasks[0].done()), timeout=_PATIENCE)
        raise
    return finished.result()


def _background_loop() -> asyncio.AbstractEventLoop:
    global _loop, _thread
    with _lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            _thread = threading.Thread(target=_serve, args=(_loop,), name="harness", daemon=True)
            _thread.start()
        return _loop


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        try:
            loop.run_forever()
        except (KeyboardInterrupt, SystemExit):
            continue  # raised by one caller's code, whose task hands it to that caller


@atexit.register
def _close_clients() -> None:
    """HTTP clients close with the loop's async generators, and aiohttp complains of any that are left open."""
    if _loop:
        wait([asyncio.run_coroutine_threadsafe(_loop.shutdown_asyncgens(), _loop)], timeout=1)


def _forget_after_fork() -> None:
    global _loop, _thread, _lock
    _loop, _thread, _lock = None, None, threading.Lock()


os.register_at_fork(after_in_child=_forget_after_fork)
