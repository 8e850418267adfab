import asyncio
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness
from harness import Agent, Context, RunError, SetupError, ToolCall, attach, tool
from harness.cassette.reader import read
from harness.testing import Fault, Reply, ScriptedModel, call
from tests.scenes import echo, outcome, replays, requests, results, scripted, turns


def test_it_calls_a_tool_and_answers():
    agent = scripted(call("echo", text="hi"), "Done.", system="Be brief.")
    run = replays(agent, agent.run("Say hi", tags={"customer": "acme"}))

    assert (run.output, *outcome(run), run.steps) == ("Done.", "completed", "answered", 2)
    assert run.raise_for_status() is run
    assert requests(agent)[1]["system"] == "Be brief."
    assert [message["role"] for message in run.messages] == ["user", "assistant", "user", "assistant"]
    assert run.messages[2]["content"] == [{"type": "tool_result", "tool_use_id": run.tool_calls[0].id, "content": "hi"}]


@pytest.mark.parametrize(
    ("stop", "expected"),
    [
        ("end_turn", ("completed", "answered")),
        ("stop_sequence", ("completed", "answered")),
        ("max_tokens", ("stopped", "max_tokens")),
        ("refusal", ("stopped", "refusal")),
        ("model_context_window_exceeded", ("stopped", "context_overflow")),
        ("schema_enforcement_failed", ("stopped", "schema_enforcement_failed")),
        ("server_timeout", ("stopped", "server_timeout")),
        ("a_reason_from_the_future", ("stopped", "a_reason_from_the_future")),
    ],
)
def test_every_stop_reason_has_an_outcome(stop, expected):
    agent = scripted(Reply("So far", stop=stop))
    run = replays(agent, agent.run("Go"))
    assert (outcome(run), run.output) == (expected, "So far")


def test_a_refusal_runs_no_tool_and_raises_on_request():
    run = scripted(Reply(call("echo", text="x"), stop="refusal")).run("Go")
    assert results(run) == []
    with pytest.raises(RunError, match=f"refused.*harness why {run.id}"):
        run.raise_for_status()


@pytest.mark.parametrize("stop", ["pause_turn", "compaction"])
def test_a_paused_turn_is_sent_back_within_the_limits(stop):
    search = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "x"}}
    agent = scripted(lambda body: Reply(search, stop=stop), limits=harness.Limits(steps=3))
    run = replays(agent, agent.run("Go"))
    assert outcome(run) == ("stopped", "steps")
    assert requests(agent)[1]["messages"][-1] == {"role": "assistant", "content": [search]}


@pytest.mark.parametrize("api", ["anthropic", "openai"])
@pytest.mark.parametrize("raw", ['{"text": "half', '{"text": "looks whole"}'])
def test_a_call_cut_off_by_max_tokens_does_not_run(api, raw):
    agent = scripted(Reply(ToolCall("", "echo", None, raw), stop="max_tokens"), "Done.", api=api)
    run = replays(agent, agent.run("Go"))
    assert [result.error for result in results(run)] == ["cut_off"]
    assert run.status == "completed"
    assert requests(agent)[1]["messages"] != requests(agent)[0]["messages"]


def test_thinking_and_unknown_blocks_go_back_untouched():
    beside = [{"type": "redacted_thinking", "data": "opaque"}, {"type": "hologram", "depth": {"n": 3}}]
    agent = scripted(Reply(*beside, call("echo", text="x"), thinking="Let me see."), "Done.")
    run = replays(agent, agent.run("Go"))
    sent = requests(agent)[1]["messages"][1]["content"]
    assert run.status == "completed"
    assert (sent[0]["thinking"], len(sent[0]["signature"]), sent[1:3]) == ("Let me see.", 64, beside)


def test_an_empty_reply_completes_and_is_never_sent_back():
    agent = scripted(Reply(), "Hello.")
    first = replays(agent, agent.run("Go"))
    assert (first.status, first.output) == ("completed", "")
    assert agent.run("Anyone there?", after=first).output == "Hello."


def test_parallel_results_come_in_call_order_and_before_a_nudge():
    second_is_done = threading.Event()

    def slow() -> str:
        assert second_is_done.wait(5)
        second_is_done.clear()
        return "slow"

    def fast() -> str:
        second_is_done.set()
        return "fast"

    both = [call("slow"), call("fast")]
    agent = scripted(both, both, "Done.", tools=[slow, fast])
    replays(agent, agent.run("Go"))
    blocks = requests(agent)[2]["messages"][-1]["content"]
    assert [block.get("content", block["type"]) for block in blocks] == ["slow", "fast", "text"]


