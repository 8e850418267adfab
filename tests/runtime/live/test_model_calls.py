"""Through the real SDKs, over loopback."""

import asyncio
import gc
import json
import os
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import anthropic
import openai
import pytest

from harness import Agent, ToolCall
from harness.runtime.live import model_calls
from harness.testing import Fault, Reply, ScriptedModel, call
from harness.testing.server import Rendered, serve
from tests.scenes import echo, events, outcome, replays

MODELS = {"anthropic": "claude-sonnet-5", "openai": "openai:gpt-4o"}


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(model_calls, "backoff", lambda attempt: 0.0)


def run_served(api, *moves, **settings):
    model = ScriptedModel(moves)
    with model.serve() as url:
        os.environ |= {"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": f"{url}/v1"}
        agent = Agent(MODELS[api], tools=[echo], **settings)
        run = agent.run("Go")
    return replays(agent, run), model


@pytest.mark.parametrize("api", MODELS)
@pytest.mark.parametrize("what", [408, 409, 429, 500, 529, "drop", "stream_error", "early_end"])
def test_what_may_pass_is_retried_and_each_attempt_is_recorded(api, what):
    run, model = run_served(api, Fault(what), "Done.")
    [failed] = events(run, "model_failed")

    assert (run.output, len(model.requests)) == ("Done.", 2)
    assert [each.attempt for each in events(run, "model_requested")] == [1, 2]
    if what == "drop":
        assert (failed.cost_usd, run.unpriced_calls) == (None, 1)
    else:
        assert (failed.cost_usd > 0) == isinstance(what, str)  # a broken stream was billed, and a rejection was not


@pytest.mark.parametrize("api", MODELS)
@pytest.mark.parametrize(("faults", "attempts"), [([Fault(400)], 1), ([Fault(401)], 1), ([Fault(500)] * 9, 3)])
def test_the_run_fails_once_no_retry_can_help(api, faults, attempts):
    run, model = run_served(api, *faults, retries=2)
    assert (outcome(run), len(model.requests), run.cost_usd) == (("failed", "provider_error"), attempts, 0)


def test_retry_after_is_obeyed_up_to_a_cap(monkeypatch):
    monkeypatch.setattr(model_calls, "MAX_WAIT", 0.05)
    run, _ = run_served("anthropic", Fault(429, retry_after=0.01), Fault(429, retry_after=86400), "Done.")
    assert [each.retry_in for each in events(run, "model_failed")] == [0.01, 0.05]


def test_a_server_that_is_down_costs_nothing():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        run = Agent(base_url=f"http://127.0.0.1:{unused.getsockname()[1]}", retries=1).run("Go")
    assert (run.reason, run.cost_usd, run.detail.startswith("connection: 127.0.0.1")) == ("provider_error", 0, True)


@pytest.mark.parametrize("api", MODELS)
def test_replies_need_not_be_streamed(api):
    run, model = run_served(api, call("echo", text="x"), "Done.", params={"stream": False, "extra_body": {"top_k": 3}})
    assert (run.output, model.requests[0]["top_k"], "stream_options" in model.requests[0]) == ("Done.", 3, False)


def test_a_base_url_has_no_price_unless_it_is_the_providers_own_variable():
    with ScriptedModel(lambda body: "Done.").serve() as url:
        assert Agent(base_url=url).run("Go").cost_usd is None
        os.environ["ANTHROPIC_BASE_URL"] = url
        assert Agent().run("Go").cost_usd > 0


def test_deepseek_gets_its_reasoning_back_beside_tool_calls():
    model = ScriptedModel([Reply(call("echo", text="x"), thinking="Hm."), "Done."])
    with model.serve() as url:
        os.environ["DEEPSEEK_BASE_URL"] = f"{url}/v1"
        run = Agent("deepseek:deepseek-chat", tools=[echo]).run("Go")
    assert (model.requests[1]["messages"][1]["reasoning_content"], run.cost_usd > 0) == ("Hm.", True)


def test_a_call_with_no_arguments_streams_an_empty_string():
    model = ScriptedModel([ToolCall("", "now", None, ""), "Done."])
    with model.serve() as url:
        run = Agent(base_url=url, tools=[echo]).run("Go")
    assert run.tool_calls[0].input == {}


def answering(*messages):
    """An OpenAI-style server that sends these messages as they are."""
    left = list(messages)

    def respond(body, api):
        completion = {"choices": [{"message": left.pop(0), "finish_reason": "stop"}]}
        return Rendered(200, {"content-type": "application/json"}, [json.dumps(completion).encode()])

    return serve(respond)


