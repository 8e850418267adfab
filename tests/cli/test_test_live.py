"""harness test --live-model, with and without --each-step."""

import asyncio
import json
import os
import sys
from itertools import pairwise
from types import ModuleType

import pytest

import harness
from harness import Agent, Context, Price
from harness.testing import Fault, Reply, ScriptedModel, call
from tests.cassette.test_frozen import FROZEN

APIS = ["anthropic", "openai", "openai-responses", "gemini"]
DIME = {"usage": {"input_tokens": 50_000, "output_tokens": 0}}


def look(thing: str, ctx: Context) -> str:
    """Look a thing up."""
    return f"{thing}: {ctx.deps.pop() if ctx.deps else 'found'}"


def shop(*moves, api="anthropic", **settings):
    script = moves[0] if len(moves) == 1 and callable(moves[0]) else moves
    return Agent(ScriptedModel(script, api=api), **{"name": "shop", "tools": [look], "price": Price(2, 2), **settings})


@pytest.fixture
def app(monkeypatch):
    monkeypatch.setitem(sys.modules, "app", ModuleType("app"))
    return sys.modules["app"]


@pytest.fixture
def live(cli, app):
    def run(agent, *options, budget=5):
        app.agent = agent
        return cli("test", "--agent", "app:agent", "--live-model", "--budget", budget, *options)

    harness.keep(shop(call("look", thing="a"), "It has shipped.").run("Go"), "one")
    return run


def test_a_wrong_answer_fails_only_if_a_scorer_says_so(live, app):
    def broken(trial):
        raise KeyError("x")

    app.broken = broken
    unjudged = live(shop("It is lost."))
    wrong = live(shop("It is lost."), "--scorer", "equals")
    right = live(shop("It has shipped."), "--scorer", "equals", "--format", "json")
    unscored = live(shop("It has shipped."), "--scorer", "app:broken")

    assert [each.exit_code for each in (unjudged, wrong, right, unscored)] == [0, 1, 0, 1]
    assert "were not judged" in unjudged.stderr and "regressed. equals failed" in wrong.stdout
    assert "1 unjudged" in unscored.stderr
    [after] = json.loads(right.stdout)[0]["after"]
    assert after["scores"] == harness.load(after["run_id"]).scores == {"equals": 1.0}


def test_scorers_see_the_conversation_and_only_a_score_that_the_kept_run_passes_regresses(cli, app, home):
    def looked(trial):
        return len(trial.tool_calls) == 1 and trial.output == [2]

    def second(trial):
        return trial.runs[1].output == [2]

    def never(trial):
        return False

    def tried(*moves):
        app.agent = shop(*moves, output_type=list[int])
        scorers = (f"--scorer=app:{name}" for name in ("looked", "second", "never"))
        return cli("test", "--agent", "app:agent", "--live-model", "--budget", 1, "--format", "json", *scorers)

    app.looked, app.second, app.never = looked, second, never
    moves = call("look", thing="a"), "[1]", "[2]"
    agent = shop(*moves, output_type=list[int])
    harness.keep(agent.run("And?", after=agent.run("Go")), "chat")
    same, lazy = tried(*moves), tried(*moves[1:])

    assert (same.exit_code, json.loads(same.stdout)[1]["before"]["scores"]) == (
        0,
        {"looked": 1, "second": 1, "never": 0},
    )
    assert [task["after"][0]["why"] for task in json.loads(lazy.stdout)] == ["", "looked failed."]
    assert not (home.kept / "chat.scores").exists()


def test_a_call_that_the_recording_lacks_is_no_regression_and_no_pass(live):
    refused, allowed = (live(shop(call("look", thing="b")), *more) for more in ((), ["--allow-unrecorded"]))
    stopped = live(shop(call("look", thing="a"), limits=harness.Limits(steps=1)), "--allow-unrecorded")

    assert (refused.exit_code, allowed.exit_code, stopped.exit_code) == (1, 1, 1)
    assert "nothing was tested" in allowed.stderr
    assert "1 not comparable" in refused.stderr and "regressed" not in refused.stdout + refused.stderr


def test_a_run_that_was_cut_off_is_unjudged_even_if_the_kept_one_was_too(live):
    outage = live(shop(Fault(401)))
    spent = live(shop(Reply(call("look", thing="a"), **DIME)), budget=0.05)
    harness.keep(shop(Fault(401)).run("Go"), "down")
    again = live(shop(Fault(401)), "down")

    for result in (outage, spent, again):
        assert (result.exit_code, "1 unjudged" in result.stderr) == (1, True)


@pytest.mark.parametrize(("recorded", "asked"), [*pairwise([*APIS, APIS[0]]), ("anthropic", "anthropic")])
def test_each_step_of_a_conversation_is_asked_again_with_its_history_and_todays_prompt(cli, app, recorded, asked):
    before = shop(
        Reply(call("look", thing="a"), thinking="Hm."), "Shipped.", call("look", thing="b"), "No.", api=recorded
    )
    harness.keep(before.run("And b?", after=before.run("Is a there?")), "chat")
    moves = call("look", thing="a"), "It has shipped.", call("look", thing="c"), "No."
    app.agent = shop(
        *moves, api=asked, system="Be kind.", tools=[harness.tool(sys.exit, name="look", schema={"type": "object"})]
    )

    result = cli("test", "--agent", "app:agent", "--live-model", "--each-step", "--budget", 1, "--format", "json")

    steps, last_request = json.loads(result.stdout), json.dumps(app.agent.model.requests[-1])
    assert [step["agreement"] for step in steps] == ["same", "worded_otherwise", "differs", "same"]
    assert (steps[2]["before"]["decision"], steps[2]["after"]["decision"]) == ('look(thing="b")', 'look(thing="c")')
    assert all(said in last_request for said in ("Be kind.", "Shipped.", "b: found")) and result.exit_code == 1


