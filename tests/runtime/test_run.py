import asyncio
import os
import signal
import stat
import subprocess
import sys
import threading
from dataclasses import dataclass

import pytest

import harness
from harness import CassetteError, RunError
from harness.cassette import locate
from harness.testing import call
from tests.scenes import events, replays, scripted


def test_a_listener_that_raises_spoils_no_replay(caplog):
    agent = scripted(call("echo", text="x"), "Done.")
    assert agent.replay(agent.run("Go"), on_event=lambda event: 1 / 0).output == "Done."
    assert "without a listener" in caplog.text


def test_a_lone_surrogate_in_a_tag_spoils_nothing():
    agent = scripted("Done.")
    run = replays(agent, agent.run("Go", tags={"who\ud800": "a\udc80"}))
    assert events(run, "run_started")[0].tags == {"who\ufffd": "a\ufffd"}


def test_a_new_home_is_closed_to_other_users(home):
    scripted("Done.").run("Go")
    assert [folder.stat().st_mode & stat.S_IRWXO for folder in (home.runs, home.traces)] == [0, 0]


@dataclass
class Ticket:
    urgent: bool


async def test_a_stream_gives_the_typed_answer_from_the_moment_that_it_ends():
    stream = scripted('{"urgent": true}', output_type=Ticket).stream("Go")
    async for event in stream:
        if event.type == "run_started":
            with pytest.raises(RunError, match="not ended"):
                _ = stream.run
        if event.type == "run_ended":
            assert (event.output, stream.run.output) == ({"urgent": True}, Ticket(True))
    assert event.type == "run_ended"


@pytest.mark.parametrize("method", ["arun", "aresume", "areplay"])
async def test_the_search_for_an_unknown_id_is_not_on_the_event_loop(method, monkeypatch):
    threads, search = [], locate._search
    monkeypatch.setattr(locate, "_search", lambda *given: threads.append(threading.current_thread()) or search(*given))
    agent = scripted()
    with pytest.raises(CassetteError, match="No run"):
        await (agent.arun("Go", after="nope") if method == "arun" else getattr(agent, method)("nope"))
    assert threads and threading.current_thread() not in threads


async def test_turns_at_once_on_one_conversation_all_see_it_and_all_load():
    agent = scripted(lambda body: f"{len(body['messages'])} messages")
    second = await agent.arun("Two", after=await agent.arun("One"))
    runs = await asyncio.gather(*(agent.arun(f"Branch {n}", after=second.id) for n in range(20)))
    assert {harness.load(run.id).output for run in runs} == {"5 messages"}


def test_a_conversation_that_is_remembered_notices_other_writers_and_a_replaced_file():
    agent = scripted(lambda body: f"{len(body['messages'])} messages")
    second = agent.run("Two", after=agent.run("One").id)
    two_turns = second.cassette.read_bytes()
    elsewhere = f"import harness; print(harness.Agent('test').run('Three', after='{second.id}').id)"
    third = subprocess.run([sys.executable, "-c", elsewhere], capture_output=True, text=True, check=True).stdout.strip()
    assert replays(agent, agent.run("Four", after=third)).output == "7 messages"

    second.cassette.write_bytes(two_turns)
    assert replays(agent, agent.run("Three again", after=second.id)).output == "5 messages"


POOL = """
import multiprocessing, os, signal
from concurrent.futures import ProcessPoolExecutor
from harness import Agent

def crunch() -> str:
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    print(pool.submit(os.getpid).result(), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)

Agent("test", tools=[crunch]).run("Go")
"""


def test_a_worker_that_outlives_a_killed_run_does_not_hold_its_lock():
    with subprocess.Popen([sys.executable, "-c", POOL], stdout=subprocess.PIPE) as child:
        worker = int(child.stdout.readline())
        child.wait()
    try:
        assert harness.load("last").reason == "killed"
    finally:
        os.kill(worker, signal.SIGKILL)
