import copy
import json
import pickle
from dataclasses import replace

import pytest

from harness import Agent, Limits, Price, SetupError, tool
from harness.runtime.overrides import for_one_run, with_changes, with_foreign_settings
from harness.testing import Reply, ScriptedModel, call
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
    assert [each.params for each in moved.family()] == [{}, {}]
    assert [each.params for each in with_foreign_settings(moved).family()] == [{"top_k": 1}, {"top_k": 2}]


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy, lambda limits: pickle.loads(pickle.dumps(limits))])
def test_a_copy_of_limits_changes_the_same_fields(copied):
    agent = Agent(limits=Limits(steps=50, daily_usd=1, seconds=60))
    assert for_one_run(agent, None, copied(Limits(steps=10, seconds=None))).limits == Limits(steps=10, daily_usd=1)


@pytest.mark.parametrize(("own", "other"), [("openai", "openai-responses"), ("openai-responses", "openai")])
def test_another_format_of_the_same_provider_is_asked_at_the_same_address(own, other):
    agent = Agent(f"{own}:big", base_url="http://127.0.0.1:1")
    assert for_one_run(agent, f"{other}:big", None).base_url == agent.base_url


@tool(approval=True)
def refund(order: int) -> str:
    """Pay money back."""
    return "Refunded."


def capped(daily_usd):
    def script(body):
        return Reply(call("refund", order=turns(body)), usage={"input_tokens": 1_000_000, "output_tokens": 0})

    return scripted(script, tools=[refund], price=Price(1, 1), limits=Limits(daily_usd=daily_usd))


@pytest.mark.parametrize("resumes", [0, 1])
@pytest.mark.parametrize("limits", [None, Limits(steps=4)])
def test_a_limit_that_the_run_was_never_given_follows_todays_agent(limits, resumes):
    run = capped(100).run("Go", limits=limits)
    for _ in range(resumes):
        run = capped(100).resume(run, approve=True)

    lowered = capped(0.5)
    assert replays(lowered, lowered.fork(run, 1)).reason == lowered.resume(run, approve=True).reason == "daily_usd"
    assert capped(100).resume(run.id).reason == "approval"


def test_a_fork_has_its_parents_own_limits_as_a_resume_left_them():
    agent = scripted(forever, limits=Limits(steps=8))
    run = agent.resume(agent.run("Go", limits=Limits(steps=2)), limits=Limits(steps=6))
    assert replays(agent, agent.fork(run.id, 5)).steps == 6


def test_a_run_with_a_model_object_goes_on_with_that_object_or_not_at_all():
    agent = Agent("big", base_url="http://127.0.0.1:1", tools=[refund])
    model = ScriptedModel(lambda body: "Done." if turns(body) > 1 else call("refund", order=turns(body)))
    run = agent.run("Go", model=model)
    for go_on in (lambda: agent.resume(run.id, approve={"1.1": True}), lambda: agent.fork(run.id, 1)):
        with pytest.raises(SetupError, match="its model as an object"):
            go_on()

    assert agent.fork(run, 1, model=ScriptedModel(["Other."])).output == "Other."
    assert replace(agent, model=model).fork(run.id, 1).reason == agent.fork(run, 1).reason == "approval"
    done = agent.resume(agent.resume(run, approve=True), approve=True)
    assert done.output == agent.replay(run.id).output == "Done."
