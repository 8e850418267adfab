"""Runs that a tool starts, however it starts them."""

import asyncio
import contextvars
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness
from harness import Price, tool
from harness.testing import Reply, call
from tests.runtime.test_protection import ADDRESS, DOLLAR, MASK, files_with
from tests.scenes import requests, scripted


@pytest.fixture
def inner():
    return scripted(lambda body: Reply("Sent.", usage=DOLLAR), price=Price(1, 0), name="inner")


def around(work, **settings):
    return scripted(call("ask"), "Done.", tools=[tool(work, name="ask")], price=Price(0, 0), **settings)


def test_threads_and_pools_take_the_scope_and_a_pools_later_job_does_not(home, inner):
    def fan_out():
        list(pool.map(inner.run, [ADDRESS] * 6))
        thread = threading.Thread(target=inner.run, args=[ADDRESS])
        thread.start()
        thread.join()
        return "Sent."

    with ThreadPoolExecutor(3) as pool:
        run = around(fan_out, mask=[MASK]).run("Go", tags={"customer": "acme"})
        assert (run.cost_usd, harness.load(run.id).cost_usd, files_with(home, ADDRESS)) == (7, 7, [])
        later = pool.submit(inner.run, "bob@example.com").result()
    assert (later.events[0].tags, "bob@" in later.cassette.read_text()) == ({}, True)


async def test_a_task_that_a_tool_leaves_behind_keeps_the_masks(home, inner):
    tasks, has_ended = [], asyncio.Event()

    async def afterwards():
        await has_ended.wait()
        await inner.arun(ADDRESS)

    async def ask():
        tasks.append(asyncio.create_task(afterwards()))
        return "Queued."

    await around(ask, mask=[MASK]).arun("Go")
    has_ended.set()
    await tasks[0]
    assert (len(requests(inner)), files_with(home, ADDRESS)) == (1, [])


def test_a_replay_does_not_let_a_live_tool_start_a_run(inner):
    outer = around(lambda: inner.run("Mail").output)
    run = outer.run("Go")
    with pytest.raises(harness.HarnessError, match="a replay never goes live"):
        outer.replay(run, live_tools=["ask"])
    assert len(requests(inner)) == 1


def test_last_is_the_outer_run_and_shows_the_inner_one(inner, cli):
    run = around(lambda: inner.run("Mail").output).run("Go")
    assert harness.load("last").id == run.id
    assert "which spent $1.00" in " ".join(cli("show", "last").stdout.split())


async def test_a_context_that_outlives_a_run_does_not_keep_it_in_memory():
    def listener(event):
        contexts.append(contextvars.copy_context())  # as each of the event loop's timers does

    contexts, is_alive = [], weakref.ref(listener)
    await around(lambda: "Sent.").arun("Go", on_event=listener)
    del listener
    gc.collect()
    assert contexts and is_alive() is None
