"""Agents in child processes, through the real SDK. Forking after the imports keeps many processes cheap.

python crowd.py together URL    16 processes with 5 runs each, and one with 200 tasks
python crowd.py killed URL      12 processes in turn, each killed at a random moment
"""

import asyncio
import itertools
import os
import random
import signal
import sys
import time
import traceback

from harness import Agent, Price, tool
from harness.core.home import Home
from harness.testing import Reply, call

STEPS, CALL_USD = 3, 0.002


def move(body):
    """Each call is named by its run's prompt and its step."""
    step = len(body["messages"]) // 2 + 1
    piece = call("work", job=f"{prompt_of(body)} {step}") if step < STEPS else "Done."
    return Reply(piece, usage={"input_tokens": 1000, "output_tokens": 100})


def prompt_of(body):
    content = body["messages"][0]["content"]
    return content if isinstance(content, str) else content[0]["text"]


@tool
def work(job: str) -> str:
    with (Home.find().root / "journal").open("a") as journal:
        journal.write(f"{job}\n")
    return "x" * 5000


def build(url):
    return Agent("claude-test", base_url=url, tools=[work], price=Price(1, 10))


def in_a_child(job, *args):
    if child := os.fork():
        return child
    try:
        job(*args)
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def together(url):
    async def at_once(name, tasks):
        agent = build(url)
        await asyncio.gather(*(agent.arun(f"{name}-{task}") for task in range(tasks)))

    def in_turn(name):
        for number in range(5):
            build(url).run(f"{name}-{number}")

    children = [in_a_child(in_turn, f"process{number}") for number in range(16)]
    asyncio.run(at_once("task", 200))
    for child in children:
        os.waitpid(child, 0)


def killed(url):
    def without_end(name, begun):
        async def keep_running(lane):
            for number in itertools.count():
                await agent.arun(f"{name}-{lane}-{number}")
                os.write(begun, b".")

        async def in_lanes():
            await asyncio.gather(*map(keep_running, range(3)))

        agent = build(url)
        asyncio.run(in_lanes())

    chance = random.Random(5)
    for number in range(12):
        waiting, begun = os.pipe()
        child = in_a_child(without_end, f"process{number}", begun)
        os.close(begun)
        os.read(waiting, 1)
        time.sleep(chance.uniform(0, 0.1))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


if __name__ == "__main__":
    import anthropic.resources.messages  # noqa: F401

    import harness.telemetry.observer  # noqa: F401

    {"together": together, "killed": killed}[sys.argv[1]](sys.argv[2])
