"""The view `messages`."""

from pathlib import Path

import pytest

import harness
from harness import Agent
from harness.formats import FORMATS
from harness.testing import Fault, ScriptedModel, call
from tests.scenes import scripted
from tests.store.made import ask

FROZEN = Path(__file__).parents[1] / "cassette" / "frozen"


def said(home, columns="role, kind, text", where="true"):
    order = "(SELECT started_at FROM runs WHERE run_id = messages.run_id), seq"
    return ask(home, f"SELECT {columns} FROM messages WHERE {where} ORDER BY {order}")


@pytest.mark.parametrize("api", FORMATS)
def test_a_conversation_has_each_message_once(home, api):
    agent = scripted(call("echo", text="Hi"), "One.", "Two.", api=api)
    first = agent.run("Go")
    agent.run("Again", after=first)
    assert said(home, "step, role, kind, text, tool") == [
        (1, "user", "text", "Go", None),
        (1, "assistant", "tool_call", '{"text": "Hi"}', "echo"),
        (1, "tool", "tool_result", "Hi", "echo"),
        (2, "assistant", "text", "One.", None),
        (1, "user", "text", "Again", None),
        (1, "assistant", "text", "Two.", None),
    ]
    assert ask(home, "SELECT DISTINCT conversation_id FROM messages") == [(first.id,)]
    assert ask(home, "SELECT count(*) FROM messages JOIN tool_calls USING (run_id, call_id)") == [(2,)]


def test_a_fork_has_only_what_it_did_not_copy(home):
    run = scripted(call("echo", text="Hi"), "One.").run("Go")
    fork = scripted(lambda body: "Other.").fork(run, at=2)
    assert said(home, where=f"run_id = '{fork.id}'") == [("assistant", "text", "Other.")]


def test_a_given_history_has_no_step_and_a_failed_call_no_reply(home):
    history = [{"role": "user", "content": "Before"}, {"role": "assistant", "content": "Earlier"}]
    scripted(Fault(400)).run("Go", history=history)
    assert said(home, "step, text, sent_at IS NULL") == [
        (None, "Before", True),
        (None, "Earlier", True),
        (1, "Go", False),
    ]


def test_a_sub_agents_messages_name_it_and_feedback_is_no_users_text(home):
    helper = Agent(ScriptedModel(["Yes."]), name="helper").as_tool()
    moves = call("helper", task="Is it?"), "Yes", "Yes."
    scripted(*moves, tools=[helper], name="boss", check=lambda answer: None if "." in answer else "End it.").run("Go")
    assert said(home, "path, agent, role, kind") == [
        ("1", "boss", "user", "text"),
        ("1", "boss", "assistant", "tool_call"),
        ("1", "boss", "tool", "tool_result"),
        ("1.1.1", "helper", "user", "text"),
        ("1.1.1", "helper", "assistant", "text"),
        ("2", "boss", "assistant", "text"),
        ("2", "boss", "user", "feedback"),
        ("3", "boss", "assistant", "text"),
    ]


@pytest.mark.parametrize("name", ["proxied", "imported", "compacted"])
def test_a_stored_run_has_its_question_and_each_result_once(home, cli, name):
    cli("import", FROZEN / f"{name}.jsonl")
    run = harness.load("last")
    assert said(home, "text", "role = 'user' AND kind = 'text'")[:1] == ask(home, "SELECT prompt FROM runs")
    assert len(said(home, where="kind = 'tool_result' AND text IS NOT NULL")) == len(run.tool_calls)
