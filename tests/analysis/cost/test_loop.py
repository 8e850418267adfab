"""Runs of the real loop, whose scripted model reports the simulated provider's usage."""

from dataclasses import replace

import pytest
from pytest import approx

from harness import Agent, Limits, Price, connect, cost
from harness.analysis.cost.run import analyse_cost
from harness.cassette.reader import read
from harness.testing import Fault, Reply, ScriptedModel, call
from tests.analysis.cost.simulated import NOON, Provider, size, words

PRICE = Price(2, 10, cache_read=0.2, cache_write=2.5, cache_write_1h=4)


def lookup(tokens: int) -> str:
    """Look something up."""
    return words(tokens)


def agent(*moves, **settings):
    server, script = Provider(), iter(moves)

    def respond(body):
        move = "In short, pages were read." if "system" not in body else next(script)
        if isinstance(move, Fault):
            return move
        output = len(move.split()) if isinstance(move, str) else size({"type": "tool_use", "input": move.input})
        return Reply(move, usage=server.usage(body, NOON) | {"output_tokens": output})

    usual = {"name": "clerk", "system": words(2000), "tools": [lookup], "price": PRICE, "limits": Limits(steps=50)}
    return Agent(model=ScriptedModel(respond), **usual | settings)


def analysed(run):
    assert run.status == "completed"
    found = cost.of_run(run)
    assert sum(item.cost_usd for item in found.items) == approx(run.cost_usd)
    return found


def results(found):
    return {(i.name, i.at): (i.tokens, i.calls, i.estimated) for i in found.items if i.kind == "tool result"}


def test_a_clean_run_is_measured_and_has_no_miss():
    found = analysed(agent(call("lookup", tokens=3000), call("lookup", tokens=40), "Done.").run("Go."))
    assert results(found) == {("lookup", "1"): (3000, 2, False), ("lookup", "2"): (40, 1, False)}
    assert found.cache_misses == []


def test_the_index_keeps_the_three_buckets_of_input_apart(home):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 128_955, "cache_creation_input_tokens": 1253}
    Agent(model=ScriptedModel([Reply("Hi", usage=usage | {"output_tokens": 1})]), price=PRICE).run("Go.")
    with connect(home) as db:
        columns = db.sql("SELECT input_tokens, cache_read_tokens, cache_write_tokens FROM model_calls").fetchall()
    assert columns == [(5, 128_955, 1253)]


def test_a_sub_agents_items_are_its_own():
    helper = agent(call("lookup", tokens=700), words(30), name="helper", system=words(1500, "help")).as_tool()
    [argument] = helper.spec.schema["properties"]
    found = analysed(agent(call("helper", **{argument: "Look."}), "Done.", tools=[helper]).run("Go."))
    assert results(found) == {("lookup", "1.1.1"): (700, 1, False), ("helper", "1"): (30, 1, False)}
    assert {item.agent for item in found.items if item.kind == "system"} == {"clerk", "helper"}
    assert found.cache_misses == []


def test_a_broken_stream_is_paid_for_and_a_rejected_request_is_not():
    found = analysed(agent(Fault(529), call("lookup", tokens=500), Fault("stream_error"), "Done.").run("Go."))
    assert results(found)["lookup", "1"][1] == 2
    assert [item.at for item in found.items if item.name == "failed attempt"] == ["2"]


def test_under_the_text_protocol_a_result_is_still_the_tools():
    action = '{"action": "lookup", "args": {"tokens": 900}}'
    rambling = f"{action}\nResult: {words(500)}"  # which the loop cuts before it sends the reply back
    found = analysed(agent(action, rambling, '{"action": "final_answer", "answer": "So."}', protocol="text").run("Go."))
    assert results(found) == {("lookup", "1"): (903, 2, False), ("lookup", "2"): (approx(903, rel=0.05), 1, True)}