def test_an_empty_call_id_is_made_up_the_same_way_on_replay():
    nameless = {"id": "", "type": "function", "function": {"name": "echo", "arguments": '{"text": "x"}'}}
    with answering({"content": None, "tool_calls": [nameless, nameless]}, {"content": "Done."}) as url:
        agent = Agent("openai:m", base_url=url, tools=[echo])
        run = replays(agent, agent.run("Go"))
    assert [m["tool_call_id"] for m in run.messages if m["role"] == "tool"] == ["call_1_1", "call_1_2"]


def test_a_refusal_with_finish_reason_stop_is_a_refusal():
    with answering({"content": None, "refusal": "I cannot."}) as url:
        assert outcome(Agent("openai:m", base_url=url).run("Go")) == ("stopped", "refusal")


@pytest.mark.parametrize("kind", [anthropic.Anthropic, anthropic.AsyncAnthropic, openai.OpenAI, openai.AsyncOpenAI])
def test_a_users_own_client_is_used_without_its_retries(kind):
    model = ScriptedModel([Fault(500), call("echo", text="a-key-of-more-than-16-characters"), "Done."])
    with model.serve() as url:
        client = kind(base_url=url, api_key="a-key-of-more-than-16-characters")
        run = Agent("some-model", client=client, tools=[echo]).run("Go")
    assert (run.output, len(events(run, "model_requested")), len(model.requests)) == ("Done.", 3, 3)
    assert "a-key-of-more" not in run.cassette.read_text()


@pytest.mark.parametrize("closes_by_hand", [False, True])
def test_a_worker_with_a_loop_for_each_job_leaks_nothing(closes_by_hand):
    def job():
        if not closes_by_hand:
            return asyncio.run(Agent(base_url=url).arun("Go"))
        with closing(asyncio.new_event_loop()) as loop:
            return loop.run_until_complete(Agent(base_url=url).arun("Go"))

    def held():
        gc.collect()
        loops = sum(isinstance(each, asyncio.AbstractEventLoop) for each in gc.get_objects())
        return loops, len(list(Path("/dev/fd").iterdir()))

    with ScriptedModel(lambda body: "Done.").serve() as url:
        job()
        loops, descriptors = held()
        assert {job().output for _ in range(10)} == {"Done."}
        loops_after, descriptors_after = held()
    assert loops_after <= loops
    assert descriptors_after <= descriptors + 3  # the server may not have noticed the last ones closing


def test_a_password_in_the_base_url_signs_in_and_is_not_stored():
    with ScriptedModel(["Done."]).serve() as url:
        run = Agent(base_url=url.replace("//", "//me:a-password-of-some-length@")).run("a-password-of-some-length")
    assert (run.output, "a-password" in run.cassette.read_text()) == ("Done.", False)


def test_the_standard_variables_choose_a_proxy(monkeypatch):
    with ScriptedModel(["Done."]).serve() as proxy, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy)
        assert Agent(base_url=f"http://127.0.0.1:{unused.getsockname()[1]}").run("Go").output == "Done."


STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


@pytest.mark.parametrize("api", MODELS)
@pytest.mark.parametrize(
    ("pieces", "kind"),
    [
        ([], "connection"),
        ([b"no HTTP at all\r\n\r\n"], "connection"),
        ([STREAM_HEAD, b"5\r\nda"], "connection"),
        ([STREAM_HEAD, b"no chunk\r\n"], "timeout"),
        ([None], "timeout"),
        ([STREAM_HEAD, None], "timeout"),
    ],
)
async def test_a_connection_that_breaks_after_the_request_has_an_unknown_cost(api, pieces, kind):
    async def answer(reader, writer):
        await reader.readuntil(b"]}")
        for piece in pieces:
            await reader.read() if piece is None else writer.write(piece)
            await asyncio.sleep(0.02)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        patience = 0.2 if kind == "timeout" else 30
        run = await Agent(MODELS[api], base_url=url, retries=0, params={"timeout": patience}).arun("Go")
    [failed] = events(run, "model_failed")
    assert (failed.failure.kind, failed.failure.retryable, failed.cost_usd) == (kind, True, None)


def test_a_program_and_its_forked_child_exit_without_a_word_about_open_connections():
    program = """
import asyncio, os, sys, harness
agent = harness.Agent(base_url=sys.argv[1])
print(asyncio.run(agent.arun("Go")).output, agent.run("Go").output, flush=True)
if child := os.fork():
    os.waitpid(child, 0)
print(agent.run("Go").output)
"""
    with ScriptedModel(lambda body: "Done.").serve() as url:
        command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program, url]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.stdout.split(), done.stderr) == (["Done."] * 4, "")
