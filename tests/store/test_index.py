import os
import random
import shutil
from pathlib import Path

import duckdb
import pytest
from msgspec import structs

from harness import events as ev
from harness.cassette.writer import Writer, save
from harness.core.home import Home
from harness.store import batch, indexer, schema
from harness.store.database import connect, refresh
from harness.store.queries import problems
from tests.scenes import scripted
from tests.store.made import CALL_USD, NOON, ask, contents, events_of, store

RELEASED = Path(__file__).parents[1] / "cassette" / "frozen" / "0762a95"


def test_an_empty_home_has_empty_tables(home):
    assert ask(home, "SELECT count(*) FROM runs JOIN spans USING (run_id)") == [(0,)]


def test_a_refreshed_run_is_there_for_any_client(home):
    store(home, "a", calls=2, tags={"customer": "acme"})
    refresh(home)
    with duckdb.connect(home.database) as db:
        found = db.sql("SELECT run_id, steps, cost_usd, tags['customer'], epoch(started_at), cassette FROM runs")
        assert found.fetchall() == [("a", 2, 2 * CALL_USD, "acme", NOON, str(home.cassette("a")))]


def test_only_what_changed_is_read(home, files_read):
    for run_id in "abc":
        store(home, run_id)
    refresh(home)
    store(home, "d")
    with Writer(home.cassette("a")) as writer:
        for event in events_of("a2", conversation_id="a"):
            writer.write(event)
    home.cassette("b").unlink()
    refresh(home)
    assert ask(home, "SELECT run_id, conversation_id FROM runs ORDER BY 1") == [
        ("a", "a"), ("a2", "a"), ("c", "c"), ("d", "d")
    ]  # fmt: skip
    assert files_read == ["a", "b", "c", "a", "d"]


def test_a_renamed_or_swapped_cassette_is_noticed(home):
    refresh(home), store(home, "a"), refresh(home)
    renamed = home.cassette("a").rename(home.cassette("z"))
    assert ask(home, "SELECT cassette FROM runs") == [(str(renamed),)]
    renamed.unlink(), store(home, "b")
    assert ask(home, "SELECT run_id FROM runs") == [("b",)]


def test_a_run_whose_writer_dies_stops_being_running_though_its_file_is_unchanged(home):
    with Writer(store(home, "a", status=None)):
        assert ask(home, "SELECT status FROM runs") == [("running",)]
    assert ask(home, "SELECT status, reason FROM runs") == [("interrupted", "killed")]


def test_kept_cassettes_are_not_spend(home):
    save(home.kept / "golden.jsonl", events_of("a"))
    assert ask(home, "SELECT count(*) FROM runs") == [(0,)]


def test_what_a_fork_copied_is_not_spend(home):
    events = events_of("fork", calls=2, parent_run_id="a")
    for event in events[1:5]:
        event.copied = True
    save(home.cassette("fork"), events)
    assert ask(home, "SELECT steps, model_calls, tool_calls, cost_usd FROM runs") == [(2, 1, 0, CALL_USD)]
    assert ask(home, "SELECT step FROM model_calls") == [(2,)]
    assert ask(home, "SELECT count(*) FILTER (copied), count(*) FROM spans") == [(2, 4)]


def test_the_fullest_copy_of_a_run_counts_and_the_other_takes_over_when_it_goes(home):
    save(home.cassette("backup"), events_of("a", calls=1, status=None))
    refresh(home)
    store(home, "a", calls=3)
    assert ask(home, "SELECT status, model_calls FROM runs") == [("completed", 3)]
    home.cassette("a").unlink()
    assert ask(home, "SELECT status, model_calls FROM runs") == [("interrupted", 1)]


def test_an_attempt_in_two_runs_is_charged_to_the_first(home):
    store(home, "later", at=NOON + 60, calls=3, attempts="same")
    refresh(home)
    store(home, "first", calls=2, attempts="same")
    for table in ("runs", "model_calls", "cost_items"):
        spend = ask(home, f"SELECT run_id, round(sum(cost_usd), 9) FROM {table} GROUP BY 1 ORDER BY 1")
        assert spend == [("first", 2 * CALL_USD), ("later", CALL_USD)]


def test_any_order_of_changes_gives_what_a_rebuild_gives(home, monkeypatch):
    monkeypatch.setattr(batch, "MAX_WORKERS", 1)
    monkeypatch.setattr(indexer, "BATCH_BYTES", 3000)
    chance = random.Random(7)
    for change in range(24):
        path, run_ids = home.cassette(chance.choice("pqrst")), chance.sample("abcde", chance.randint(0, 2))
        runs = [
            events_of(i, calls=chance.randint(1, 3), attempts=f"{chance.choice('xy')}{n}")
            for n, i in enumerate(run_ids)
        ]
        save(path, (event for run in runs for event in run)) if runs else path.unlink(missing_ok=True)
        if change % 3 == 0:
            refresh(home)
    incremental = contents(home)
    home.database.unlink()
    assert incremental[0] and incremental == contents(home)