def test_a_tool_that_opts_out_makes_its_turn_serial():
    order = []

    @tool(parallel=False)
    async def write() -> None:
        await asyncio.sleep(0.02)
        order.append("write")

    async def look() -> None:
        order.append("look")

    scripted([call("write"), call("look")], "Done.", tools=[write, look]).run("Go")
    assert order == ["write", "look"]


def test_deps_reach_tools_and_the_system_prompt_and_are_never_recorded():
    def who(ctx: Context[dict]) -> str:
        return f"{ctx.deps['user']} in {ctx.run_id} for {ctx.tags['team']}"

    agent = scripted(call("who"), "Done.", tools=[who], system=lambda ctx: f"Serve {ctx.deps['user']}.")
    run = agent.run("Go", deps={"user": "ann", "handle": "not-for-the-record"}, tags={"team": 7})
    assert requests(agent)[0]["system"] == "Serve ann."
    assert requests(agent)[0]["tools"][0]["input_schema"]["properties"] == {}
    assert results(run)[0].output == f"ann in {run.id} for 7"
    assert "not-for-the-record" not in run.cassette.read_text()


def test_parameters_server_tools_and_files_pass_through(tmp_path):
    (tmp_path / "dot.png").write_bytes(b"\x89PNG")
    (tmp_path / "note.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo")
    search, thinking = {"type": "web_search_20250305", "name": "web_search"}, {"type": "adaptive"}
    agent = scripted("Done.", tools=[echo, search], params={"thinking": thinking, "max_tokens": 99})
    replays(agent, agent.run(["Look:", attach(tmp_path / "dot.png"), attach(tmp_path / "note.txt")]))

    [body] = requests(agent)
    assert (body["thinking"], body["max_tokens"], body["tools"][1]) == (thinking, 99, search)
    _, image, note = body["messages"][0]["content"]
    assert image["source"] == {"type": "base64", "media_type": "image/png", "data": "iVBORw=="}
    assert note["source"]["data"] == "one\ntwo"


@pytest.mark.parametrize(
    ("settings", "marker"),
    [
        ({}, {"type": "ephemeral"}),
        ({"tools": []}, None),
        ({"cache": False}, None),
        ({"tools": [], "cache": "1h"}, {"type": "ephemeral", "ttl": "1h"}),
    ],
)
def test_caching_is_on_by_default_for_an_agent_with_tools(settings, marker):
    agent = scripted("Done.", **settings)
    agent.run("Go")
    assert requests(agent)[0].get("cache_control") == marker


async def test_run_works_where_an_event_loop_is_running():
    assert scripted("Done.").run("Go").output == "Done."


def _parrot(body):
    return body["messages"][0]["content"] if turns(body) else call("echo", text=body["messages"][0]["content"])


async def test_one_agent_serves_many_threads_and_tasks():
    agent, prompts = scripted(_parrot), [f"task {number}" for number in range(20)]
    with ThreadPoolExecutor(8) as pool:
        runs = [*pool.map(agent.run, prompts), *await asyncio.gather(*map(agent.arun, prompts))]

    assert [run.output for run in runs] == prompts * 2
    for run in runs:
        [stored] = read(run.cassette).runs
        assert (stored.id, stored.started.prompt, stored.status) == (run.id, run.output, "completed")


async def test_a_stream_starts_with_the_id_and_retracts_text_that_failed():
    agent = scripted(Fault("stream_error"), Fault("early_end"), Reply("Done.", thinking="Hm."))
    seen = [event async for event in agent.stream("Go")]

    assert (seen[0].type, seen[-1].type, seen[-1].output) == ("run_started", "run_ended", "Done.")
    assert harness.load(seen[0].run_id).status == "completed"
    assert [event.type for event in seen if "text" in event.type or "delta" in event.type] == [
        *["text_delta", "text_discarded"] * 2,
        *["thinking_delta", "text_delta"],
    ]


async def test_closing_a_stream_interrupts_the_run():
    stream = scripted(Reply("Late.", delay=30)).stream("Go")
    run_id = (await anext(stream)).run_id
    await stream.aclose()
    assert outcome(harness.load(run_id)) == ("interrupted", "cancelled")


