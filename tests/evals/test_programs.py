"""A trial's agent may be `-- COMMAND`."""

import json
import signal
import sys
import time
from pathlib import Path
from types import ModuleType

import pytest

import harness
from harness.testing import Fault, Reply, ScriptedModel, call

TILL = ["--", sys.executable, Path(__file__).with_name("till.py")]


def cashier(body):
    """In the second turn it pays 2 and then 50, or 5 if it takes care."""
    if "title" in body["system"]:
        return "A title."
    last = 5 if "care" in body["system"] else 50
    moves = [call("pay", amount=1), "Paid 1.", call("pay", amount=2), call("pay", amount=last), f"Paid {last}."]
    return moves[len(body["messages"]) // 2]


def modest(trial) -> bool:
    return all(each.input["amount"] < 9 for each in trial.tool_calls)


def settled(trial) -> bool:
    return Path(trial.deps["LEDGER"]).read_text().split() == ["1", "2", "5"]


@pytest.fixture(autouse=True)
def app(home, monkeypatch):
    monkeypatch.chdir(home.root)
    monkeypatch.setitem(sys.modules, "app", app := ModuleType("app"))
    app.model, app.script = ScriptedModel(lambda body: app.script(body)), cashier
    app.modest, app.settled, app.world = modest, settled, lambda: {"LEDGER": f"world-{time.time_ns()}.txt"}
    with app.model.serve() as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        yield app


@pytest.fixture
def lost(cli):
    """The second turn of a recorded conversation."""
    cli("record", *TILL, "Pay one.", "Pay the rest.")
    [turn] = (each for each in json.loads(cli("runs", "--format", "json").stdout) if "rest" in each["prompt"])
    Path("lost.jsonl").write_text(json.dumps({"name": "lost", "run": turn["run_id"], "at": 2}))
    return turn["run_id"]


def evaluate(cli, cases, *options, program=TILL):
    result = cli("eval", cases, "--format", "json", *options, *program)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def test_a_case_reaches_the_program_and_its_other_conversations_are_part_of_the_trial(cli):
    Path("a.jsonl").write_text('{"turns": ["Pay one.", "Pay the rest."], "expected": "Paid 50"}')

    for program in (TILL, [*TILL, "{prompt}"]):
        [group] = evaluate(cli, "a.jsonl", "--scorer", "contains", program=program)["groups"]
        assert (group["name"], group["trials"], group["unscored"], group["mean"]) == ("till", 1, 0, 1)
    spent = json.loads(cli("sql", "SELECT sum(cost_usd) AS usd FROM runs", "--format", "json").stdout)[0]["usd"]
    assert group["cost_usd"] == pytest.approx(spent / 2)

    deaf = evaluate(cli, "a.jsonl", "--scorer", "contains", program=[*TILL, "Hello."])
    assert "did not reach the model" in deaf["trials"][0]["unscored"]["contains"]


def test_a_fix_is_proven_from_the_middle_of_a_recording_each_trial_in_its_own_world(cli, lost, monkeypatch):
    given = ["--scorer", "app:settled", "--deps", "app:world", "--live-tools", "all", "--repeat", 4]
    evaluate(cli, "lost.jsonl", *given, "--variant", "main", "--keep")
    monkeypatch.setenv("SYSTEM", "Take care.")
    report = evaluate(cli, "lost.jsonl", *given, "--variant", "fix", "--baseline", "main")

    assert [(each["trials"], each["mean"]) for each in report["groups"]] == [(4, 0), (4, 1)]
    assert (report["comparisons"][0]["verdict"], report["notes"]) == ("better", [])
    assert Path("ledger.txt").read_text().split() == ["1", "2", "50"]
    fork = report["retried"][0]["trial_run_ids"][0]
    assert harness.load(fork).events[0].parent_run_id == lost

    cli("fork", fork, "--at", 3, *TILL, "Pay one.", "Pay the rest.")
    groups = json.loads(cli("quality", "settled", "--by", "variant", "--format", "json").stdout)["groups"]
    assert [(each["trials"], each["unscored"]) for each in groups] == [(4, 0), (4, 0)], "a fork of a trial is no trial"


def test_without_deps_no_copied_call_runs_and_another_question_is_not_scored(cli, lost):
    given = ["--scorer", "app:modest", "--live-tools", "all"]
    assert "--live-tools all" in cli("eval", "lost.jsonl", "--scorer", "app:modest", *TILL).stderr

    report = evaluate(cli, "lost.jsonl", *given)
    assert Path("ledger.txt").read_text().split() == ["1", "2", "50", "50"]
    assert "did not run again" in report["notes"][0]

    other = evaluate(cli, "lost.jsonl", *given, program=[*TILL, "Pay one.", "Cancel it."])
    assert "did not follow run" in other["trials"][0]["unscored"]["modest"]


def test_a_program_starts_inside_a_transcript_of_another_api(cli, app, monkeypatch):
    def paying(amount):
        function = {"name": "pay", "arguments": json.dumps({"amount": amount})}
        asked = {"role": "assistant", "tool_calls": [{"id": f"c{amount}", "type": "function", "function": function}]}
        return [
            asked,
            {"role": "tool", "tool_call_id": f"c{amount}", "content": "Error: no" if amount > 9 else "Paid."},
        ]

    messages = [{"role": "user", "content": "Pay one."}, *paying(1), {"role": "assistant", "content": "Paid 1."}]
    messages += [{"role": "user", "content": "Pay the rest."}, *paying(2), *paying(50)]
    Path("chats.jsonl").write_text(json.dumps({"messages": [*messages, {"role": "assistant", "content": "Oh."}]}))
    cli("import", "chats.jsonl")
    cli("cases", "lost.jsonl", "--at", "trouble")
    monkeypatch.setenv("SYSTEM", "Take care.")

    refused = cli("eval", "lost.jsonl", "--scorer", "app:modest", "--live-tools", "all", *TILL)
    assert (refused.exit_code, "--deps" in refused.stderr, app.model.requests) == (2, True, [])
    report = evaluate(cli, "lost.jsonl", "--scorer", "app:settled", "--deps", "app:world", "--live-tools", "all")
    assert (report["retried"][0]["now"], len(app.model.requests)) == ({"settled": 1}, 3)


def test_an_outage_or_the_budget_fails_no_trial_and_a_resume_repeats_no_tool_unasked(cli, app):
    Path("a.jsonl").write_text('{"prompt": "Pay one."}')
    given = ["a.jsonl", "--scorer", "app:modest"]

    def outcome(*options):
        [trial] = evaluate(cli, *given, *options)["trials"]
        return trial["scores"] or trial["unscored"]["modest"]

    assert "budget" in outcome("--budget", 1e-9)
    app.script = lambda body: Fault(401, "No key.") if len(body["messages"]) > 1 else cashier(body)
    assert "No key." in outcome()
    app.script = cashier
    assert "--rerun" in outcome("--resume")
    assert outcome("--resume", "--rerun") == outcome("--resume") == {"modest": 1}
    assert Path("ledger.txt").read_text().split() == ["1"] * 3


def test_a_mask_holds_for_a_program_and_changes_no_start(cli, app, monkeypatch, home):
    app.mask = "Ann"
    monkeypatch.setenv("HARNESS_MASK", "app:mask")
    Path("a.jsonl").write_text('{"name": "a", "prompt": "Pay Ann."}')
    [first] = evaluate(cli, "a.jsonl", "--scorer", "app:modest")["trials"]
    Path("b.jsonl").write_text(json.dumps({"run": first["run_ids"][0], "at": 2}))
    [second] = evaluate(cli, "b.jsonl", "--scorer", "app:modest", "--live-tools", "all")["trials"]

    assert first["scores"] == second["scores"] == {"modest": 1}
    assert not any("Ann" in path.read_text() for path in home.runs.iterdir())


def test_ctrl_c_stops_the_program(cli, app):
    def interrupt(body):
        signal.raise_signal(signal.SIGINT)
        return Reply(cashier(body), delay=8)

    Path("a.jsonl").write_text('{"prompt": "Pay one."}')
    app.script = interrupt
    assert cli("eval", "a.jsonl", "--scorer", "app:modest", *TILL).exit_code == 130
    assert (harness.load("last").status, Path("ledger.txt").exists()) == ("interrupted", False)


def test_bisect_forks_a_program(cli, app, lost):
    def seldom_pays_2(body):
        """Only that leads to paying 50."""
        return cashier(body) if '"amount": 2' in json.dumps(body) else "Nothing is due."

    app.script = seldom_pays_2
    result = cli("bisect", lost, "--scorer", "app:modest", "--live-tools", "all", "--format", "json", *TILL)
    assert json.loads(result.stdout)["step"] == "1"
    assert "Wrote 2 cases" in cli("cases", "all.jsonl").stderr, "the recorded conversation and its title, and no fork's"


def test_a_changed_program_is_tried_live_and_its_cassette_replaced_only_if_it_passes(cli, monkeypatch):
    monkeypatch.setenv("SYSTEM", "Take care.")
    cli("record", *TILL, "Pay one.", "Pay the rest.")
    cli("keep", "last", "kept")
    update = ["--live-model", "--live-tools", "all", "--scorer", "app:modest", "--budget", 1, "--update"]
    program = [*TILL, "{prompt}"]

    monkeypatch.setenv("SYSTEM", "Hurry.")
    assert "--update -- " in cli("test", *program).stderr
    assert "regressed" in cli("test", *update, *program).stdout
    monkeypatch.setenv("SYSTEM", "Take more care.")
    assert cli("test", *update[:-1], *program).exit_code == 0
    assert "+  system: Take more care." in cli("test", *update, *program).stdout
    assert cli("test", *program).exit_code == 0


@pytest.mark.parametrize(
    ("case", "words", "told"),
    [
        ({"prompt": "--help"}, [*TILL, "{prompt}"], "read as an option"),
        ({"prompt": "Hi", "history": [{"role": "user", "content": "Hi"}]}, TILL, "only turns of text"),
        ({"prompt": "Hi"}, ["--deps", "builtins:list", *TILL], "environment variables"),
        ({"prompt": "Hi"}, ["--model", "test", *TILL], "drives itself"),
        ({"prompt": "Hi"}, ["--", "no-such-program"], "Cannot run"),
        ({"prompt": "Hi"}, [], "-- COMMAND"),
    ],
)
def test_what_a_program_cannot_be_given_is_refused(cli, app, case, words, told):
    Path("a.jsonl").write_text(json.dumps(case))
    result = cli("eval", "a.jsonl", "--scorer", "app:modest", *words)
    assert (result.exit_code, told in result.stderr, app.model.requests) == (2, True, [])
