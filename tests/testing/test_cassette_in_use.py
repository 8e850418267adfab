from contextlib import contextmanager

import pytest

from harness import SetupError, tool
from harness.testing import call
from harness.testing.cassette_in_use import CassetteInUse
from tests.scenes import scripted, turns


@pytest.fixture
def cassette(tmp_path):
    @contextmanager
    def in_use(**options):
        cassette = CassetteInUse(tmp_path / "test.jsonl", "pytest", **options)
        cassette.insert()
        try:
            yield cassette
            cassette.finish()
        finally:
            cassette.eject()

    return in_use


def payer(system="Be brief.", ran=None, says="Paid."):
    def pay() -> str:
        (ran if ran is not None else []).append("pay")
        return "Paid."

    def look() -> str:
        (ran if ran is not None else []).append("look")
        return says

    moves = [call("look"), call("pay"), "Done.", "Fine."]
    return scripted(lambda body: moves[turns(body)], system=system, tools=[look, tool(pay, approval=True)])


def wait_and_approve(agent, prompt="Go"):
    waiting = agent.run(prompt)
    done = agent.resume(waiting, approve=True)
    with pytest.raises(SetupError, match="already approved"):
        agent.resume(waiting, approve=True)
    assert (waiting.status, done.status, agent.run("More", after=done).output) == ("waiting", "completed", "Fine.")


def test_accepting_a_change_keeps_the_wait_and_runs_each_live_tool_once(cassette):
    with cassette(record="missing"):
        wait_and_approve(payer())
    ran = []
    with cassette(accept=True, live_tools=True):
        wait_and_approve(payer("Be kind.", ran), "Go on")
    agent = payer("Be kind.")
    with cassette():
        wait_and_approve(agent, "Go on")

    assert (ran, agent.model.requests) == (["look", "pay"], [])


def test_going_live_after_a_divergence_does_not_run_the_tool_again(cassette):
    with cassette(record="missing"):
        payer().run("Go")
    ran = []
    with cassette(record="diverged", live_tools=True):
        run = payer(ran=ran, says="Other.").run("Go")
    assert (ran, run.messages[2]["content"][0]["content"]) == (["look"], "Other.")


def test_a_superseded_call_is_refused_in_a_replay_as_it_was_live(cassette):
    for mode in ({"record": "missing"}, {}):
        with cassette(**mode):
            agent = payer()
            waiting = agent.run("Go")
            agent.run("Never mind.", after=waiting.id)
            with pytest.raises(SetupError, match="superseded"):
                agent.resume(waiting.id, approve={"2.1": True})


@pytest.mark.parametrize("by", ["after", "history"])
def test_second_turns_with_the_same_prompt_replay_in_any_order(cassette, by):
    agent = scripted(lambda body: f"On {body['messages'][0]['content']}")

    def converse(order):
        first = {topic: agent.run(topic) for topic in "ab"}
        earlier = {topic: run if by == "after" else run.messages for topic, run in first.items()}
        return [agent.run("Go on.", **{by: earlier[topic]}).output for topic in order]

    with cassette(record="missing"):
        converse("ab")
    with cassette():
        assert converse("ba") == ["On b", "On a"]
