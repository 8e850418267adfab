"""A run that reached two homes and went on in both."""

import json
import os
import shutil

import pytest

import harness
from harness import Price, tool
from harness.core.home import Home
from harness.shipping import flush
from harness.testing import call
from tests.scenes import scripted
from tests.store.made import ask


@tool(approval=True)
def refund(dollars: int) -> str:
    """Pay it back."""
    return "Paid."


def agent(*moves):
    return scripted(*moves, tools=[refund], price=Price(1, 5))


@pytest.fixture
def waiting(home, cli, tmp_path):
    """A waiting run's id, and a second home that has imported it and is now the current one."""
    run = agent(call("refund", dollars=5)).run("Refund me.")
    assert cli("import", run.cassette, "--home", tmp_path / "second").exit_code == 0
    return run.id, Home(tmp_path / "second")


def move_to(home):
    os.environ["HARNESS_HOME"] = str(home.root)


@pytest.mark.parametrize("route", ["import", "ship", "copy"])
def test_both_branches_count_once_and_the_finished_one_is_loaded(home, cli, waiting, tmp_path, monkeypatch, route):
    run_id, _ = waiting
    shared = harness.load(run_id).cost_usd
    with monkeypatch.context() as patch:
        patch.setenv("HARNESS_SHIP_TO", str(tmp_path / "bucket"))
        theirs = agent("Refunded.").resume(run_id, approve={"1.1": True}, who="bob")
        assert flush()
    move_to(home)
    ours = agent(call("refund", dollars=6), "Unused.").resume(run_id, approve={"1.1": True}, who="ann")
    harness.score(run_id, "ok", False)
    if route == "copy":
        shutil.copy(theirs.cassette, home.runs / f"{run_id} (1).jsonl")
    else:
        source = theirs.cassette if route == "import" else (tmp_path / "bucket").as_uri()
        first, again = (cli("import", source).stderr for _ in range(2))
        assert f"Run {run_id} went on twice" in first and "1 already here" in again
        loaded = harness.load(run_id)
        assert (loaded.output, loaded.scores, harness.load("last").output) == ("Refunded.", {"ok": 0}, "Refunded.")
        assert ask(home, "SELECT value FROM scores") == [(0,)]
    total = pytest.approx(ours.cost_usd + theirs.cost_usd - shared)
    assert ask(home, "SELECT status, model_calls, tool_calls, cost_usd FROM runs") == [("completed", 3, 2, total)]
    for table in ("model_calls", "cost_items", "spans WHERE kind = 'model'"):
        assert ask(home, f"SELECT sum(cost_usd) FROM {table}") == [(total,)]
    assert ask(home, "SELECT who FROM events WHERE type = 'approval_decided' ORDER BY 1") == [("ann",), ("bob",)]
    assert ask(home, "SELECT name FROM events WHERE type = 'warned'") == [("went_on_twice",)]
    removed = json.loads(cli("prune", "--older-than", "2200-01-01", "--format", "json").stdout)["removed"]
    assert (removed, list(home.runs.glob("*.jsonl"))) == ([run_id], [])


def test_a_stale_copy_is_replaced_and_never_comes_back(home, cli, waiting, tmp_path):
    run_id, second = waiting
    stale = shutil.copy(home.cassette(run_id), tmp_path)
    agent("Refunded.").resume(run_id, approve={"1.1": True})
    move_to(home)
    said = [cli("import", source).stderr for source in (second.cassette(run_id), stale)]
    assert "Imported 1 file" in said[0] and "1 already here" in said[1] and "twice" not in "".join(said)
    assert (harness.load(run_id).status, len(list(home.runs.glob("[!.]*")))) == ("completed", 1)


def test_a_tag_that_an_import_cannot_give_is_an_error(home, cli, waiting):
    run_id, second = waiting
    move_to(home)
    result = cli("import", second.cassette(run_id), "--tag", "team=a")
    assert result.exit_code != 0 and "Leave --tag out" in " ".join(result.stderr.split())