@pytest.mark.parametrize("summarised", [False, True])
def test_a_compaction_is_named_as_the_cause_of_its_miss(summarised):
    moves = [call("lookup", tokens=1500 + n) for n in range(12)]
    if summarised:  # clearing results frees nothing where the calls are what is long
        moves = [call("lookup", tokens=n, note=words(1200)) for n in range(12)]
    limits = Limits(steps=50, tool_errors=None)
    found = analysed(agent(*moves, "Done.", context_window=12_000, limits=limits).run("Go."))
    assert {(miss.cause, miss.field) for miss in found.cache_misses} == {("changed", "compaction")}
    assert any(item.name == "summary" for item in found.items) == summarised
    assert summarised or [results(found)["lookup", str(n)][0] for n in (1, 2, 3)] == [1500, 1501, 1502]
    assert "prefix" not in [saving.kind for saving in cost.advice().savings]


def test_a_fork_and_its_parent_each_count_their_own_spend(home):
    parent = agent(call("lookup", tokens=3000), "Done.").run("Go.")
    fork = agent("Done otherwise.").fork(parent, at=2)
    assert results(analysed(fork)) == {("lookup", "1"): (3000, 1, False)}
    assert sum(row.cost_usd for row in cost.spend("tool").rows) == approx(parent.cost_usd + fork.cost_usd)


def test_the_oldest_turns_of_a_long_conversation_are_one_item_except_in_the_whole(home):
    clerk, last = agent(*[call("lookup", tokens=50), "More?"] * 30), None
    for _ in range(30):
        last = clerk.run("Go.", after=last)
    found = analysed(last)
    names = [item.name for item in found.items]
    assert (names.count("older turns"), names.count("lookup"), found.cache_misses) == (1, 27, [])
    assert "unknown" not in names
    assert sum(item.kind == "tool result" for item in cost.of_run(last, whole=True).items) == 30


def test_a_later_turn_pays_for_the_earlier_ones_and_may_find_their_cache_gone(home):
    first = agent(call("lookup", tokens=3000), "Which?").run("Go.")
    second = agent("That one.", system=words(2000, "new")).run("The red.", after=first)
    found = analysed(second)
    assert list(results(found)) == [("lookup", None)]
    assert {item.run_id for item in found.items} == {second.id}
    assert [(miss.cause, miss.field) for miss in found.cache_misses] == [("changed", "system")]
    assert [(group.cause, group.field) for group in cost.cache_misses()] == [("changed", "system")]

    third = agent("Yes.", system=words(2000, "new")).run("Sure?", after=second)
    earlier, later = read(third.cassette).runs[-2:]
    for event in later.events:
        event.time += 600
    assert [miss.cause for miss in analyse_cost(later, earlier).misses] == ["expired"]


def test_a_server_that_shows_no_sign_of_a_cache_has_no_misses():
    model = ScriptedModel([call("lookup", tokens=3000), call("lookup", tokens=5), "Done."])
    with model.serve() as url:
        run = Agent(model="mine", base_url=url, tools=[lookup]).run("Go.")
    found = cost.of_run(run)
    assert (found.unpriced_calls, found.cache_misses) == (3, [])


@pytest.mark.parametrize("api", ["openai", "openai-responses", "gemini"])
@pytest.mark.parametrize(("system", "cached", "misses"), [("sys", 4000, []), ("new", 0, [("changed", "system")])])
def test_items_and_misses_in_the_other_formats(api, system, cached, misses):
    def used(sent, read, written, *pieces):
        return Reply(
            *pieces, usage={"input_tokens": sent - read, "cache_read_input_tokens": read, "output_tokens": written}
        )

    moves = [
        used(1100, 0, 40, *[call("lookup", tokens=1500)] * 2),
        used(4140, 1100, 5, "Which?"),
        used(4160, cached, 5, "That."),
    ]
    clerk = Agent(ScriptedModel(moves, api=api), system=words(1000, "sys"), tools=[lookup], price=PRICE)
    first = clerk.run("Go.")
    assert [(i.name, i.at, i.tokens) for i in analysed(first).items if i.kind == "tool result"] == [
        ("lookup", "1", 1500)
    ] * 2
    second = replace(clerk, system=words(1000, system)).run("The red.", after=first)
    assert [(miss.cause, miss.field) for miss in analysed(second).cache_misses] == misses
