import json

import pytest

import harness
from harness import SetupError
from harness.cassette.reader import read
from harness.cassette.writer import Writer
from harness.testing import Reply, call
from tests.scenes import events, replays, requests, scripted, turns


def test_a_run_continues_another_by_its_id():
    first = scripted("Which city?").run("Weather?", tags={"user": "al"})
    agent = scripted(call("echo", text="Oslo"), "Cold.")
    second = replays(agent, agent.run("Oslo", after=first.id))

    assert [m["role"] for m in requests(agent)[0]["messages"]] == ["user", "assistant", "user"]
    assert (second.conversation_id, second.cassette, second.steps) == (first.id, first.cassette, 2)
    assert harness.load("last").id == second.id != first.id
    with harness.connect() as db:
        rows = db.sql("select conversation_id, tags['user'] from runs").fetchall()
    assert rows == [(first.id, "al")] * 2


def test_messages_are_plain_json_that_history_takes_back():
    agent = scripted(Reply(call("echo", text="a"), thinking="Hm."), "One.", "Two.")
    kept = json.loads(json.dumps(agent.run("Go").messages))
    run = replays(agent, agent.run("More", history=kept))
    assert (run.output, run.messages[:4]) == ("Two.", kept)


def test_stored_size_is_linear_over_200_turns():
    agent, run, sizes = scripted(lambda body: f"Answer {turns(body)}. " * 20), None, []
    for turn in range(200):
        run = agent.run(f"Question {turn}. " * 20, after=run)
        sizes.append(run.cassette.stat().st_size)
    assert sizes[199] - sizes[149] < 1.1 * (sizes[99] - sizes[49])
    assert len(read(run.cassette).runs) == 200


def test_a_busy_cassette_makes_the_conversation_branch_into_a_file_of_its_own():
    agent = scripted("One.", "Two.")
    first = agent.run("Go")
    with Writer(first.cassette):
        second = agent.run("More", after=first)
    assert (second.cassette != first.cassette, second.conversation_id) == (True, first.id)
    replays(agent, second)


def test_a_changed_system_prompt_drops_the_thinking_that_was_bound_to_it():
    first = scripted(Reply("One.", thinking="Hm."), system="It is Monday.").run("Go")
    same, changed = scripted("Two.", system="It is Monday."), scripted("Two.", system="It is Tuesday.")

    assert same.run("More", after=first).status == "completed"
    assert "Hm." in str(requests(same))
    run = replays(changed, changed.run("More", after=first))
    assert (run.status, events(run, "thinking_dropped")[0].why) == ("completed", "system changed")


def test_a_conversation_can_change_provider():
    first = scripted(Reply("Looking.", call("echo", text="a"), thinking="Hm."), "One.").run("Go")
    agent = scripted("Two.", api="openai")
    assert replays(agent, agent.run("More", after=first)).output == "Two."
    assert [m["role"] for m in requests(agent)[0]["messages"]] == ["user", "assistant", "tool", "assistant", "user"]


def test_after_and_history_exclude_each_other():
    with pytest.raises(SetupError, match="not both"):
        scripted().run("Go", after="last", history=[])


@pytest.mark.parametrize(("before", "now"), [("anthropic", "openai"), ("openai", "anthropic")])
def test_messages_that_the_caller_kept_can_go_to_another_provider(before, now):
    first = scripted(call("echo", text="Oslo"), "Cold.", api=before).run("Weather?")
    agent = scripted("Yes.", api=now)
    replays(agent, agent.run("A coat?", history=first.messages))

    sent = str(requests(agent)[0]["messages"])
    assert ("tool_call_id" in sent, "tool_use_id" in sent) == (now == "openai", now == "anthropic")
