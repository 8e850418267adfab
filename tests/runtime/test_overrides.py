import json

import pytest

from harness import Agent, Limits, SetupError
from harness.events import RunStarted
from harness.runtime.overrides import as_first_released, for_one_run, with_changes
from harness.testing import ScriptedModel, call
from tests.scenes import events, outcome, replays, scripted, turns

at_module_level = Agent("test")


def forever(body):
    return call("echo", text=str(turns(body)))


def test_limits_for_one_run_change_only_their_fields_and_replay_with_the_same_agent():
    agent = scripted(forever, limits=Limits(steps=2))
    runs = [agent.run("Go", limits=limits) for limits in (Limits(steps=4), Limits(seconds=60), None)]
    assert [replays(agent, run).steps for run in runs] == [4, 2, 2]
    assert replays(agent, agent.fork(runs[0], 2)).steps == 4


def test_a_model_for_one_run_is_asked_at_the_same_address_and_is_kept_by_replay_and_resume():
    model = ScriptedModel([call("echo", text="x"), "Done.", "Again."])
    with model.serve() as url:
        agent = Agent("big", base_url=url, tools=[scripted().own_tools[0]])
        stopped = agent.run("Go", model="small", limits=Limits(steps=1))
        assert outcome(agent.replay(stopped.id)) == ("stopped", "steps")
        done = agent.resume(stopped.id, limits=Limits(steps=5))
        agent.run("More", after=done)

    assert [body["model"] for body in model.requests] == ["small", "small", "big"]
    assert agent.replay(done.id).output == "Done."


def test_what_was_given_for_one_model_or_provider_does_not_follow_to_another():
    agent = Agent("big", base_url="http://127.0.0.1:1", context_window=1000)
    same, other = (for_one_run(agent, name, None) for name in ("small", "openai:small"))
    assert [(each.base_url, each.context_window) for each in (same, other)] == [(agent.base_url, None), (None, None)]
    assert [with_changes(agent, {"model": name}).context_window for name in ("big", "small")] == [1000, None]


@pytest.mark.parametrize(("given", "steps"), [(Limits(steps=10), 10), (Limits(seconds=60), 12), (Limits(steps=11), 11)])
def test_only_a_field_that_was_passed_lowers_a_limit_on_resume(given, steps):
    agent = scripted(forever, limits=Limits(steps=12))
    run = agent.run("Go")
    lines = run.cassette.read_text().splitlines(keepends=True)
    run.cassette.write_text("".join(lines[:7]))  # as if killed after its first step

    assert replays(agent, agent.resume(run.id, limits=given)).steps == steps


def test_a_cap_per_tag_needs_a_name():
    with pytest.raises(SetupError, match="name of a tag"):
        Limits(daily_usd=1, daily_per="")


def test_a_run_says_where_its_agent_was_defined():
    runs = (at_module_level.run("Go", limits=Limits(steps=1)), Agent("test").run("Go"))
    module, local = (events(run, "run_started")[0].defined_at for run in runs)
    assert (module.endswith(("test_overrides:at_module_level", "test_overrides.py:at_module_level")), local) == (
        True,
        None,
    )


OWN_SETTINGS = {
    "anthropic": (
        "thinking",
        {"type": "adaptive"},
        "web_search",
        {"type": "web_search_20250305", "name": "web_search"},
    ),
    "gemini": ("generationConfig", {"candidateCount": 1}, "googleSearch", {"googleSearch": {}}),
}


@pytest.mark.parametrize(("source", "target"), [("anthropic", "gemini"), ("gemini", "anthropic"), ("gemini", "openai")])
def test_what_was_written_for_one_format_is_not_sent_in_another(source, target):
    param, value, tool_name, server_tool = OWN_SETTINGS[source]
    params = {param: value, "extra_headers": {"x-team": "a"}, "max_tokens": 777}
    agent = Agent(ScriptedModel(["One."], api=source), params=params, tools=[server_tool])
    first, other = agent.run("Go"), ScriptedModel(lambda body: "Two.", api=target)
    once, forked = agent.run("Go", model=other), agent.fork(first, 1, model=other)

    for run, body in zip((once, forked), other.requests, strict=True):
        [warning] = events(run, "warned")
        assert warning.message.endswith(f"{param}, extra_headers, {tool_name}.")
        assert [word for word in (param, tool_name, "x-team", "777") if word in json.dumps(body)] == ["777"]
    assert agent.replay(once).output == with_changes(agent, {"model": other}).replay(forked).output == "Two."


def test_a_run_of_the_first_release_is_replayed_with_the_settings_that_it_sent():
    inner = Agent(name="inner", params={"top_k": 2})
    moved = with_changes(Agent(params={"top_k": 1}, tools=[inner.as_tool()]), {"model": "openai:m"})
    for rerouted, params in (({}, [{"top_k": 1}, {"top_k": 2}]), (moved.rerouted, [{}, {}])):
        replayed = as_first_released(moved, RunStarted("agent", "Go", rerouted=rerouted))
        assert [each.params for each in replayed.family()] == params
