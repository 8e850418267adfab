"""Pruning takes all of a customer's text, and neither the only copy of a run nor what it cost."""

import shutil
import signal
import subprocess
import sys

import harness
from harness import Price, shipping, tool
from harness.evals import Case, Eval
from harness.testing import Reply, call
from tests.scenes import scripted

DOLLAR = {"input_tokens": 1_000_000, "output_tokens": 0}
KILLED = """
import os
from harness import Agent, tool
from harness.testing import ScriptedModel, call
Agent(ScriptedModel([call("die")]), tools=[tool(lambda: os.kill(os.getpid(), 9), name="die")]).run("A last word")
"""


def holding(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def spend(grouping):
    with harness.connect() as db:
        return dict(db.execute("select key, cost_usd from cost_by(?)", [grouping]).fetchall())


def test_a_customers_text_goes_from_every_file_and_the_amounts_stay(home, cli, monkeypatch):
    monkeypatch.setenv("HARNESS_SEAL_KEY", "k" * 32)
    helper = scripted(lambda body: Reply("Fine.", usage=DOLLAR), price=Price(1, 0), name="helper")
    ask = tool(lambda: helper.run("Zanzibar", tags={"customer": "none"}).output, name="ask")
    agent = scripted(call("ask"), Reply("Done.", usage=DOLLAR), tools=[ask], price=Price(1, 0), mask=["hunter2"])
    run = agent.run("Zanzibar hunter2", tags={"customer": "acme"})
    Eval("review", [Case("any", "x")], {"ok": lambda trial: bool(helper.run("Zanzibar?").output)}).score([run.id])
    helper.run("Hello", tags={"customer": "globex"})
    before = [spend(grouping) for grouping in ("total", "day", "model", "agent")]

    assert "Removed 3 runs" in cli("prune", "--tag", "customer=acme").stdout

    assert [holding(home.root, text) for text in ("Zanzibar", "acme")] == [[], []]
    assert list(home.sealed.glob("*")) == []
    assert [spend(grouping) for grouping in ("total", "day", "model", "agent")] == before
    assert spend("tag:customer").keys() == {"globex", "(pruned)"}


def test_a_killed_run_is_shipped_by_the_next_flush(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_SHIP_TO", str(tmp_path))
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
    assert shipping.flush() and holding(tmp_path, "A last word")


def test_what_was_written_with_shipping_off_is_shipped_before_it_is_pruned(tmp_path, monkeypatch, cli):
    run = scripted("Hi.").run("Only copy", tags={"env": "prod"})
    harness.score(run, "ok", True, comment="Only score")
    monkeypatch.setenv("HARNESS_SHIP_TO", str(tmp_path))

    assert "not yet shipped" in cli("prune", "--tag", "env=prod", "--dry-run").stdout
    assert "Removed 1 run" in cli("prune", "--tag", "env=prod").stdout
    assert holding(tmp_path, "Only copy") and holding(tmp_path, "Only score")


def test_a_query_sees_an_edit_in_place_at_once():
    run = scripted("Hi.").run("Zanzibar")
    harness.connect().close()
    with run.cassette.open("r+b") as file:
        edited = file.read().replace(b"Zanzibar", b"Anywhere")
        file.seek(0)
        file.write(edited)
    with harness.connect() as db:
        assert db.sql("select prompt from runs").fetchall() == [("Anywhere",)]


def test_an_older_copy_of_a_pruned_run_hides_none_of_its_spend(cli, tmp_path):
    pay = tool(lambda: "Paid.", name="pay", approval=True)
    agent = scripted(Reply(call("pay"), usage=DOLLAR), Reply("Done.", usage=DOLLAR), tools=[pay], price=Price(1, 0))
    run = agent.run("Pay", tags={"customer": "acme"})
    older = shutil.copy(run.cassette, tmp_path)
    agent.resume(run, approve=True)

    for command in (["prune", "--tag", "customer=acme"], ["import", older]):
        assert cli(*command).exit_code == 0
        with harness.connect() as db:
            assert db.sql("select sum(cost_usd) from cost_by('model')").fetchall() == [(2,)]