async def test_after_a_cancel_between_two_tools_every_call_has_one_result():
    started = asyncio.Event()

    @tool(parallel=False)
    async def hang() -> None:
        started.set()
        await asyncio.sleep(30)

    agent = scripted([call("echo", text="a"), call("hang"), call("echo", text="b")], "Done.", tools=[echo, hang])
    running = asyncio.create_task(agent.arun("Go"))
    await started.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running

    cancelled = replays(agent, harness.load("last"))
    assert cancelled.status == "interrupted"
    assert (await agent.arun("Go on", after=cancelled.id)).status == "completed"
    answers = requests(agent)[1]["messages"][2]["content"]
    assert [(answer["content"] == "a", "is_error" in answer) for answer in answers] == [
        (True, False),
        *[(False, True)] * 2,
    ]


def test_an_error_in_a_callback_fails_the_run_with_its_traceback():
    agent = scripted("Done.", system=lambda ctx: 1 / 0)
    run = replays(agent, agent.run("Go"))
    assert outcome(run) == ("failed", "error")
    assert "ZeroDivisionError" in run.detail


def test_a_listener_that_raises_does_not_break_the_run(caplog):
    assert scripted("Done.").run("Go", on_event=lambda event: 1 / 0).status == "completed"
    assert "ZeroDivisionError" in caplog.text


def test_sync_run_inside_an_async_tool_is_an_error_and_no_deadlock():
    async def nested() -> str:
        return scripted("Inner.").run("Go").output

    assert "await agent.arun" in results(scripted(call("nested"), "Done.", tools=[nested]).run("Go"))[0].output


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Agent(tools=[echo, echo]), "2 tools are called 'echo'"),
        (lambda: Agent(tools=echo), "takes a list"),
        (lambda: Agent(tools=[lambda: 1]), "no tool name"),
        (lambda: Agent(tools=["echo"]), "must be a function"),
        (lambda: Agent(model=""), "takes a name"),
        (lambda: Agent(base_url="localhost:8080"), "starts with http"),
        (lambda: Agent(params={"messages": []}), "cannot hold 'messages'"),
        (lambda: Agent(params={"metadata": object()}), "plain JSON"),
        (lambda: Agent(protocol="json"), "protocol="),
        (lambda: harness.Limits(cost_usd=float("nan")), "cost_usd must be a number"),
        (lambda: scripted().run("  "), "prompt is empty"),
        (lambda: scripted().run(7), "A prompt is text"),
        (lambda: scripted().run("Go", history=["hello"]), "list of messages"),
        (lambda: scripted(mask=["("]).run("Go"), "neither a regular expression"),
        (lambda: Agent().run("Go"), "ANTHROPIC_API_KEY is not set.*--model test.*--base-url"),
        (lambda: Agent("deepseek:deepseek-chat").run("Go"), "DEEPSEEK_API_KEY is not set"),
    ],
)
def test_a_mistake_in_set_up_raises_at_once_and_stores_nothing(mistake, message, home):
    with pytest.raises(SetupError, match=message):
        mistake()
    assert list(home.root.iterdir()) == []


def test_run_works_in_a_forked_child():
    import multiprocessing

    agent = Agent(ScriptedModel(lambda body: "Done."))
    agent.run("In the parent")
    child = multiprocessing.get_context("fork").Process(target=agent.run, args=("In the child",))
    child.start()
    child.join(20)
    assert harness.load("last").messages[0]["content"] == "In the child"


@pytest.mark.parametrize(
    ("settings", "options", "told"),
    [
        ({"system": lambda: "Hi."}, {}, "system= must be a function of one argument"),
        ({"check": "short"}, {}, "check= must be a function"),
        ({"price": 3}, {}, "price= takes"),
        ({"model": "google:gemini"}, {}, "names none of the providers"),
        ({}, {"approve": True}, "approve= takes a function"),
        ({}, {"tags": ["a"]}, "tags= takes a dict"),
        ({}, {"after": []}, "after= takes a Run"),
    ],
)
def test_an_argument_of_the_wrong_kind_raises_before_anything_is_stored(settings, options, told, home):
    with pytest.raises(SetupError, match=told):
        Agent(**{"model": "test"} | settings).run("Go", **options)
    assert not home.runs.exists()


def test_ctrl_c_interrupts_a_run_whichever_thread_gets_the_signal():
    released = threading.Event()

    def hang() -> str:
        time.sleep(0.1)  # until the main thread waits
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        released.wait(20)
        return "Too late."

    with pytest.raises(KeyboardInterrupt):
        scripted(call("hang"), "Done.", tools=[hang]).run("Go")
    released.set()

    assert outcome(harness.load("last")) == ("interrupted", "cancelled")
