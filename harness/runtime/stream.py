"""A run's events as an async generator."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any

from harness.core.errors import RunError
from harness.events import Event, Sink
from harness.runtime.run import Run

Start = Callable[[Sink], Coroutine[Any, Any, Run]]


class RunStream(AsyncGenerator[Event, None]):
    """The events as they happen, up to RunEnded. Closing the stream interrupts the run."""

    def __init__(self, start: Start, listener: Sink | None) -> None:
        self._finished: list[Run] = []
        # The generator must not refer to this object, so that a stream which is dropped is closed at once.
        self._events = _events(start, listener, self._finished)

    @property
    def run(self) -> Run:
        """There from the moment that RunEnded arrives. Its `output` is a value of the agent's output_type."""
        if not self._finished:
            raise RunError("The run has not ended yet, or it was interrupted. Read the stream up to RunEnded first.")
        return self._finished[0]

    def asend(self, value: None) -> Coroutine[Any, Any, Event]:
        return self._events.asend(value)

    def athrow(self, *error: Any) -> Coroutine[Any, Any, Event]:
        return self._events.athrow(*error)

    def aclose(self) -> Coroutine[Any, Any, None]:
        return self._events.aclose()


async def _events(start: Start, listener: Sink | None, finished: list[Run]) -> AsyncGenerator[Event, None]:
    queue: asyncio.Queue[Event | None] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def enqueue(event: Event | None) -> None:
        loop.call_soon_threadsafe(queue.put_nowait, event)  # a tool's own spans end on its thread

    running = asyncio.create_task(start(enqueue))
    running.add_done_callback(lambda _: enqueue(None))
    try:
        while event := await queue.get():
            if event.type == "run_ended":
                await asyncio.wait([running])
                if not (running.cancelled() or running.exception()):
                    finished.append(running.result())
            if listener:
                listener(event)
            yield event
        await running
    finally:
        if running.cancel():
            await asyncio.wait([running])  # a CancelledError caught here would leave the generator marked as running
            if not running.cancelled():
                running.result()
