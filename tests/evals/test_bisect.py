"""`harness bisect`, on seeded agents with one planted bad decision."""

import json
import random
import signal
import sys
from dataclasses import replace
from types import ModuleType

import pytest

import harness
from harness import Agent, tool
from harness.evals import judge, read_cases
from harness.testing import Fault, ScriptedModel
from tests.evals import test_midway as midway
from tests.evals.planted import arrived, bisected, walk, walker


@pytest.fixture
def app(monkeypatch):
    """Its `lost` run went astray at step 3 of 5, as its `agent` does one time in five."""
    monkeypatch.setitem(sys.modules, "app", module := ModuleType("app"))
    module.lost = walker(3, 1, random.Random(), steps=5).run("Go")
    module.agent, module.arrived = walker(3, 0.2, random.Random(0), steps=5), arrived
    return module


@pytest.fixture
def bisect(cli, app):
    return lambda *words, scorer="arrived": cli(
        "bisect", app.lost.id, "--agent", "app:agent", "--scorer", f"app:{scorer}", *words
    )


@pytest.mark.parametrize("step", [1, 12, 20])
def test_it_names_the_planted_step_among_twenty(step):
    found = bisected(step, 0.2, seed=step)
    assert (found.step, found.forks <= 100) == (str(step), True)


def test_it_names_no_step_where_the_agent_always_fails(app, bisect):
    app.agent = walker(3, 1, random.Random(), steps=5)
    assert "never had a chance" in bisect().stdout
    assert json.loads(bisect("--format", "json").stdout)["step"] is None


def test_it_shows_progress_and_rates_and_gives_cases_their_start(app, bisect, cli, tmp_path):
    result = bisect()
    paid = len(app.agent.model.requests)
    again = json.loads(bisect("--format", "json").stdout)
    cli("cases", tmp_path / "a.jsonl", "--at", "trouble")

    assert result.exit_code == 0 and "A fork from step" in result.stderr
    assert "lost at step 3" in result.stdout and 'way="astray"' in result.stdout and "0%" in result.stdout
    assert (again["step"], again["tried"][0].keys()) == ("3", {"step", "passes", "trials"})
    assert len(app.agent.model.requests) == paid, "the second command pays for nothing"
    assert [(case.run, case.at) for case in read_cases(tmp_path / "a.jsonl")] == [(app.lost.id, "3")]


def test_it_keeps_to_its_budget_and_then_goes_on(app, bisect):
    stopped = bisect("--budget", 0.07, "--format", "json")
    so_far = json.loads(stopped.stdout)

    assert (stopped.exit_code, so_far["step"], len(app.agent.model.requests)) == (1, None, 7)
    assert f"Counting {so_far['forks']} earlier fork" in bisect().stderr


def test_it_goes_on_after_ctrl_c_but_not_with_another_agent(app, bisect, monkeypatch):
    send = ScriptedModel.send

    async def interrupt_once(model, *arguments):
        if len(model.requests) == 9:
            monkeypatch.setattr(ScriptedModel, "send", send)
            signal.raise_signal(signal.SIGINT)
        await send(model, *arguments)

    monkeypatch.setattr(ScriptedModel, "send", interrupt_once)
    interrupted, resumed = bisect(), bisect()
    app.agent = Agent(app.agent.model, name="walker", tools=[walk], system="Take care.")

    assert interrupted.exit_code == 130 and "goes on" in interrupted.stderr
    assert "earlier fork" in resumed.stderr and "lost at step 3" in resumed.stdout
    assert "earlier fork" not in bisect("--max-forks", 1).stderr


def test_an_outage_is_no_failed_fork(app, bisect):
    app.agent = Agent(ScriptedModel(lambda body: Fault(401)), name="walker", tools=[walk])
    result = bisect("--format", "json")
    assert (result.exit_code, json.loads(result.stdout)["tried"]) == (1, [])
    assert "3 forks in a row went unscored" in result.stdout


@pytest.mark.parametrize(
    ("scorer", "told"),
    [(lambda trial: True, "was not lost"), (lambda trial: 0.5, "True or False"), (lambda trial: 1 / 0, "ZeroDivision")],
)
def test_a_scorer_that_does_not_fail_the_run_is_refused_before_any_call(app, bisect, scorer, told):
    app.other = lambda trial: scorer(trial)
    app.other.__name__ = "other"
    result = bisect(scorer="other")
    assert (result.exit_code, told in result.stderr, app.agent.model.requests) == (2, True, [])


def test_writes_need_permission_and_each_fork_gets_its_world(app, bisect):
    app.lost, app.agent, app.settled = midway.conversation(7)[1], midway.desk(5), midway.settled

    assert "--live-tools pay" in bisect(scorer="settled").stderr
    assert "--deps" in bisect("--live-tools", "pay", scorer="settled").stderr
    assert "lost at step 2" in bisect("--live-tools", "pay", "--deps", "builtins:list", scorer="settled").stdout


def test_calls_that_need_approval_are_decided_for_all_forks_or_refused_beforehand(app, bisect, cli, tmp_path):
    def desk(amount):
        return replace(midway.desk(amount), tools=[midway.look, tool(approval=True)(midway.pay)])

    asking = {"deps": [], "approve": lambda call: True}
    app.lost = desk(7).run("Pay the rest.", after=desk(7).run("Pay 1.", **asking), **asking)
    app.agent, app.settled, options = desk(5), midway.settled, ["--live-tools", "pay", "--deps", "builtins:list"]
    refused = bisect(*options, scorer="settled")

    assert (refused.exit_code, "--approve or --deny" in refused.stderr, app.agent.model.requests) == (2, True, [])
    assert "lost at step 2" in bisect(*options, "--approve", scorer="settled").stdout
    assert "was not approved" in bisect(*options, "--deny", "--max-forks", 1, scorer="settled").stdout

    (tmp_path / "a.jsonl").write_text(json.dumps({"run": app.lost.id, "at": "2"}))
    evaluate = ["eval", tmp_path / "a.jsonl", "--agent", "app:agent", "--scorer", "app:settled", *options]
    assert "Give --approve" in cli(*evaluate).stderr
    assert cli(*evaluate, "--approve", "--min", "settled=1").exit_code == 0


def test_its_forks_are_neither_the_last_run_to_bisect_nor_failures_to_explain(app, cli):
    command = ["bisect", "last", "--agent", "app:agent", "--scorer", "app:arrived", "--format", "json"]
    cli(*command, "--max-forks", 4)
    again = cli(*command)

    assert "4 earlier forks" in again.stderr and json.loads(again.stdout)["run_id"] == app.lost.id
    assert "failed_score" not in cli("why", "--all").stdout

    app.judged = judge("judged", "Is it right?", model=ScriptedModel(lambda body: '{"reason": "No.", "passed": false}'))
    command[5] = "app:judged"
    cli(*command, "--max-forks", 1)
    assert json.loads(cli(*command, "--max-forks", 2).stdout)["run_id"] == app.lost.id


def test_a_run_whose_world_is_gone_is_not_simply_taken_to_have_failed(app, bisect):
    app.lost, app.agent, app.settled = midway.conversation(5)[1], midway.desk(5), midway.settled
    options = ["--live-tools", "pay", "--deps", "builtins:list"]

    assert "No fork failed" in bisect(*options, scorer="settled").stdout
    harness.score(app.lost, "settled", True)
    assert "was not lost" in bisect(*options, "--restart", scorer="settled").stderr
