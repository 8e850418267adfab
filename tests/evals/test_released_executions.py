"""What release 9ccd37e stored: the kept variant `main`, and `half`, whose budget ran out after three of five trials."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import harness
from harness import SetupError
from harness.evals import Eval
from harness.reports.quality.report import quality
from tests.evals.frozen_suite import CASES, agent, persona, suite

FROZEN = Path(__file__).parents[1] / "cassette" / "frozen" / "homes" / "9ccd37e-evals" / "cassettes"


@pytest.fixture
def checkout(home):
    shutil.copytree(FROZEN / "evals", home.kept / "evals")


@pytest.fixture
def used_home(home):
    shutil.copytree(FROZEN, home.kept, dirs_exist_ok=True)


def test_every_case_pairs_with_the_baseline_though_it_is_renamed_and_kept_again(checkout, home):
    renamed = suite([replace(case, name=f"new {case.name}") for case in CASES])
    worse = renamed.run(agent("No."), variant="pr", baseline="main", repeat=2)
    assert (worse.passed, len(worse.comparisons[0].worse), worse.notes) == (False, 5, [])

    assert renamed.run(agent("Yes."), variant="main", baseline="main", repeat=2, keep=True).kept
    shutil.rmtree(home.runs), shutil.rmtree(home.traces)
    assert renamed.run(agent("No."), variant="pr", baseline="main").comparisons[0].cases == 5


@pytest.mark.parametrize("edit", [{"expected": "no"}, {"user": persona("Certain?")}, {"user": lambda trial: ""}])
def test_an_edited_case_does_not_pair(checkout, edit):
    with pytest.raises(SetupError, match="no case in common"):
        suite([replace(case, **edit) for case in CASES]).run(agent("No."), baseline="main", repeat=2)


def test_a_new_execution_pairs_with_a_stored_one_without_a_gate(used_home):
    suite().run(agent("No."), variant="pr")
    with harness.connect() as db:
        comparisons = quality(db, "contains", "variant").comparisons
    assert [each.cases for each in comparisons if {each.a, each.b} == {"main", "pr"}] == [5]


def test_a_resume_runs_only_the_rest_and_only_with_the_same_agent(used_home):
    same = agent("Yes.")
    with pytest.raises(SetupError, match="have changed"):
        suite().run(replace(same, system=lambda ctx: "Be long."), variant="half", resume=True)
    assert (suite().run(same, variant="half", resume=True).passed, len(same.model.requests)) == (True, 4)
    assert (suite().run(same, variant="half", resume=True).passed, len(same.model.requests)) == (True, 4)


def test_stored_trials_find_their_cases_when_they_are_scored_again(used_home):
    with harness.connect() as db:
        runs = db.sql(
            "SELECT run_id FROM runs JOIN scores USING (run_id) WHERE tags['eval.variant'] = 'main'"
        ).fetchall()
    trials = Eval("users", CASES, {"one": lambda trial: 1}).score(run_id for (run_id,) in runs)
    assert {trial.case.name: trial.unscored for trial in trials} == {case.name: {} for case in CASES}
