"""A gate that cannot pass wrongly, and a resume that does nothing twice."""

import json
import runpy
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness
from harness import SetupError, tool
from harness.cli.judge.eval_summaries import append_markdown, as_json, write_junit_of
from harness.evals import Case, Eval, contains
from harness.testing import Fault, call
from tests.evals.test_suite import CASES, parrot

CARD = "4111111111111111"


def wrong():
    return parrot(lambda prompt: "No.")


def test_an_execution_that_failed_its_gate_is_no_baseline():
    suite = Eval("trees", CASES, [contains])
    kept = suite.run(parrot(), variant="main", repeat=2, keep=True).kept
    before = kept.read_bytes()

    reports = [suite.run(wrong(), variant="main", baseline="main", repeat=2, keep=True) for _ in range(2)]

    assert ([report.passed for report in reports], kept.read_bytes()) == ([False, False], before)


def test_a_gate_that_could_not_fail_is_refused_with_the_repeat_that_it_needs():
    suite = Eval("five", [Case(word, word, expected=word) for word in "vwxyz"], [contains])
    suite.run(parrot(), variant="main")
    agent = wrong()
    with pytest.raises(SetupError, match=r"Give --repeat 2 here\.$"):
        suite.run(agent, baseline="main")

    assert agent.model.requests == []
    assert not suite.run(agent, baseline="main", repeat=2).passed


def test_a_kept_baseline_is_not_on_a_fresh_checkouts_bill(home, cli):
    suite = Eval("trees", CASES, [contains])
    suite.run(parrot(), variant="main", repeat=2, keep=True)
    shutil.rmtree(home.runs), shutil.rmtree(home.traces)

    suite.run(parrot(), baseline="main", repeat=2)

    for report in (cli("cost"), cli("dashboard", "spend")):
        assert "$6.00" in report.stdout and "$12" not in report.stdout


@pytest.mark.parametrize("needs_deps", [False, True])
def test_a_resume_takes_back_the_scores_of_a_scorer_that_has_changed(needs_deps):
    agent, deps = wrong(), (lambda case: False) if needs_deps else None
    Eval("trees", CASES, {"right": lambda trial: True}, deps=deps).run(agent)

    fixed = Eval("trees", CASES, {"right": lambda trial: bool(trial.deps)}, deps=deps)
    report = fixed.run(agent, resume=True)

    assert (report.groups[0].mean, report.passed) == ((None, False) if needs_deps else (0, True))
    assert len(agent.model.requests) == 3
    assert fixed.run(agent, resume=True, rerun=True).groups[0].mean == 0


SCORERS = """
import os
from harness.evals import contains

RIGHT, WORD = ["No."], os.environ["WORD"]

def is_right(answer):
    return answer in RIGHT

def by_helper(trial):
    return is_right(trial.output)

def by_constant(trial):
    return WORD in trial.output

def given(word):
    return lambda trial: word in trial.output

scorers = {"helper": by_helper, "constant": by_constant, "closure": given(WORD), "shipped": contains(WORD)}
"""


@pytest.mark.parametrize(
    ("source", "word", "means"),
    [(SCORERS.replace("No.", "Yes."), "No", [0, 1, 1, 1]), (SCORERS, "Yes", [1, 0, 0, 0])],
    ids=["in its file", "in what it was given"],
)
def test_a_resume_notices_a_fix_that_lies_outside_the_scorer(tmp_path, monkeypatch, source, word, means):
    def suite(file, source, word):
        monkeypatch.setenv("WORD", word)
        (tmp_path / file).write_text(source)
        return Eval("trees", CASES, runpy.run_path(str(tmp_path / file))["scorers"])

    agent = wrong()
    assert [group.mean for group in suite("before.py", SCORERS, "No").run(agent).groups] == [1, 1, 1, 1]
    assert [group.mean for group in suite("after.py", source, word).run(agent, resume=True).groups] == means


@pytest.mark.parametrize("has_deps", [False, True])
def test_a_resume_does_not_send_a_trials_mail_again(has_deps):
    sent, after_mail = [], [Fault(529)]
    mail = tool(lambda: sent.append("mail"), name="mail")
    agent = parrot(lambda prompt: call("mail") if prompt == "Go" else after_mail[0], tools=[mail])
    suite = Eval("mail", [Case("one", "Go", expected="Sent")], [contains], deps=(lambda case: []) if has_deps else None)
    assert not suite.run(agent).passed

    after_mail[0] = "Sent."
    report = suite.run(agent, resume=True)

    assert (report.passed, sent) == (not has_deps, ["mail"])
    assert ("--rerun" in report.checks[-1].message) == has_deps


def test_only_one_process_resumes_an_execution():
    began, may_end, moves = threading.Event(), threading.Event(), [Fault(529)]

    def slow(trial) -> bool:
        began.set()
        return may_end.wait(30)

    suite, agent = Eval("trees", CASES, [slow]), parrot(lambda prompt: moves[0])
    suite.run(agent)
    moves[0] = None
    with ThreadPoolExecutor() as pool:
        first = pool.submit(suite.run, agent, resume=True)
        began.wait(30)
        with pytest.raises(SetupError, match="still running"):
            suite.run(agent, resume=True)
        may_end.set()
    assert (first.result().passed, len(agent.model.requests)) == (True, 6)


def test_reports_and_case_names_take_the_runs_masks(home, tmp_path):
    def breaks(trial):
        raise ValueError(trial.output)

    (cases := tmp_path / "cases.csv").write_text(f"prompt\nPlease charge my own card {CARD} today\n")
    report = Eval("cards", cases, [breaks]).run(parrot(mask=[r"\d{16}"]))
    write_junit_of(report, home.root / "junit.xml")
    append_markdown(report, home.root / "summary.md")
    (home.root / "report.json").write_text(json.dumps(as_json(report), default=str))
    harness.connect().close()

    assert "Please charge" in (home.root / "junit.xml").read_text()
    assert [path for path in home.root.rglob("*") if path.is_file() and CARD[:8].encode() in path.read_bytes()] == []


@pytest.mark.parametrize("gate", [{"baseline": "main"}, {"minimum": {"contains": 0.5}}])
def test_a_resume_is_held_to_the_gate_of_its_execution(gate):
    suite, agent = Eval("trees", CASES, [contains]), wrong()
    suite.run(parrot(), variant="main", repeat=2)
    assert not suite.run(agent, variant="main", repeat=2, **gate).passed
    assert not suite.run(agent, variant="main", resume=True).passed
    assert not suite.run(agent, variant="main", repeat=2, baseline="main").passed


def test_a_simulated_users_runs_take_the_agents_masks(home):
    user = parrot(lambda prompt: "Thanks.")
    case = Case(
        "card", f"I have {CARD}", expected="have", user=lambda trial: user.run(trial.output).output, max_turns=2
    )
    Eval("cards", [case], [contains]).run(parrot(mask=[CARD]))
    assert len(user.model.requests) == 1
    assert not any(CARD in path.read_text() for path in home.runs.glob("*.jsonl"))