def test_a_price_added_later_fills_in_only_what_had_none(home, files_read):
    store(home, "paid")
    store(home, "unknown", priced=False)
    costs = "SELECT cost_usd, unpriced_calls FROM runs ORDER BY run_id"
    assert ask(home, costs) == [(CALL_USD, 0), (None, 1)]
    for rate, cost in ((5, 0.0055), (50, 0.055)):
        home.prices.write_text(f"[small]\ninput = {rate}\noutput = {rate}\n")
        assert ask(home, costs) == [(CALL_USD, 0), (cost, 0)]
    assert ask(home, "SELECT sum(cost_usd) FROM cost_items WHERE run_id = 'unknown'") == [(pytest.approx(0.055),)]
    assert files_read.count("paid") == 1


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (b'"model_replied",', b'"model_replied"', "damaged at line 4"),
        (b'"format":1', b'"format":99', "has format 99"),
        (b'"input":1000', b'"input":' + b"9" * 19, "fits no column"),
    ],
)
def test_a_bad_cassette_is_named_and_the_rest_index(home, caplog, old, new, said):
    _, bad, _ = (store(home, run_id) for run_id in "abc")
    good = bad.read_bytes()
    bad.write_bytes(good.replace(old, new))
    assert ask(home, "SELECT run_id FROM runs ORDER BY 1") == [("a",), ("c",)]
    assert str(bad) in caplog.text and said in caplog.text
    bad.write_bytes(good)
    with connect(home) as db:
        assert (problems(db), db.sql("SELECT count(*) FROM runs").fetchall()) == ([], [(3,)])


def test_a_cassette_whose_name_is_not_text_is_named_and_the_rest_index(home, caplog):
    store(home, "a")
    store(home, "b").rename(home.runs / os.fsdecode(b"caf\xe9.jsonl"))
    assert ask(home, "SELECT run_id FROM runs") == [("a",)]
    assert "caf\\udce9.jsonl" in caplog.text


def test_a_changed_schema_rebuilds_the_index(home, files_read, monkeypatch):
    store(home, "a")
    refresh(home)
    sql = schema.sql
    monkeypatch.setattr(
        schema, "sql", lambda name: sql(name) + "\nCREATE TABLE extra (n INT);" * (name == "bookkeeping")
    )
    assert ask(home, "SELECT count(*) FROM runs LEFT JOIN extra ON true") == [(1,)]
    assert files_read == ["a", "a"]


def test_a_moved_home_names_its_own_cassettes(home, tmp_path_factory):
    store(home, "a")
    refresh(home)
    moved = Home(shutil.copytree(home.root, tmp_path_factory.mktemp("to") / "it's [here]"))
    assert ask(moved, "SELECT cassette FROM runs") == [(str(moved.cassette("a")),)]


def test_decisions_show_with_their_place(home):
    events = events_of("a", calls=2)
    decisions = [
        ev.ToolsListed("files", []),
        ev.ApprovalAsked(events[3].call, at="1.1"),
        ev.ApprovalDecided(False, "Not today", at="1.1"),
        ev.AgentStarted("helper", "Help", at="1.1"),
        ev.Compacted("window", 2, False, 900, 400, at="1.1.3"),
        ev.LimitHit("steps", "Too many", at="2"),
    ]
    for event in decisions:
        event.run_id = "a"
    save(home.cassette("a"), [*events[:4], *decisions, *events[4:]])
    assert ask(home, "SELECT type, name, agent, step, path, data->>'approved' FROM events ORDER BY seq") == [
        ("tools_listed", "files", "clerk", None, "", None),
        ("approval_asked", "look", "clerk", 1, "1.1", None),
        ("approval_decided", "look", "clerk", 1, "1.1", "false"),
        ("compacted", "window", "helper", 3, "1.1.3", None),
        ("limit_hit", "steps", "clerk", 2, "2", None),
    ]


def test_what_a_row_says_of_cut_streams_and_a_clock_that_stepped_back(cli, home):
    names = ("stream-closed", "clock-steps-back")
    cli("import", *(RELEASED / f"{name}.jsonl" for name in names))
    calls = "model_calls JOIN runs USING (run_id) WHERE source LIKE"
    assert ask(home, f"SELECT usage_incomplete, unpriced, unpriced_calls FROM {calls} '%closed%'") == [(True, True, 1)]
    for table in ("runs", "model_calls", "tool_calls", "spans"):
        assert ask(home, f"SELECT min(duration_ms) >= 0 FROM {table}") == [(True,)]


def test_a_lone_surrogate_spoils_no_row_and_is_found_as_it_was_given(cli, home):
    run = scripted("Done.").run("Go \ud83d", tags={"who\ud83d": "x\ud83d"})
    assert ask(home, "SELECT status, tags FROM runs") == [("completed", {"who\ufffd": "x\ufffd"})]
    assert run.id in cli("runs", "--tag", "who\ud83d=x\ud83d", "--search", "\ud83d").stdout


def test_a_providers_own_tools_and_a_programs_later_turns_can_be_found(cli, home):
    events = events_of("a", calls=2, foreign=True)
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "ferries"}}
    failure = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
    events[2].message = {"role": "assistant", "content": [search]}
    events[2].message["content"].append({"type": "web_search_tool_result", "tool_use_id": "s1", "content": failure})
    events[5].history = events[5].history.extend([{"role": "user", "content": "And to Bergen?"}])
    events[5].url = "https://api.anthropic.com/v1/messages"  # as every request of another program has
    events[6].charges = [structs.replace(events[6].charges[0], stated_usd=CALL_USD)]
    save(home.cassette("a"), events)
    assert ask(home, "SELECT tool, input->>'query', is_error FROM server_tool_calls") == [
        ("web_search", "ferries", True)
    ]
    assert ask(home, "SELECT cost_stated FROM model_calls ORDER BY seq") == [(False,), (True,)]
    assert all("Question a" in cli("runs", "--search", word).stdout for word in ("bergen", "web_search"))
