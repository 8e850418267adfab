"""Cases that start inside a recorded conversation."""

import json
import shutil
import sys
from types import ModuleType

import pytest

import harness
from harness import Agent, Context, SetupError, ToolError, tool
from harness.evals import Case, Eval, read_cases, recorded_cases
from harness.testing import Fault, ScriptedModel, call
from tests.evals.planted import retried


@tool(read_only=True)
def look() -> str:
    """See the price."""
    return "It is 5, Ann."


def pay(amount: int, ctx: Context) -> str:
    """Pay an amount."""
    if amount > 9:
        raise ToolError("Too much.")
    ctx.deps.append(amount)
    return f"Payment {len(ctx.deps)}."


def desk(amount, **settings):
    """It pays 1 in the first turn, looks and pays `amount` in the second, and says goodbye in the third."""
    moves = [call("pay", amount=1), "Paid.", call("look"), call("pay", amount=amount), "Paid.", "You're welcome!"]
    model = ScriptedModel(lambda body: moves[len(body["messages"]) // 2])
    return Agent(model, name="desk", tools=[look, pay], **settings)


def conversation(amount, **settings):
    agent, world, turns = desk(amount, **settings), [], []
    for prompt in ("Pay 1.", "Pay the rest.", "Thanks."):
        turns.append(agent.run(prompt, deps=world, tags={"customer": "acme"}, after=turns[-1] if turns else None))
    harness.score(turns[-1], "settled", False)
    return turns


def settled(trial) -> bool:
    return trial.deps == [1, 5]


def paid(trial) -> bool:
    return [each.input["amount"] for each in trial.tool_calls if each.name == "pay"] == [1, 5]


def test_failures_become_cases_whose_fix_is_proven_against_a_live_control_in_a_fresh_checkout(
    cli, monkeypatch, tmp_path, home
):
    def world(tags):
        return {"acme": []}[tags["customer"]]

    monkeypatch.setitem(sys.modules, "app", app := ModuleType("app"))
    vars(app).update(main=desk(50), fix=desk(5), settled=settled, paid=paid, world=world)
    troubled, _ = conversation(50), conversation(7)
    path = tmp_path / "lost.jsonl"

    def evaluate(agent, *options):
        given = ["--scorer", "app:settled", "--deps", "app:world", "--live-tools", "pay", "--repeat", 3]
        return cli("eval", path, "--agent", f"app:{agent}", "--variant", agent, *given, *options)

    wrote = cli("cases", path, "--score", "settled=false", "--at", "trouble", "--keep").stderr
    assert "1 chosen by the finding tool_error" in wrote and "1 chosen by a guess: the first write" in wrote
    assert "2 of them start before the last turn" in wrote
    cli("cases", path, "--force", "--at", "look", "--keep")
    control = evaluate("main", "--keep")
    assert "proves no fix" in control.stdout and "better than" not in control.stdout

    shutil.rmtree(home.runs), shutil.rmtree(home.traces)
    report = json.loads(evaluate("fix", "--baseline", "main", "--format", "json").stdout)
    assert ([each["verdict"] for each in report["comparisons"]], report["notes"]) == (["better"], [])
    pair = report["retried"][0]
    assert (pair["run_id"], pair["recorded"], pair["now"]) == (troubled[1].id, {"settled": 0}, {"settled": 1})
    rescore = ["--scorer", "app:paid", "--tag", "eval.variant=fix", "--format", "csv"]
    assert "Name its suite" in cli("rescore", *rescore).stderr
    assert "paid,6,0,1.0" in cli("rescore", path, *rescore).stdout
    assert json.loads(cli("runs", "--tag", "customer=acme", "--format", "json").stdout) == []


def test_trouble_is_where_a_finding_or_a_score_places_it(cli, tmp_path):
    errs, placed = conversation(50), conversation(7)
    harness.score(placed[1], "careful", False, at="1.1")

    cli("cases", tmp_path / "a.jsonl", "--score", "settled=false", "--at", "trouble")

    assert [(c.run, c.at) for c in read_cases(tmp_path / "a.jsonl")] == [(errs[1].id, "2"), (placed[1].id, "1")]
    assert cli("cases", tmp_path / "b.jsonl", "--at", "refund").exit_code == 2


def test_a_trial_ends_with_its_turn_unless_a_user_goes_on(cli):
    def user(trial):
        return "Thanks." if len(trial.runs) == 2 else None

    turn = conversation(7)[1]
    cases = [Case("alone", run=turn, at=2), Case("talks", run=turn.id, at="2", user=user)]

    report = Eval("s", cases, [settled, paid], deps=lambda case: []).run(desk(5), live_tools=["pay"])

    assert [(each.output, each.failed_scores) for each in report.trials] == [("Paid.", []), ("You're welcome!", [])]
    assert [group.trials for group in report.groups] == [2, 2]
    desk(5).fork(report.trials[0].run, 1, deps=[])
    counted = json.loads(cli("quality", "paid", "--format", "json").stdout)["groups"][0]
    assert (counted["trials"], counted["unscored"]) == (2, 0), "a fork of a trial is no trial"
    assert Eval("s", cases, [paid]).score([report.trials[0].run])[0].scores["paid"].passed


def test_why_compares_a_failed_trial_with_one_that_passed_from_the_same_start(cli):
    suite = Eval("s", [Case("a", run=conversation(7)[1], at=2)], [paid], deps=lambda case: [])
    _, failed = (suite.run(desk(amount), live_tools=True).trials[0] for amount in (5, 7))
    assert "unlike_passing" in cli("why", failed.run.id).stdout


def test_what_could_act_unasked_or_judge_the_wrong_world_is_refused_before_any_call():
    turn, agent = conversation(7)[1], desk(5)
    masked = harness.keep(turn, "masked", mask=["Ann"])

    for case, scorer, options, told in [
        (Case("a", run=turn), paid, {}, "--live-tools pay"),
        (Case("a", run=turn), paid, {"live_tools": ["pya"]}, "no tool 'pya'"),
        (Case("a", run=turn), settled, {"live_tools": True}, "--deps"),
        (Case("a", run=turn, at=9), paid, {"live_tools": True}, "no step 9"),
        (Case("a", run="gone"), paid, {"live_tools": True}, "not here"),
        (Case("a", run=masked), paid, {"live_tools": True}, "through masks"),
    ]:
        with pytest.raises(harness.HarnessError, match=told):
            Eval("s", [Case("first", "Hi"), case], [scorer]).run(agent, **options)
    assert agent.model.requests == []


def test_the_report_says_where_a_trial_did_not_meet_what_the_run_met(home):
    cases = [Case("a", run=conversation(7, mask=["Ann"])[1], at=2)]

    bare = Eval("s", cases, [paid]).run(desk(5, mask=["Ann"]), live_tools=True)
    stale = Eval("s", cases, [paid], deps=lambda case: [3]).run(desk(5, mask=["Ann"]), live_tools=True)

    assert "calls to pay did not run again" in bare.notes[0] and "masked text" in bare.notes[1]
    assert "not rebuilt as recorded" in stale.notes[0]
    assert not any("Ann" in path.read_text() for path in home.runs.iterdir())


def test_a_trial_that_was_cut_off_is_resumed_with_its_earlier_turns():
    moves = [call("pay", amount=5), Fault(401), "Paid."]
    agent = Agent(ScriptedModel(moves), name="desk", tools=[look, pay])
    suite = Eval("s", [Case("a", run=conversation(7)[1], at=2)], [paid])

    cut_off, resumed = suite.run(agent, live_tools=True), suite.run(agent, live_tools=True, resume=True)

    assert (cut_off.passed, resumed.passed, resumed.retried[0].now) == (False, True, {"paid": 1})
    assert len(agent.model.requests) == 3


@pytest.mark.parametrize("fields", [{"at": 2}, {"run": "a", "prompt": "Hi"}, {"run": "last"}, {"run": "a", "at": 1.1}])
def test_a_start_that_makes_no_sense_is_refused(fields):
    with pytest.raises(SetupError):
        Case("a", **fields)


def test_run_and_at_in_a_file_are_a_start_only_without_a_prompt(tmp_path):
    (tmp_path / "a.csv").write_text("Run;At;Note\nabc;3;x\n")
    (tmp_path / "b.jsonl").write_text('{"prompt": "Hi", "run": 7, "at": "noon"}')

    assert read_cases(tmp_path / "a.csv") == [Case("abc at 3", run="abc", at=3, metadata={"Note": "x"})]
    assert read_cases(tmp_path / "b.jsonl")[0].metadata == {"run": 7, "at": "noon"}


def test_an_unchanged_agent_beats_its_recordings_and_is_not_called_better():
    """checks/proof.py counts how often it is, over many seeds."""
    report = retried(seed=0)

    assert sum(each.now["arrived"] - each.recorded["arrived"] for each in report.retried) > 3
    assert report.comparisons[0].verdict == "cannot tell"


def test_a_trial_is_rescored_with_its_earlier_turns_and_is_not_taken_for_a_recorded_conversation(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "app", app := ModuleType("app"))
    app.paid, turns = paid, conversation(7)
    Eval("s", [Case("a", run=turns[1], at=2)], [paid]).run(desk(5), live_tools=True)

    def rescored(*options):
        return cli("rescore", "--scorer", "app:paid", "--format", "csv", *options).stdout.split()[-1]

    assert (rescored("--tag", "eval.suite=s"), rescored("--agent", "desk")) == ("paid,1,0,1.0", "paid,1,0,0.0")
    assert [case.name for case in recorded_cases(agent="desk")] == [turns[-1].id]
