"""A program that holds two conversations, of which the first has two turns."""

import json
import sys

import pytest
import yaml

import harness
from harness import shipping
from harness.cassette.locate import captured_with, locate
from harness.cassette.reader import read
from harness.core.home import Home
from harness.testing import ScriptedModel

PROGRAM = """
import json, os, sys, urllib.request

def say(messages, text, user):
    messages.append({"role": "user", "content": text})
    while True:
        params = {"model": "claude-sonnet-4-5", "system": sys.argv[1], "metadata": {"user_id": user}}
        body = json.dumps(params | {"messages": messages}).encode()
        reply = json.load(urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body))
        messages.append({"role": "assistant", "content": reply["content"]})
        if (use := reply["content"][0])["type"] != "tool_use":
            return
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": "Sunny in " + use["input"]["city"]}
        messages.append({"role": "user", "content": [result]})

ann, bo = [], []
say(ann, "Weather in Oslo?", "ann")
say(bo, "Weather in Lima?", "bo")
say(ann, "Weather in Pune?", "ann")
sys.exit(3)
"""


def program(system="Be brief."):
    return ["--", sys.executable, "-c", PROGRAM, system]


@pytest.fixture
def runs(cli, last_run):
    said = cli("record", *program()).stderr
    assert f"Recorded {last_run().id}: failed (exit_status), 6 model calls" in said
    assert "3 turns of 2 conversations" in said
    return captured_with(last_run())


def test_each_turn_is_a_run_and_the_last_has_the_exit_status(runs):
    oslo, lima, _ = runs
    assert [(run.conversation_id, run.started.after_run_id, run.steps, run.status) for run in runs] == [
        (oslo.id, None, 2, "completed"),
        (lima.id, None, 2, "completed"),
        (oslo.id, oslo.id, 2, "failed"),
    ]
    assert [run.started.prompt for run in runs] == [f"Weather in {city}?" for city in ("Oslo", "Lima", "Pune")]


def test_cost_by_the_user_that_requests_name_outlasts_vcrpy_and_shipping(runs, cli, tmp_path, monkeypatch):
    def calls_by_user(*options):
        found = cli("sql", "SELECT key, calls FROM cost_by('tag:user') ORDER BY key", "--format", "csv", *options)
        return found.stdout.split()[1:]

    cli("export", "last", "--vcr", tmp_path / "all.yaml")
    monkeypatch.setenv("HARNESS_SHIP_TO", str(bucket := tmp_path / "bucket"))
    cli("import", tmp_path / "all.yaml", "--home", tmp_path / "near")
    assert shipping.flush()
    cli("import", bucket.as_uri(), "--home", tmp_path / "far")
    assert (
        calls_by_user("--home", tmp_path / "far")
        == calls_by_user("--home", runs[0].path.parents[2])
        == ["ann,4", "bo,2"]
    )


def test_any_id_replays_keeps_and_exports_them_all(runs, cli, home, tmp_path):
    lima = runs[1].id
    assert "Replayed 6 model calls" in cli("replay", lima, "--live-tools", "all", *program()).stderr
    assert f"in run {runs[0].id}" in cli("replay", lima, "--live-tools", "all", *program("Be long.")).stderr
    cli("export", lima, "--vcr", tmp_path / "all.yaml")
    assert len(yaml.safe_load((tmp_path / "all.yaml").read_text())["interactions"]) == 6

    kept = harness.keep(lima, "all")
    assert [run.id for run in read(kept).runs] == [run.id for run in runs]
    cli("import", kept, "--home", tmp_path / "other")
    assert len(captured_with(locate(lima, Home(tmp_path / "other")))) == 3


@pytest.mark.parametrize(("at", "live"), [("1", 2), ("2", 1)])
def test_a_fork_of_a_later_turn_copies_all_that_was_sent_before_it(runs, cli, upstream, last_run, at, live):
    cli("fork", "last", "--at", at, "--live-tools", "all", *program("Be kind."))
    assert [body["system"] for _, body in upstream.seen[6:]] == ["Be kind."] * live
    forked = [(run.started.parent_run_id, run.started.forked_at) for run in captured_with(last_run())]
    assert forked == [(runs[0].id, "3"), (runs[1].id, "3"), (runs[2].id, at)]


def test_pruning_leaves_nothing_of_them(runs, cli, home):
    removed = json.loads(cli("prune", "--older-than", "2999-01-01", "--format", "json").stdout)["removed"]
    assert (removed, list(home.runs.glob("?*.*"))) == ([run.id for run in runs], [])


def test_our_loop_forks_a_programs_turn_and_goes_on_from_one(runs):
    fork = harness.Agent(ScriptedModel(["Take a hat."])).fork(runs[2].id, at=2)
    later = harness.Agent(ScriptedModel(["Tomorrow too."])).run("And then?", after=runs[1].id)
    assert (fork.output, len(fork.messages), "Sunny in Pune" in str(fork.messages[6])) == ("Take a hat.", 8, True)
    assert (later.conversation_id, len(later.messages)) == (runs[1].id, 6)
    assert len(captured_with(runs[0])) == 3
