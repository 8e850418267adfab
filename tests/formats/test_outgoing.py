"""A history is made acceptable to its provider on the way out."""

import json
import re

import pytest

from harness import Agent, replay_run, tool
from harness.core.history import History
from harness.core.values import AgentSpec, ToolCall, ToolResult
from harness.formats import FORMATS, caching
from harness.formats.request import NO_QUIRKS, Quirks
from harness.testing import Reply, ScriptedModel, call
from harness.testing.doubles import DOUBLES


def exchange(wire, *ids, result=None):
    calls = [ToolCall(call_id, "t", {"n": n}) for n, call_id in enumerate(ids)]
    return [wire.assistant("", calls), *wire.results([(c, result or ToolResult(str(c.input["n"]))) for c in calls])]


def sent(api, messages, quirks=NO_QUIRKS, **spec):
    wire = FORMATS[api]
    params, history = wire.params(AgentSpec("m", api, **spec), 8192, quirks), History.of([wire.user("Go."), *messages])
    body = json.loads(wire.encode(params, history, quirks))
    assert body == wire.body(params, history.messages(), quirks)
    assert list(DOUBLES[api]().refusals(body)) == []
    return body


@pytest.mark.parametrize(
    ("api", "quirks"),
    [
        ("anthropic", NO_QUIRKS),
        ("openai", Quirks(call_ids="[a-zA-Z0-9]{9}")),
        ("openai-responses", NO_QUIRKS),
    ],
)
def test_call_ids_become_legal_and_unique_and_stay_paired(api, quirks):
    wire, ids = FORMATS[api], ["abc123XYZ", "functions.search:0", "functions.search.0", "x" * 99]
    body = sent(api, exchange(wire, *ids) * 2, quirks)
    parts = [part for message in wire.fold(body[wire.history_key]) for part in wire.parts(message)]
    calls = {part.call.id: str(part.call.input["n"]) for part in parts if part.call}

    assert (len(calls), next(iter(calls))) == (8, "abc123XYZ")
    assert all(re.fullmatch(quirks.call_ids or wire.call_ids, call_id) for call_id in calls)
    assert {part.call_id: part.text for part in parts if part.result} == calls


def test_chat_completions_may_repeat_an_id_but_not_have_a_long_one():
    messages = sent("openai", exchange(FORMATS["openai"], "a:0", "x" * 99) * 2)["messages"]
    assert [len(message["tool_call_id"]) for message in messages if "tool_call_id" in message] == [3, 9, 3, 9]


def test_a_growing_history_is_fitted_once_and_its_start_stays_the_same(monkeypatch):
    wire, fitted = FORMATS["anthropic"], []
    fit = type(wire).fit
    monkeypatch.setattr(type(wire), "fit", lambda *given: fitted.append(given[1]) or fit(*given))
    histories = [History.of([wire.user("Fit me once.")])]
    for _ in range(5):
        histories.append(histories[-1].extend(exchange(wire, "a.b")))
    bodies = [json.loads(wire.encode({}, history))["messages"] for history in histories]

    assert len(fitted) == 11
    assert all(body == bodies[-1][: len(body)] for body in bodies)
    assert json.loads(wire.encode({}, histories[2]))["messages"] == bodies[2]  # a branch starts afresh


def test_an_error_without_words_gets_some():
    body = sent("anthropic", exchange(FORMATS["anthropic"], "a", result=ToolResult("", "tool_error")))
    assert body["messages"][-1]["content"][0]["content"] == "The tool failed, and gave no reason."


def marked(count, **marker):
    return [{"type": "text", "text": "Hi.", "cache_control": {"type": "ephemeral"} | marker}] * count


@pytest.mark.parametrize("quirks", [NO_QUIRKS, Quirks(cache_markers="block")])
@pytest.mark.parametrize(("in_history", "cache", "total"), [(0, True, 3), (1, True, 4), (2, True, 4), (0, "1h", 2)])
def test_our_cache_marker_gives_way_to_the_users(quirks, in_history, cache, total):
    last = {"role": "user", "content": [*marked(in_history), {"type": "text", "text": "So?"}]}
    body = sent("anthropic", [last], quirks, system=marked(2), cache=cache)
    assert len(list(caching.markers(body, body["system"], body["messages"]))) == total
    assert not (quirks.cache_markers and "cache_control" in body)


def test_a_gateway_for_claude_gets_the_marker_on_the_last_block():
    assert "cache_control" not in json.dumps(sent("openai", [], cache=True))
    body = sent("openai", [], Quirks(cache_markers="block"), cache=True)
    assert body["messages"][-1]["content"] == [marked(1)[0] | {"text": "Go."}]


def test_each_server_gets_the_fields_that_it_wants_back():
    asked, answer = exchange(FORMATS["openai"], "a")
    assert sent("openai", [asked | {"channel": "analysis"}, answer])["messages"][1] == asked
    assert sent("openai", [asked, answer], Quirks(reasoning_with_calls=True))["messages"][1]["reasoning_content"] == ""
    assert "extra_content" in sent("openai", [asked, answer], Quirks(signed_calls=True))["messages"][1]["tool_calls"][0]
    assert "extra_content" not in asked["tool_calls"][0]


@pytest.mark.parametrize(
    ("params", "quirks", "max_tokens"),
    [
        ({}, NO_QUIRKS, 8192),
        ({"thinking": {"type": "enabled", "budget_tokens": 10_000}}, NO_QUIRKS, 18_192),
        ({"extra_body": {"thinking": {"type": "enabled", "budget_tokens": 10_000}}}, NO_QUIRKS, 18_192),
        ({"thinking": {"type": "adaptive"}}, NO_QUIRKS, 31_192),
        ({}, Quirks(thinks=True), 31_192),
        ({"thinking": {"type": "disabled"}}, Quirks(thinks=True), 8192),
        ({"max_tokens": 5}, Quirks(thinks=True), 5),
    ],
)
def test_the_default_max_tokens_leaves_room_for_thinking(params, quirks, max_tokens):
    assert sent("anthropic", [], quirks, params=params)["max_tokens"] == max_tokens


@pytest.mark.parametrize("api", FORMATS)
def test_the_common_parameters_reach_every_format_under_its_own_names(api):
    given = {"max_tokens": 50, "temperature": 0, "top_p": 0.5}
    assert FORMATS[api].settings(sent(api, [], params=given)).sampling == given


@pytest.mark.parametrize("how", ["after", "fork"])
def test_another_provider_of_the_same_format_gets_none_of_the_first_ones_reasoning(how):
    tools = [tool(lambda: "Found.", name="search")]
    first, second = ScriptedModel([Reply(call("search"), thinking="Mine."), "Done."]), ScriptedModel(["Again."])
    with first.serve() as one, second.serve() as other:
        earlier = Agent("openai:kimi", base_url=f"{one}/v1", tools=tools).run("Go.")
        agent = Agent("deepseek:deepseek-v4", base_url=f"{other}/v1", tools=tools)
        run = agent.run("More.", after=earlier) if how == "after" else agent.fork(earlier, at=2)

    assert first.requests[1]["messages"][1]["reasoning_content"] == "Mine."
    assert second.requests[0]["messages"][1]["reasoning_content"] == ""
    assert replay_run(run.id).output == "Again."