@pytest.mark.parametrize(
    ("name", "model"), [("proxied", "claude-haiku-4-5"), ("imported", "openai:gpt-4o"), ("proxied", "openai:gpt-4o")]
)
def test_another_programs_steps_are_asked_with_its_own_prompt_and_tools(cli, name, model, home):
    served = ScriptedModel(lambda body: "No idea.")
    home.prices.write_text(f'["{model.rpartition(":")[2]}"]\ninput = 1\noutput = 1')
    with served.serve() as url:
        os.environ |= {"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": f"{url}/v1"}
        result = cli("test", FROZEN / f"{name}.jsonl", "--live-model", "--each-step", "--model", model, "--budget", 1)

    kept = harness.load(FROZEN / f"{name}.jsonl")
    assert (result.exit_code, len(served.requests)) == (1, kept.steps)
    assert kept.tool_calls[0].name in json.dumps(served.requests[0]["tools"])
    assert "step 1: differs" in result.stdout
    assert cli(*result.stdout.splitlines()[3].split()[1:]).exit_code == 0
    with harness.connect() as database:
        assert database.sql("SELECT count(cost_usd) FROM model_calls").fetchall() == [(kept.steps,)]


def test_each_step_keeps_to_its_budget_and_never_passes_what_it_did_not_compare(live):
    spent = live(shop(Reply(call("look", thing="a"), **DIME)), "--each-step", budget=0.05)
    refused = live(shop(Fault(401), "It has shipped."), "--each-step")
    same = live(shop(Reply(call("look", thing="a"), **DIME), Reply("It has shipped.", **DIME)), "--each-step")

    assert (spent.exit_code, refused.exit_code, same.exit_code) == (1, 1, 0)
    assert "ran out with 1 step to go" in spent.stderr and "step 1: failed" in refused.stdout
    assert "2 steps: 2 same" in same.stderr and "Now: $0.2000." in same.stderr


def test_each_cassette_gets_fresh_deps_which_its_turns_share_and_its_tags_choose(cli, app):
    async def stock(tags):
        return [f"{tags['shelf']}2", f"{tags['shelf']}1"]

    app.stock, app.fixed = stock, lambda: asyncio.run(stock({"shelf": "x"}))
    app.agent = shop(*[call("look", thing="a"), "Done."] * 6)
    for name, shelf in (("x", "x"), ("x-again", "x"), ("y", "y")):
        deps = [f"{shelf}2", f"{shelf}1"]
        harness.keep(app.agent.run("On", deps=deps, after=app.agent.run("Go", deps=deps, tags={"shelf": shelf})), name)
    options = "--agent", "app:agent", "--live-tools", "all", "--deps"

    assert cli("test", *options, "app:stock").stderr.startswith("3 passed")
    assert cli("test", *options, "app:fixed").stderr.startswith("2 passed, 1 diverged")
    assert cli("replay", "y#1", *options, "app:stock").exit_code == 0


def test_test_and_replay_fail_where_they_lack_a_mask_and_say_how_to_give_it(cli, app):
    harness.keep(shop("Hi.", system="For Ann.").run("Go"), "one", mask=["Ann"])
    app.agent = shop(system="For Bob.")

    for command in ("test", "replay"):
        failed = cli(command, "one", "--agent", "app:agent")
        assert (failed.exit_code, "--mask" in failed.stdout + failed.stderr) == (1, True)
        assert cli(command, "one", "--agent", "app:agent", "--mask", "Ann|Bob").exit_code == 0


def test_an_imported_runs_steps_are_asked_with_the_prompt_of_the_agent_that_is_given(cli, tmp_path, home):
    home.prices.write_text('["claude-haiku-4-5"]\ninput = 1\noutput = 1')
    served = ScriptedModel(lambda body: "No idea.")
    with served.serve() as url:
        agent = f"Agent('claude-haiku-4-5', name='mine', system='Be kind.', base_url={url!r})"
        (tmp_path / "mine.py").write_text(f"from harness import Agent\nagent = {agent}")
        step_by_step = ["--live-model", "--each-step", "--budget", 1]
        cli("test", FROZEN / "imported.jsonl", "--agent", f"{tmp_path / 'mine.py'}:agent", *step_by_step)
    assert ["Be kind." in json.dumps(body) for body in served.requests] == [True, True]


@pytest.mark.parametrize("way", [(), ("--each-step",)])
def test_live_runs_take_the_masks_and_volatile_values_that_are_given(live, home, way):
    agent = shop(call("look", thing="b"), "It has shipped.", system="For Ann.")

    result = live(agent, "--mask", "Ann", "--volatile", "^[ab]$", *way)

    assert (result.exit_code, "For Ann." in json.dumps(agent.model.requests)) == (0, True)
    assert [path for path in home.runs.glob("*.jsonl") if "For Ann." in path.read_text()] == []
