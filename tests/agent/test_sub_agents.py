import itertools

from harness import Limits, Price
from harness.testing import Fault, Reply, call
from tests.scenes import echo, events, outcome, replays, requests, results, scripted, turns

A_DOLLAR = {"input_tokens": 1_000_000, "output_tokens": 0}
PRICE = Price(1, 1)


def test_a_sub_agent_shares_the_cassette_and_its_cost_counts_once(home):
    def work(body):
        return Reply("Found it." if turns(body) else call("echo", text="x"), usage=A_DOLLAR)

    child = scripted(work, name="finder", price=PRICE)
    both = Reply(call("finder", task="a"), call("finder", task="b"), usage=A_DOLLAR)
    parent = scripted(both, Reply("Done.", usage=A_DOLLAR), tools=[child.as_tool()], price=PRICE)
    run = replays(parent, parent.run("Go"))

    assert (run.cost_usd, run.steps, len(list(home.runs.glob("*.jsonl")))) == (6, 2, 1)
    assert {event.at for event in events(run, "model_replied")} == {"1", "1.1.1", "1.1.2", "1.2.1", "1.2.2", "2"}
    assert [block["content"] for block in requests(parent)[1]["messages"][2]["content"]] == ["Found it."] * 2
    assert "description" in requests(parent)[0]["tools"][0]["input_schema"]["properties"]["task"]


def test_a_parents_budget_stops_its_parallel_children():
    numbers = itertools.count()
    child = scripted(lambda body: Reply(call("echo", text=str(next(numbers))), usage=A_DOLLAR), name="c", price=PRICE)
    three = [call("c", task=task) for task in "abc"]
    parent = scripted(three, "Unreached.", tools=[child.as_tool()], limits=Limits(cost_usd=5))
    run = replays(parent, parent.run("Go"))

    assert outcome(run) == ("stopped", "cost_usd")
    assert 5 <= run.cost_usd <= 7  # each of the others may have a call under way


def test_a_child_that_gives_up_is_an_error_result_for_its_parent():
    stuck = scripted(call("echo", text="x"), name="stuck", limits=Limits(steps=1))
    down = scripted(Fault(401), name="down")
    moves = [call("stuck", task="a"), call("down", task="b")]
    parent = scripted(moves, "I did it myself.", tools=[stuck.as_tool(), down.as_tool(), echo])
    run = replays(parent, parent.run("Go"))

    assert run.status == "completed"
    assert [result.error for result in results(run)] == ["agent_stopped", None, "agent_stopped"]
