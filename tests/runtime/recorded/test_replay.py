import asyncio
import cProfile
import pstats
import socket
import sys
from dataclasses import replace
from datetime import date

import pytest

from harness import Agent, Divergence, Limits, SetupError, replay_run, tool
from harness.testing import Fault, ScriptedModel, call
from tests.scenes import echo, events, outcome, scripted


@pytest.fixture
def agent():
    return scripted(call("echo", text="a"), call("echo", text="b"), "Done.", system="Be brief and kind.")


@pytest.fixture
def run(agent):
    return agent.run("Go")


def other(count: int) -> str:
    return str(count)


@pytest.mark.parametrize(
    ("change", "field", "shown"),
    [
        ({"system": "Be brief and rude."}, "system", "+Be brief and rude."),
        ({"tools": [tool(echo, description="Say it loud.")]}, "tools.echo.description", "-Say it back."),
        ({"tools": [tool(other, name="echo", description="Say it back.")]}, "tools.echo.schema.properties.text", "-"),
        ({"tools": [echo, other]}, "tools", '+  "other"'),
        ({"tools": [tool(echo, approval=True)]}, "tools.echo.approval", "+true"),
        ({"model": "claude-opus-4-8"}, "model", "+claude-opus-4-8"),
        ({"params": {"max_tokens": 5}}, "params.max_tokens", "+5"),
        ({"protocol": "text"}, "protocol", "+text"),
    ],
)
def test_a_change_is_a_divergence_that_names_the_field(agent, run, change, field, shown):
    with pytest.raises(Divergence) as raised:
        replace(agent, **change).replay(run.cassette)
    assert (raised.value.step, raised.value.field) == ("1", field)
    assert shown in str(raised.value)


def test_a_sub_agents_change_is_named_by_its_step():
    child = scripted("Found.", name="child")
    parent = scripted(call("echo", text="a"), call("child", task="t"), "Done.", tools=[echo, child.as_tool()])
    run = parent.run("Go")
    with pytest.raises(Divergence, match=r"step 2\.1\.1 in system"):
        replace(parent, tools=[echo, replace(child, system="New.").as_tool()]).replay(run)


def test_a_request_that_the_loop_would_not_send_is_a_divergence(run):
    text = run.cassette.read_text()
    run.cassette.write_text(text.replace('"content":"b"', '"content":"tampered"'))
    with pytest.raises(Divergence, match=r"step 3 in messages\[4\]\.content\[0\]\.content"):
        replay_run(run.cassette)


def test_step_and_token_limits_are_applied_afresh(agent, run):
    assert replace(agent, limits=Limits(steps=3, cost_usd=0, seconds=0)).replay(run).status == "completed"
    for limits in (Limits(steps=2), Limits(tokens=1)):
        with pytest.raises(Divergence, match="The recording has step"):
            replace(agent, limits=limits).replay(run)


def test_a_higher_limit_runs_off_the_end_of_the_recording():
    agent = scripted(call("echo", text="a"), limits=Limits(steps=1))
    with pytest.raises(Divergence, match="step 2"):
        replace(agent, limits=Limits(steps=2)).replay(agent.run("Go"))


def test_replay_needs_no_key_opens_no_socket_and_stores_nothing(home, monkeypatch):
    calls = []
    count = tool(lambda: calls.append(1), name="count")
    with ScriptedModel([Fault(529), call("count"), "Done."]).serve() as url:
        run = Agent(base_url=url, tools=[count]).run("Go")
    stored = {path: path.read_bytes() for path in home.root.rglob("*") if path.is_file()}
    monkeypatch.setattr(socket.socket, "connect", lambda *args: pytest.fail("it connected"))

    assert (Agent(tools=[count]).replay(run.cassette).output, calls) == ("Done.", [1])
    assert {path: path.read_bytes() for path in home.root.rglob("*") if path.is_file()} == stored


def test_what_the_harness_supplies_comes_from_the_recording(monkeypatch):
    agent = scripted(lambda body: call("echo", text="same"))
    run = agent.run("Go")
    monkeypatch.setattr(sys.modules["harness.agent.dialogue"], "_MAX_TOKENS", 7)
    monkeypatch.setattr("harness.agent.progress.Progress.nudge", lambda self: "A new release's wording.")
    assert outcome(agent.replay(run)) == ("stopped", "repeats")


def test_another_spelling_of_the_same_schema_is_no_divergence():
    old = {
        "type": "object",
        "title": "Args",
        "properties": {"a": {"allOf": [{"$ref": "#/$defs/A"}]}, "b": {"anyOf": [{"type": "null"}, {"const": 1}]}},
        "required": ["b", "a"],
        "$defs": {"A": {"type": "string", "title": "A"}},
    }
    new = {
        "type": "object",
        "properties": {"a": {"type": "string"}, "b": {"anyOf": [{"enum": [1]}, {"type": "null"}]}},
        "required": ["a", "b"],
    }
    agent = scripted("Done.", tools=[tool(other, schema=old)])
    assert replace(agent, tools=[tool(other, schema=new)]).replay(agent.run("Go")).status == "completed"


def test_a_date_is_spotted_and_can_be_recorded_or_marked_volatile():
    def on(day, **settings):
        return scripted("Done.", system=f"Today is {day}.", **settings)

    with pytest.raises(Divergence, match="differs on every run"):
        on("2026-01-02").replay(on("2026-01-01").run("Go"))
    assert on("2026-01-02", volatile=[r"\d{4}-\d\d-\d\d"]).replay(on("2026-01-01").run("Go")).status == "completed"

    days = iter([date(2026, 1, 1)])
    agent = scripted("Done.", system=lambda ctx: f"Today is {ctx.recorded('today', lambda: next(days))}.")
    assert agent.replay(agent.run("Go")).status == "completed"


def test_until_stops_after_a_step(agent, run):
    replayed = agent.replay(run, until=1)
    assert (outcome(replayed), replayed.steps, len(events(replayed, "tool_finished"))) == (("stopped", "until"), 1, 1)


def test_live_tools_show_the_first_result_that_changed(agent, run):
    def refactored(text: str) -> str:
        return text if text == "a" else 1 / 0

    today = replace(agent, tools=[tool(refactored, name="echo", description="Say it back.")])
    assert today.replay(run).status == agent.replay(run, live_tools=["echo"]).status == "completed"
    with pytest.raises(Divergence, match=r"(?s)step 2 in result of echo.*-b\n\+ZeroDivisionError.*in refactored"):
        today.replay(run, live_tools=True)
    with pytest.raises(SetupError, match="no tool 'ecko'"):
        agent.replay(run, live_tools=["ecko"])


def test_a_denied_call_does_not_run_as_a_live_tool():
    paid = []
    agent = scripted(call("pay"), "Done.", tools=[tool(lambda: paid.append(1), name="pay", approval=True)])
    agent.replay(agent.run("Go", approve=lambda call: False), live_tools=True)
    assert paid == []


def test_a_replayed_step_takes_as_many_calls_in_a_long_run_as_in_a_short_one():
    def calls_a_step(steps):
        agent = scripted(*(call("echo", text=str(n)) for n in range(steps)), "Done.", limits=Limits(steps=None))
        run = agent.run("Go")
        with cProfile.Profile() as profile:
            asyncio.run(agent.areplay(run))
        return pstats.Stats(profile).total_calls / steps

    assert calls_a_step(200) < 1.1 * calls_a_step(40)
