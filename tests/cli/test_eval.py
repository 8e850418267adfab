import json
import os
import shutil
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import harness
from harness import Agent
from harness.testing import ScriptedModel

PROJECT = """
from harness import Agent
from harness.evals import Case, Eval, contains
from harness.testing import ScriptedModel

good = Agent(ScriptedModel(lambda body: "Yes."))
bad = Agent(ScriptedModel(lambda body: "No."))
CASES = [Case(f"<b>|*{number}", f"Question {number}?", expected="yes") for number in range(7)]
suite = Eval("questions", CASES, [contains(name="right")])
edited = Eval("questions", [Case(case.name, case.prompt, expected="no") for case in CASES], [contains(name="right")])

def brief(trial):
    return len(trial.output) < 5
"""


@pytest.fixture
def evaluate(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "project.py").write_text(PROJECT)
    return lambda agent, *options, suite="project.py:suite": cli(
        "eval", suite, "--agent", f"project.py:{agent}", *options
    )


def test_ci_starts_with_an_empty_home_and_the_committed_baseline(evaluate, home, tmp_path):
    assert evaluate("good", "--variant", "main", "--keep").exit_code == 0
    shutil.copytree(home.kept / "evals", tmp_path / "checkout" / "cassettes" / "evals")
    os.environ["HARNESS_HOME"] = str(tmp_path / "checkout")

    worse = evaluate("bad", "--variant", "pr", "--baseline", "main", "--junit", "out/j.xml", "--markdown", "out/s.md")
    assert (worse.exit_code, worse.stdout.startswith("pr is worse than main on right: -100 points")) == (1, True)
    assert worse.stdout.count("harness why ") == 7
    tests = ElementTree.parse("out/j.xml").findall(".//testcase")
    assert {test.get("name"): len(test) for test in tests} == {"right no worse than main": 1, "every trial scored": 0}
    page = MarkdownIt().enable("table").render((tmp_path / "out/s.md").read_text())
    assert ("questions, pr: failed" in page, "<td>&lt;b&gt;|*0</td>" in page) == (True, True)

    same = evaluate("good", "--variant", "main", "--baseline", "main")
    assert (same.exit_code, "A drop of up to 39.6 points cannot be ruled out" in same.stdout) == (0, True)


def test_baselines_are_no_regression_cassettes_unless_named(evaluate, cli, home):
    evaluate("good", "--keep")
    assert "There are no cassettes" in cli("test").stderr
    assert "1 passed" in cli("test", home.kept / "evals").stderr


def test_the_gates_exit_statuses(evaluate, cli):
    assert evaluate("bad", "--variant", "part", "--case", "<b>|*1", "--min", "right=0.5").exit_code == 1
    report = json.loads(evaluate("bad", "--variant", "main", "--format", "json").stdout)
    assert (report["passed"], report["trials"][0]["scores"]) == (True, {"right": 0})

    runs_before = cli("runs", "--limit", "0").stdout
    for refused, told in (
        (evaluate("good", "--baseline", "typo"), "only: part, main"),
        (evaluate("good", "--baseline", "part"), "no complete execution"),
        (evaluate("good", "--baseline", "main", suite="project.py:edited"), "no case in common"),
        (evaluate("good", "--baseline", "main", "--scorer", "project.py:brief"), "no score called 'brief'"),
        (evaluate("good", "--min", "right=high"), "NAME=NUMBER"),
    ):
        assert (refused.exit_code, told in refused.stderr) == (2, True), refused
    assert cli("runs", "--limit", "0").stdout == runs_before

    better = evaluate("good", "--baseline", "main", "--gate", "right", "--min", "right=1")
    assert (better.exit_code, better.stdout.startswith("scripted is better than main")) == (0, True)


def test_thumbs_down_runs_become_a_suite_and_old_runs_get_new_scores(evaluate, cli, tmp_path):
    agent = Agent(ScriptedModel(lambda body: "Perhaps."))
    harness.score(agent.run("Fine?"), "thumbs", True)
    wrong = agent.run("Really?", after=agent.run("Hello.", tags={"customer": "acme"}))
    harness.score(wrong, "thumbs", False, comment="Vague.")
    agent.run("Bye.", after=wrong)

    printed = cli("cases", "bad.jsonl", "--score", "thumbs=false", "--since", "7d", "--format", "json").stdout
    metadata = {"run_id": wrong.id, "tags": {"customer": "acme"}, "feedback": {"thumbs": "Vague."}}
    case = {"name": wrong.id, "expected": None, "turns": ["Hello.", "Really?"], "metadata": metadata}
    assert json.loads((tmp_path / "bad.jsonl").read_text()) == case
    assert json.loads(printed) == {
        "path": "bad.jsonl",
        "cases": [{"name": wrong.id, "run": None, "at": None} | metadata],
    }
    assert "exists" in cli("cases", "bad.jsonl").stderr

    rescored = cli("rescore", "--scorer", "project.py:brief", "--score", "thumbs", "--format", "json")
    assert json.loads(rescored.stdout) == [{"score": "brief", "scored": 2, "unscored": 0, "mean": 0}]
    assert evaluate("good", "--scorer", "project.py:brief", "--min", "brief=1", suite="bad.jsonl").exit_code == 0
