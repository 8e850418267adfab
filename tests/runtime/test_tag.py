import json
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import harness
from harness import Price, SetupError
from harness.core.errors import MaskedText
from harness.core.home import Home
from harness.evals import recorded_cases
from harness.shipping.shipper import flush
from harness.store.database import export_parquet
from harness.store.fetch import fetch
from harness.testing import call
from tests.scenes import replays, scripted
from tests.store.made import ask, store

FROZEN = Path(__file__).parents[1] / "cassette" / "frozen" / "tags"
EMAIL = r"\w+@example\.com"


def printed(cli, *arguments):
    return json.loads(cli(*arguments, "--format", "json").stdout)


def files_with(home, text):
    return [path for path in home.root.rglob("*") if path.is_file() and text in path.read_bytes()]


def test_tags_reach_every_reader_and_survive_a_rebuild_with_the_cassette_unchanged(home, cli):
    agent = scripted("One.", "Two.", price=Price(1, 5))
    run, other = agent.run("Go", tags={"customer": "acne", "draft": 1, "env": "prod"}), agent.run("Go")
    recorded, wanted = run.cassette.read_bytes(), {"customer": "acme", "env": "prod", "ticket": "7"}
    assert ask(home, "SELECT count(tagged_at) FROM runs") == [(0,)]
    harness.tag(run, {"customer": "acme", "draft": None, "ticket": 7, "absent": None})
    assert run.tags == harness.load(run.id).tags == printed(cli, "show", run.id)["tags"] == wanted
    assert (run.cassette.read_bytes(), other.tags, run.scores) == (recorded, {}, {})
    for _ in range(2):
        assert ask(home, "SELECT tags, scored_at FROM runs WHERE tagged_at IS NOT NULL") == [(wanted, None)]
        home.database.unlink()
    assert [row["run_id"] for row in printed(cli, "runs", "--tag", "customer=acme")] == [run.id]
    by_customer = cli("cost", "--by", "tag:customer").stdout
    assert "acme" in by_customer and "acne" not in by_customer
    assert [case.metadata["tags"] for case in recorded_cases(tags={"ticket": "7"})] == [wanted]
    harness.tag(replays(agent, run), {"draft": 2})
    harness.tag(harness.replay_run(run.id), {"draft": 3})
    assert run.tags["draft"] == "2"


def test_the_command_tags_one_turn_or_the_whole_conversation(cli):
    agent = scripted("One.", "Two.")
    first = agent.run("Go", tags={"a": "1"})
    second = agent.run("Again", after=first)
    assert cli("tag", "last", "b=x=y", "--remove", "a").stdout == f"Run {second.id}: b=x=y\n"
    assert printed(cli, "tag", first.id, "c=3", "--whole") == [
        {"run_id": first.id, "tags": {"a": "1", "c": "3"}},
        {"run_id": second.id, "tags": {"b": "x=y", "c": "3"}},
    ]
    for bad in (["b"], ["b="], ["b=1", "b=2"], ["b=1", "--remove", "b"], ["--remove", "eval.case"]):
        assert cli("tag", "last", *bad).exit_code == 2
    assert cli("tag", "last").stdout == f"Run {second.id}: b=x=y, c=3\n"


def test_the_runs_that_its_tools_started_follow_but_keep_tags_of_their_own(home):
    def ask_another(tags: dict[str, str]) -> str:
        return scripted("Yes.").run("Is it?", tags=tags).output

    moves = call("ask_another", tags={}), call("ask_another", tags={"customer": "own"}), "Done."
    run = scripted(*moves, tools=[ask_another]).run("Go", tags={"customer": "acne"})
    harness.tag(run, {"customer": "acme", "plan": "pro"})
    tagged = ask(home, "SELECT tags['customer'], tags['plan'] FROM runs ORDER BY started_at")
    assert tagged == [("acme", "pro"), ("acme", "pro"), ("own", "pro")]


def test_the_runs_masks_apply_and_without_them_nothing_is_stored(home, cli):
    run = scripted("Done.", mask=[EMAIL]).run("Go", tags={"draft": "yes"})
    command = [sys.executable, "-m", "harness", "tag", run.id]
    refused = subprocess.run([*command, "user=ann@example.com"], capture_output=True, text=True, check=False)
    assert (refused.returncode, "--agent" in refused.stderr, run.tags) == (2, True, {"draft": "yes"})
    subprocess.run([*command, "--remove", "draft", "--remove", "cy@example.com"], check=True)
    harness.tag(run, {"user": "ann@example.com", "for bob@example.com": "\ud83d"})
    assert list(run.tags) == ["user", "for «masked»"]
    assert [row["run_id"] for row in printed(cli, "runs", "--tag", "user=ann@example.com")] == [run.id]
    assert files_with(home, b"@example") == []


def test_a_masked_turn_refuses_for_the_whole_conversation():
    first = scripted("One.").run("Go")
    scripted("Two.", mask=[lambda text: text.replace("Again", "«masked»")]).run("Again", after=first)
    code = f"import harness; harness.tag({first.id!r}, {{'a': 1}}, whole=True)"
    refused = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert MaskedText.__name__ in refused.stderr and first.tags == {}


@pytest.mark.parametrize(
    ("tags", "said"),
    [(["a"], "a dict"), ({" ": 1}, "lacks a name"), ({"ok": 1, "a": "x" * 1001}, "1,000"), ({"eval.case": 1}, "evals")],
)
def test_bad_tags_are_refused_and_leave_nothing(home, tags, said):
    with pytest.raises(SetupError, match=said):
        harness.tag(store(home, "a"), tags)
    assert not list(home.runs.glob("*.scores"))


def test_tags_are_kept_shipped_and_pruned_with_their_run(home, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_SHIP_TO", str(tmp_path / "bucket"))
    run, laptop = scripted("Done.").run("Go"), Home(tmp_path / "laptop")
    harness.tag(run, {"phone": "555-0100"})
    kept = harness.keep(run, "kept", mask=[r"555-\d+"])
    assert harness.load(kept).tags["phone"].startswith("«masked»")
    cli("import", kept)
    assert flush()
    fetch(laptop, str(tmp_path / "bucket"))
    assert ask(laptop, "SELECT tags FROM runs") == ask(home, "SELECT tags FROM runs") == [({"phone": "555-0100"},)]
    monkeypatch.delenv("HARNESS_SHIP_TO")
    assert cli("prune", "--tag", "phone=555-0100", "--home", laptop.root).exit_code == 0
    assert files_with(laptop, b"555-0100") == []


def test_an_export_takes_the_latest_tags_whichever_home_exports_last(home, tmp_path):
    laptop, lake = Home(tmp_path / "laptop"), str(tmp_path / "lake")
    store(laptop, "a")
    harness.score(store(home, "a"), "ok", True)
    export_parquet(home, lake)
    harness.tag("a", {"customer": "acme"})
    assert [export_parquet(each, lake).runs for each in (home, laptop, home)] == [1, 0, 0]
    assert duckdb.connect().sql(f"SELECT tags FROM '{lake}/runs/*/*.parquet'").fetchall() == [({"customer": "acme"},)]


def test_the_frozen_file_reads_whole_in_any_order(tmp_path):
    cassette = shutil.copytree(FROZEN, tmp_path / "copy") / "tagged.jsonl"
    lines = cassette.with_suffix(".scores").read_bytes().splitlines(keepends=True)
    for order in (lines, lines[::-1] * 2):
        cassette.with_suffix(".scores").write_bytes(b"".join(order))
        run = harness.load(cassette)
        assert (run.tags, run.scores) == ({"env": "prod", "customer": "acme"}, {"resolved": 1})
