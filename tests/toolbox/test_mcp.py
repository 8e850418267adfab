import json
import os
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from mcp.types import CallToolResult, TextContent

from harness import SetupError
from harness.testing import call
from harness.toolbox import MCP
from harness.toolbox.mcp_servers import _content_of
from tests.scenes import outcome, replays, requests, results, scripted

SERVER = [sys.executable, Path(__file__).with_name("mcp_server.py")]


@pytest.fixture
def stdio(tmp_path):
    return partial(MCP, "sample", command=SERVER, cwd=tmp_path)


@pytest.fixture
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = subprocess.Popen([*SERVER, str(listener.fileno())], pass_fds=[listener.fileno()])
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    yield address
    server.kill()
    server.wait()


def told(run):
    return [(result.error, result.output) for result in results(run)]


def test_a_server_process_lasts_for_its_run_and_a_replay_starts_none(stdio, tmp_path):
    os.environ["ANTHROPIC_API_KEY"] = "not for servers"
    calls = [call("math_add", a=2, b=3), call("math_add", a="two", b=3), *map(call, ["fail", "refuse", "data"])]
    agent = scripted(calls, [call("whoami"), call("media")], "Done.", tools=[stdio()])
    run = replays(agent, agent.run("Go"))

    assert len(requests(agent)[0]["tools"]) == 8
    *texts, (_, media) = told(run)
    assert texts == [
        (None, "5"),
        ("invalid_input", "Invalid input for math_add: $.a: 'two' is not of type 'integer'"),
        ("tool_error", "No such row."),
        ("mcp_error", "Not today."),
        (None, '{"rows": 2}'),
        (None, "no key"),
    ]
    assert media[0] == {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "aGk="}}
    assert [block["text"] for block in media[1:]] == ["[audio/wav content was left out]", "A note.", "more: note://2"]
    (pid,) = (tmp_path / "starts").read_text().split()
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)


ORDERS = {"orders": [{"id": 1}, {"id": 2}]}


@pytest.mark.parametrize(
    ("texts", "data", "is_added"),
    [
        (["Found 2 orders."], ORDERS, True),
        (["Found 2 orders."], {"id": 2}, True),
        ([], {"result": []}, True),
        ([json.dumps(ORDERS, indent=2)], ORDERS, False),
        (["Found 2 orders.", json.dumps(ORDERS)], ORDERS, False),
        (['{"id": 1}', '{"id": 2}'], ORDERS, False),
        (["5"], {"result": 5}, False),
        (["5"], {"result": "5"}, False),
        (["A file."], {"content": [{"type": "text", "text": "A file."}]}, False),
    ],
)
def test_the_model_gets_the_data_beside_a_summary_unless_the_text_repeats_it(texts, data, is_added):
    result = CallToolResult(content=[TextContent(text=text) for text in texts], structured_content=data)
    assert _content_of(result) == "\n".join(texts + [json.dumps(data)] * is_added)


def test_over_http_headers_are_sent_and_not_recorded(url):
    server = MCP("sample", url=url, headers={"x-user": "al", "authorization": "Bearer hush"})
    agent = scripted([call("whoami"), call("math_add", a=1, b=1)], call("die"), call("data"), "Done.", tools=[server])
    run = replays(agent, agent.run("Go"))

    assert told(run)[:2] == [(None, "al"), (None, "2")]
    assert ([kind for kind, _ in told(run)[2:]], run.status) == (["connection", "connection"], "completed")
    assert "hush" not in run.cassette.read_text() + repr(server)


def test_a_server_that_hangs_or_dies_gives_error_results(stdio):
    agent = scripted(call("hang"), call("die"), call("data"), "Done.", tools=[stdio(timeout=6)])
    assert [kind for kind, _ in told(agent.run("Go"))] == ["timeout", "connection", "connection"]


def test_tools_can_be_chosen_prefixed_and_made_to_wait_for_approval(stdio):
    server = stdio(only=["math.add", "data"], approval=["math.add"], prefix="s_")
    agent = scripted(call("s_math_add", a=1, b=2), "Done.", tools=[server])
    waiting = agent.run("Go")

    assert [tool["name"] for tool in requests(agent)[0]["tools"]] == ["s_math_add", "s_data"]
    assert outcome(waiting) == ("waiting", "approval")
    assert told(agent.resume(waiting, approve=True)) == [(None, "3")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"approval": ["mathadd"]}, "has no tool 'mathadd'"),
        ({"env": {"ENDLESS": "1"}}, "has no end"),
        ({"command": ["./absent"]}, "Cannot connect to the tools of sample: .*absent"),
        ({"command": [sys.executable, "-c", ""]}, "Cannot connect to the tools of sample"),
        ({"command": "python server.py"}, "takes a list"),
        ({"command": []}, "either command="),
        ({"headers": {"a": "b"}}, "goes with url="),
    ],
)
def test_a_mistake_in_set_up_is_named(stdio, options, message):
    with pytest.raises(SetupError, match=message):
        scripted("Done.", tools=[stdio(**options)]).run("Go")


def test_two_servers_cannot_share_a_name(stdio):
    with pytest.raises(SetupError, match="called 'sample'"):
        scripted("Done.", tools=[stdio(prefix="a"), stdio(prefix="b")])
