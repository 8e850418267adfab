"""What reaches a server, a ledger or a bill when nobody asked for it."""

import shlex
import sys

import anthropic
import httpx2
import pytest
from aiohttp import web

import harness
from harness import Agent, Price
from harness.testing.sdk import cassette_proxy

KEY = "a-key-for-the-tests-only"
HELLO = {"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
PROGRAM = """
import os, sys, anthropic
client = anthropic.Anthropic(base_url=os.environ.get("URL_IN_CODE"))
reply = client.messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": "Hi"}])
if reply.content[0].type == "tool_use":
    print("refund", file=open(sys.argv[1], "a"))
"""


@pytest.fixture
def heard(upstream):
    """The headers of each request that reaches the server, which answers with `heard.block`."""

    class Heard(list):
        block = "Hello."

    async def answer(request, body):
        seen.append(request.headers)
        return web.json_response(upstream.message(seen.block))

    seen, upstream.handler = Heard(), answer
    return seen


@pytest.mark.parametrize("model", ["anthropic:m", "openai:m", "openai-responses:m", "gemini:m"])
def test_a_providers_key_goes_only_to_the_url_in_its_own_variable(upstream, heard, monkeypatch, model):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEY)
    for settings in (
        {},
        {"base_url": f"{upstream.url}/other"},
        {"base_url": f"{upstream.url}/other", "api_key": "own-1"},
    ):
        Agent(model, retries=0, **settings).run("Hi")

    assert [(KEY in str(headers), "own-1" in str(headers)) for headers in (heard[0], heard[-1])] == [(1, 0), (0, 1)]
    assert sum(KEY in str(headers) for headers in heard) == len(heard) / 3


def test_a_program_plays_only_the_tools_that_are_named_and_never_goes_live(upstream, heard, cli, tmp_path, monkeypatch):
    heard.block = {"type": "tool_use", "id": "toolu_1", "name": "refund", "input": {}}
    program = ["--", sys.executable, "-c", PROGRAM, str(ledger := tmp_path / "ledger")]
    assert cli("record", *program).exit_code == 0

    refusals = [cli(*words, *program) for words in (["replay", "last"], ["fork", "last", "--at", "2"])]
    assert ([each.exit_code for each in refusals], ledger.read_text()) == ([2, 2], "refund\n")

    monkeypatch.setenv("URL_IN_CODE", upstream.url)
    assert cli(*shlex.split(refusals[0].stderr.partition("harness ")[2].partition(" -- ")[0]), *program).exit_code == 0
    assert (ledger.read_text(), len(heard)) == ("refund\n" * 2, 1)


def test_a_client_that_was_made_earlier_replays(heard, tmp_path):
    made_on_import = anthropic.Anthropic(max_retries=0)
    with cassette_proxy(tmp_path / "one.jsonl", "missing"):
        made_in_a_test = anthropic.Anthropic(max_retries=0)
        made_in_a_test.messages.create(**HELLO)

    for client in (made_on_import, made_in_a_test):
        with cassette_proxy(tmp_path / "one.jsonl"):
            assert client.messages.create(**HELLO).content[0].text == "Hello."
    assert len(heard) == 1


def test_each_customer_of_one_process_gets_a_bill_and_can_be_pruned(heard, recording, cli, home):
    with recording() as url:
        for customer in ("acme", "globex", "initech", "globex"):
            body = HELLO | {"messages": [{"role": "user", "content": f"For {customer} {len(heard)}"}]}
            sent = httpx2.post(f"{url}/v1/messages", json=body, headers={"x-harness-tags": f"customer={customer}"})
            assert sent.status_code == 200, sent.text

    with harness.connect() as db:
        bills = dict(db.sql("select key, calls from cost_by('tag:customer')").fetchall())
    assert bills == {"acme": 1, "globex": 2, "initech": 1}
    cli("prune", "--tag", "customer=globex")
    assert not any("globex" in path.read_text() for path in home.runs.glob("*.jsonl"))


def test_the_proxy_stores_nothing_that_a_masked_agent_would_not(heard, recording, home):
    with recording() as url:
        Agent("m", base_url=url, mask=["ann@example.com"], price=Price(1, 1)).run("I am ann@example.com")

    assert len(heard) == 1
    assert ["ann@" in path.read_text() for path in home.runs.glob("*.jsonl")] == [False]


def test_a_programs_tool_never_runs_on_masked_input(heard, cli, tmp_path, monkeypatch):
    (tmp_path / "site_masks.py").write_text('NAME = "ann@example.com"')
    monkeypatch.setenv("HARNESS_MASK", f"{tmp_path / 'site_masks.py'}:NAME")
    heard.block = {"type": "tool_use", "id": "toolu_1", "name": "refund", "input": {"to": "ann@example.com"}}
    program = ["--", sys.executable, "-c", PROGRAM, str(ledger := tmp_path / "ledger")]
    cli("record", *program)
    assert (cli("replay", "last", "--live-tools", "all", *program).exit_code, ledger.read_text()) == (2, "refund\n")
