from dataclasses import replace

import pytest

import harness
from harness import Agent, Limits, Price, SetupError, fork_run, tool
from harness.testing import Reply, ScriptedModel, call
from tests.scenes import echo, events, outcome, replays, requests, results, scripted

A_DOLLAR = {"input_tokens": 1_000_000, "output_tokens": 0}


def paid(*pieces, **more):
    return Reply(*pieces, usage=A_DOLLAR, **more)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def agent_with(ran):
    look = tool(lambda at: ran.append(at) or f"saw {at}", name="look")
    return lambda *moves, **settings: scripted(*moves, **{"tools": [look], "price": Price(1, 1), **settings})


@pytest.fixture
def parent(agent_with, ran):
    run = agent_with(paid(call("look", at="a"), thinking="Hm."), paid(call("look", at="b")), paid("Old.")).run("Go")
    ran.clear()
    return run


def test_a_fork_pays_and_runs_only_from_its_step_and_is_a_whole_cassette(parent, agent_with, ran):
    agent = agent_with(paid(call("look", at="c")), paid("New."))
    fork = agent.fork(parent.id, 2)

    assert (fork.output, fork.steps, fork.cost_usd, ran) == ("New.", 3, 2, ["c"])
    assert requests(agent)[0]["messages"] == parent.messages[:3]
    with harness.connect() as db:
        assert db.sql("select sum(cost_usd), count(*) from model_calls").fetchall() == [(5, 5)]
        assert db.sql("select parent_run_id from runs order by run_id").fetchall() == [(None,), (parent.id,)]
    parent.cassette.unlink()
    replays(agent, fork)


@pytest.mark.parametrize("settings", [{"system": "Be bold."}, {"api": "openai"}, {"tools": [echo]}])
def test_a_fork_onto_another_prefix_drops_the_old_thinking(parent, agent_with, settings):
    agent = agent_with("New.", **settings)
    assert replays(agent, agent.fork(parent, 3)).output == "New."
    assert ("Hm." in str(requests(agent)), "saw b" in str(requests(agent))) == (False, True)


def test_a_fork_can_leave_the_text_protocol():
    weak = scripted('{"action": "echo", "args": {"text": "a"}}', "no", "no", "no", protocol="text")
    strong = scripted("New.")
    assert replays(strong, strong.fork(weak.run("Go"), 2)).output == "New."
    assert requests(strong)[0]["messages"][1]["content"][0]["input"] == {"text": "a"}


@pytest.mark.parametrize(("edited", "keeps_thinking"), [("2.1", True), ("1.1", False)])
def test_a_tool_result_can_be_edited(parent, agent_with, ran, edited, keeps_thinking):
    agent = agent_with("New.")
    fork = replays(agent, agent.fork(parent, 3, results={edited: "saw it all"}))
    assert (fork.output, ran, "saw it all" in str(requests(agent))) == ("New.", [], True)
    assert ("Hm." in str(requests(agent))) == keeps_thinking


def test_with_recorded_tools_none_runs_and_an_unrecorded_call_stops_the_run(parent, agent_with, ran):
    agent = agent_with(call("look", at="b"), call("look", at="a"), call("look", at="z"))
    fork = replays(agent, agent.fork(parent, 1, recorded_tools=True))
    assert (outcome(fork), ran) == (("stopped", "unrecorded_call"), [])
    assert [result.output for result in results(fork)] == ["saw b", "saw a"]


def test_a_fork_needs_no_agent_but_a_cassette_never_says_where_requests_go(parent):
    with pytest.raises(SetupError, match="Say where to go"):
        fork_run(parent, 2)
    with ScriptedModel([call("look", at="b"), "New."]).serve() as url:
        fork = fork_run(parent, 2, model="claude-opus-4-8", base_url=url, system="Be bold.")
    assert (fork.output, harness.replay_run(fork.id).output) == ("New.", "New.")


def test_a_fork_reaches_into_a_sub_agent_and_keeps_its_siblings(agent_with, ran):
    def team(first, *final):
        second = agent_with(call("look", at="second"), "Two.", name="second")
        return scripted(*final, tools=[first.as_tool(), second.as_tool()])

    both = [call("first", task="t"), call("second", task="t")]
    run = team(agent_with(call("look", at="first"), "One.", name="first"), both, "Old.").run("Go")
    ran.clear()
    agent = team(agent_with("Uno.", name="first"), "New.")
    fork = replays(agent, agent.fork(run, "1.1.2"))

    assert [block["content"] for block in requests(agent)[0]["messages"][2]["content"]] == ["Uno.", "Two."]
    assert ([each.at for each in events(fork, "model_requested") if not each.copied], ran) == (["1.1.2", "2"], [])
    again = team(agent_with(name="first"), "Newer.")
    assert replays(again, again.fork(fork, 2)).output == "Newer."


def test_a_fork_at_the_step_where_a_run_gave_up_gets_another_try():
    stuck = scripted(lambda body: call("echo", text="same")).run("Go")
    agent = scripted("New.", system="Answer now.")
    assert replays(agent, agent.fork(stuck, 4)).output == "New."


def test_another_model_reaches_sub_agents_too():
    child = Agent(name="child")
    agent = Agent(tools=[child.as_tool()])
    run = replace(agent, model=ScriptedModel(["Old."]), tools=[]).run("Go")
    assert {each.model for each in events(agent.fork(run, 1, model="test"), "model_requested")} == {"test"}


@pytest.mark.parametrize(
    ("at", "edits", "message"),
    [
        (4, {}, "no step 4.*from 1 to 3"),
        (0, {}, "takes a step"),
        ("1.1", {}, "takes a step"),
        (2, {"2.1": "x"}, "are: 1.1"),
    ],
)
def test_a_fork_from_nowhere_is_refused(parent, agent_with, at, edits, message, home):
    with pytest.raises(SetupError, match=message):
        agent_with().fork(parent, at, results=edits)
    assert len(list(home.runs.glob("*.jsonl"))) == 1


def test_a_fork_takes_limits_of_its_own(parent, agent_with):
    agent = agent_with(paid(call("look", at="c")), paid("New."))

    fork = agent.fork(parent, 2, limits=Limits(steps=2))

    assert (fork.status, fork.reason, fork.steps) == ("stopped", "steps", 2)
    replays(agent, fork)
