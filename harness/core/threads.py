"""Threads for sync code. Code that never returns must neither fill a pool nor keep the process alive, as it would
with the standard library's. So there is no limit on their number, they are daemons, and idle ones are used again.
"""

from __future__ import annotations

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

_Inbox = SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]]

_MAX_IDLE = 8
_idle: list[_Inbox] = []
os.register_at_fork(after_in_child=_idle.clear)


def in_a_thread(function: Callable[[], Any]) -> asyncio.Future[Any]:
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="harness-tool", daemon=True).start()
    future = asyncio.get_running_loop().create_future()
    inbox.put((partial(contextvars.copy_context().run, function), future))
    return future


def _serve(inbox: _Inbox) -> None:
    while _work(inbox, *inbox.get()):
        pass


def _work(inbox: _Inbox, function: Callable[[], Any], future: asyncio.Future[Any]) -> bool:
    """Returns whether the thread stays. It is listed as idle before its result is set, so the next call finds it."""
    try:
        settle = partial(future.set_result, function())
    except BaseException as error:
        is_stop = isinstance(error, StopIteration)  # which no future can hold
        held = RuntimeError(repr(error)).with_traceback(error.__traceback__) if is_stop else error
        settle = partial(future.set_exception, held)
    if stays := len(_idle) < _MAX_IDLE:
        _idle.append(inbox)
    with suppress(RuntimeError):  # the loop has closed, long after a timeout
        future.get_loop().call_soon_threadsafe(lambda: future.done() or settle())
    return stays
