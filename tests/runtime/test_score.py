import json
import math
import subprocess
import sys
import time
from decimal import Decimal

import pytest

import harness
from harness import CassetteError, SetupError
from harness.cassette.scores import ScoreRecord
from harness.cassette.scores_file import scores_of
from harness.runtime.run import recording_of
from harness.runtime.score import add_score
from harness.testing import call
from tests.scenes import scripted
from tests.store.made import ask, store


@pytest.fixture
def run():
    agent = scripted(call("echo", text="Hello"), "Done.", mask=[r"\w+@example\.com"])
    yield agent.run("Go")  # a score by the run's id takes its masks from the agent, which must stay alive


def test_a_runs_value_is_the_mean_of_each_scorers_latest_and_survives_a_rebuild(run, home):
    recorded = run.cassette.read_bytes()
    harness.score(run, "resolved", True, who="ann")
    harness.score(run.id, "resolved", True, who=7)
    assert ask(home, "SELECT value, passed FROM run_scores") == [(1, True)]
    harness.score("last", "resolved", False, who="ann", comment="Wrong cabin.", at="1.1")
    harness.score(run, "tone", Decimal("0.25"))
    assert run.scores == harness.load(run.id).scores == {"resolved": 0.5, "tone": 0.25}
    assert run.cassette.read_bytes() == recorded
    for _ in range(2):
        assert ask(home, "SELECT name, value, passed, comment, scored_by, path FROM scores ORDER BY scored_at") == [
            ("resolved", 1, True, None, "7", None),
            ("resolved", 0, False, "Wrong cabin.", "ann", "1.1"),
            ("tone", 0.25, None, None, None, None),
        ]
        assert ask(home, "SELECT value, passed FROM run_scores ORDER BY name") == [(0.5, False), (0.25, None)]
        home.database.unlink()
    logged = [json.loads(line) for line in (home.logs / f"{run.id}.jsonl").read_text().splitlines()]
    assert sum(line["event"] == "score" for line in logged) == 4


def test_findings_in_the_index_follow_the_scores(run, home):
    for passed in (False, True):
        harness.score(run, "resolved", passed)
        assert ask(home, "SELECT count(*) FROM findings WHERE cause = 'failed_score'") == [(not passed,)]


def test_an_unscored_run_says_why_and_is_no_zero(run, home):
    add_score(recording_of(run), ScoreRecord(name="polite", comment="The judge was down."), home)
    assert (run.scores, ask(home, "FROM scores")) == ({}, [])
    assert ask(home, "SELECT value, passed, unscored FROM run_scores") == [(None, None, "The judge was down.")]


def test_the_runs_masks_apply_and_masked_people_stay_apart(run, home):
    for who, value in (("ann", 0), ("bob", 1), ("ann", 0.5)):
        harness.score(run, "tone", value, who=f"{who}@example.com", comment="Ask cy@example.com \ud83d")
    assert run.scores == {"tone": 0.75}
    assert [path for path in home.root.rglob("*") if path.is_file() and b"@example" in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("name", "value", "options", "said"),
    [
        ("x", math.nan, {}, "finite number"),
        ("x", 10**400, {}, "finite number"),
        ("x", "yes", {}, "must be a number"),
        ("x", None, {}, "must be a number"),
        ("x", True, {"passed": False}, "contradicts"),
        (" ", 1, {}, "needs a name"),
        ("x", 1, {"at": "9.1"}, "no step or call '9.1'"),
        ("x", 1, {"comment": "x" * 100_001}, "at most 100,000"),
    ],
    ids=lambda value: f"{value!r:.12}",
)
def test_a_bad_score_is_refused_and_leaves_nothing(home, name, value, options, said):
    with pytest.raises(SetupError, match=said):
        harness.score(store(home, "a"), name, value, **options)
    assert not list(home.runs.glob("*.scores"))


def test_an_unknown_or_pruned_run_is_refused(run):
    run.cassette.unlink()
    for gone in (run, run.id):
        with pytest.raises(CassetteError, match=run.id):
            harness.score(gone, "x", 1)


def test_a_later_score_wins_though_the_clock_stepped_back(run, monkeypatch):
    for value in (1, 2, 3):
        monkeypatch.setattr(time, "time", lambda value=value: 1.8e9 - 100 * value)
        harness.score(run, "x", value)
    assert run.scores == {"x": 3}


def test_a_replay_scores_nothing(run):
    harness.score(harness.replay_run(run.id), "x", 1)
    assert run.scores == {}


def test_scores_are_kept_and_imported_and_a_masked_copy_is_no_new_scorer(home, cli, tmp_path):
    agent = scripted("One.", "Two.")
    second = agent.run("Again", after=agent.run("Go"))
    harness.score(second, "ok", False, comment="Call 555-0100", who="555-0101")
    kept = harness.keep(second, "bad", mask=[r"555-\d+"])
    assert scores_of(recording_of("bad"))["ok"].comment == "Call «masked»"
    harness.score("bad", "tone", 1)
    assert second.scores == harness.load("bad").scores == {"ok": 0, "tone": 1}
    cli("import", kept)
    assert ask(home, "SELECT scored_by FROM scores WHERE name = 'ok'") == [("555-0101",)]
    assert "Added 2 scores." in cli("import", kept, "--home", tmp_path).stderr
    assert harness.load(second.id).scores == {"ok": 0, "tone": 1}


def test_sixteen_processes_scoring_at_once_lose_nothing(home):
    code = """
import os, harness
harness.score("a", "first", 1)
for process in range(16):
    if not os.fork():
        for number in range(10):
            harness.score("a", f"s{number}", process, who=process, comment="x" * 20_000)
        os._exit(0)
assert not any(os.wait()[1] for _ in range(16))
"""
    store(home, "a")
    subprocess.run([sys.executable, "-c", code], check=True)
    assert ask(home, "SELECT DISTINCT value, scorers FROM run_scores WHERE name <> 'first'") == [(7.5, 16)]
    assert ask(home, "SELECT count(*) FROM scores") == [(161,)]


def test_the_command(cli, home):
    store(home, "a")
    assert cli("score", "a", "ok", "FALSE", "--who", "ann", "--at", "1").stderr == "Run a: ok failed.\n"
    assert cli("score", "a", "ok", "-1").stderr == "Run a: ok -0.5 failed, the mean of 2 scorers.\n"
    printed = json.loads(cli("score", "a", "ok", "3", "--format", "json").stdout)
    assert [printed[key] for key in ("run_id", "name", "value", "passed")] == ["a", "ok", 1.5, False]
    assert [cli("score", "a", "ok", bad).exit_code for bad in ("good", "nan", "0,5")] == [2, 2, 2]
