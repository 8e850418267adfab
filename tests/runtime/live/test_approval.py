import pytest

import harness
from harness import SetupError, tool
from harness.testing import call
from tests.scenes import echo, outcome, replays, requests, results, scripted


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    return tool(lambda to: paid.append(to) or "Paid.", name="pay", approval=True)


@pytest.mark.parametrize(
    ("verdict", "told"),
    [(True, "Paid."), (False, "The user denied this call."), ("Too much.", "The user denied this call. Too much.")],
)
def test_a_callback_decides(pay, paid, verdict, told):
    agent = scripted(call("pay", to="al"), "Done.", tools=[pay])
    run = replays(agent, agent.run("Go", approve=lambda call: verdict))
    assert (run.status, results(run)[0].output, paid) == ("completed", told, ["al"] * (verdict is True))


def test_invalid_input_is_never_put_up_for_approval(pay):
    assert scripted(call("pay"), "Done.", tools=[pay]).run("Go").status == "completed"


def test_a_waiting_run_is_approved_later_and_that_settles_only_the_waiting_calls(pay, paid):
    agent = scripted([call("pay", to="al"), call("echo", text="x")], call("pay", to="bo"), "Done.", tools=[pay, echo])
    waiting = replays(agent, agent.run("Go"))
    assert (outcome(waiting), paid) == (("waiting", "approval"), [])
    assert agent.resume(waiting.id).status == "waiting"

    assert replays(agent, agent.resume(harness.load(waiting.id), approve=True)).status == "waiting"
    done = replays(agent, agent.resume(harness.load(waiting.id), approve=False))
    assert (done.id, done.status, paid, len(requests(agent))) == (waiting.id, "completed", ["al"], 3)
    with harness.connect() as db:
        assert db.sql("select count(*) from tool_calls where tool = 'echo'").fetchall() == [(1,)]


def test_a_sub_agents_call_makes_the_whole_run_wait(pay, paid):
    child = scripted(call("pay", to="al"), "Paid up.", tools=[pay], name="clerk")
    agent = scripted(call("clerk", task="Pay"), "Done.", tools=[child.as_tool()])
    assert replays(agent, agent.run("Go")).status == "waiting"
    assert replays(agent, agent.resume("last", approve={"1.1.1.1": True})).output == "Done."
    assert (paid, len(requests(child))) == (["al"], 2)


def test_approving_a_run_that_waits_for_nothing_is_refused():
    agent = scripted(call("echo", text="x"), limits=harness.Limits(steps=1))
    with pytest.raises(SetupError, match="waits for approval"):
        agent.resume(agent.run("Go"), approve=True)


def test_a_conversation_that_goes_on_without_approval_is_told_that_the_call_did_not_run(pay):
    agent = scripted(call("pay", to="al"), "Fine.", tools=[pay])
    agent.run("Never mind.", after=agent.run("Pay Al.").id)
    assert "Not run: nobody approved" in str(requests(agent)[1])
