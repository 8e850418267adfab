"""200 conversations at once on one event loop, in a large home, with shipping on: lag, memory and descriptors.

The model answers at once, so each customer pauses between turns, as people do. Without that, the lag of any client
would only measure the length of its queue.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import random
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import quantiles
from typing import Any

from anthropic import AsyncAnthropic
from contenders import MODEL, SDK_OPTIONS, SDK_REQUEST, environment, looked_up, lookup, tool_results
from servers import serving

from harness import Agent, Limits, shipping

CUSTOMERS = 200
TURNS_A_CONVERSATION = 10
MEAN_PAUSE_SECONDS = 3.0
TICK_SECONDS = 0.01

Turn = Callable[[int, Any], Awaitable[Any]]  # a customer and the state of their conversation, to its next state


def harness_turn() -> Turn:
    agent = Agent(MODEL, tools=[lookup], limits=Limits(daily_usd=1e6, daily_per="customer"))

    async def turn(customer: int, after: str | None) -> str:
        return (await agent.arun("steps=1", after=after, tags={"customer": customer})).raise_for_status().id

    return turn


def plain_turn(client: AsyncAnthropic) -> Turn:
    async def turn(customer: int, earlier: list[Any] | None) -> list[Any]:
        messages = [*(earlier or ()), {"role": "user", "content": "steps=1"}]
        while True:
            reply = await client.messages.create(messages=messages, **SDK_REQUEST)
            messages.append({"role": "assistant", "content": reply.content})
            if reply.stop_reason != "tool_use":
                return messages
            messages.append(tool_results(reply))

    return turn


def footprint() -> str:
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    descriptors = len(list(Path("/proc/self/fd").iterdir()))
    return f"{resident_pages * os.sysconf('SC_PAGESIZE') / 2**20:.0f} MiB, {descriptors} descriptors"


async def soak(name: str, turn: Turn, runs: int) -> list[float]:
    """The loop's lag in milliseconds, at the median, the 99th percentile and the worst."""
    await turn(0, None)  # imports and clients are made once, before the clock starts
    started, lags, pauses = 0, [], random.Random(0)

    async def customer(number: int) -> None:
        nonlocal started
        state, turns = None, number % TURNS_A_CONVERSATION
        while True:
            await asyncio.sleep(pauses.expovariate(1 / MEAN_PAUSE_SECONDS))
            if (started := started + 1) > runs:
                return
            if started % (runs // 5) == 0:
                print(f"  {name} at run {started:,}: {footprint()}", flush=True)
            turns += 1
            state = await turn(number, state if turns % TURNS_A_CONVERSATION else None)
            looked_up.clear()

    customers = asyncio.gather(*map(customer, range(CUSTOMERS)))
    while started < runs and not customers.done():
        before = time.perf_counter()
        await asyncio.sleep(TICK_SECONDS)
        lags.append((time.perf_counter() - before - TICK_SECONDS) * 1e3)
    await customers
    percentiles = quantiles(lags, n=100)
    return [percentiles[49], percentiles[98], max(lags)]


async def plain_soak(runs: int) -> list[float]:
    async with AsyncAnthropic(**SDK_OPTIONS) as client:
        return await soak("sdk-loop", plain_turn(client), runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20_000)
    parser.add_argument("--files", type=int, default=200_000, help="in the home before it starts")
    options = parser.parse_args()
    with serving() as url, tempfile.TemporaryDirectory() as folder:
        os.environ |= environment(url, f"{folder}/home") | {"HARNESS_SHIP_TO": f"{folder}/shipped"}
        (runs := Path(folder, "home/cassettes/runs")).mkdir(parents=True)
        for number in range(options.files):
            (runs / f"{number:022x}.jsonl").touch()
        plain = asyncio.run(plain_soak(options.runs // 5))
        ours = asyncio.run(soak("harness", harness_turn(), options.runs))
        assert shipping.flush(60)
    for label, a, b in zip(("median", "99th percentile", "worst"), ours, plain, strict=True):
        print(f"{a / b:6.2f}  lag of the event loop, {label}: harness {a:.1f} ms / sdk-loop {b:.1f} ms")


if __name__ == "__main__":
    main()
