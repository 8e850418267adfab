"""In a large home a query looks at few files, and still finds what changed."""

import shutil

import pytest

import harness
from harness.cassette.writer import Writer
from harness.store import folder, watch
from harness.store.database import refresh
from tests.store.made import ask, continued, events_of, store

RUNS = "SELECT list(run_id || ':' || steps ORDER BY run_id) FROM runs"


@pytest.fixture(autouse=True)
def sweeps(home, monkeypatch):
    """How often every file was looked at, since the home became large."""
    monkeypatch.setattr(watch, "LARGE_HOME", 2)
    store(home, "a"), store(home, "b")
    refresh(home), refresh(home)
    made, stamps = [], folder.stamps
    monkeypatch.setattr(folder, "stamps", lambda home: made.append(1) or stamps(home))
    return made


def test_files_that_come_go_grow_or_are_replaced_need_no_sweep(home, sweeps, tmp_path):
    store(home, "c").rename(tmp_path / "c.jsonl")
    shutil.copy(tmp_path / "c.jsonl", home.runs)
    continued(home, "a2")
    assert ask(home, RUNS) == [(["a:1", "a2:1", "b:1", "c:1"],)]
    store(home, "b", calls=2), home.cassette("c").unlink()
    assert ask(home, RUNS) == [(["a:1", "a2:1", "b:2"],)]
    for value in (1, 2):
        token = watch.change_token(home)
        harness.score("b", "tone", value)
        assert watch.change_token(home) != token
        assert ask(home, "SELECT value FROM scores") == [(value,)]
    assert not sweeps


def test_an_unchanged_folder_is_not_even_listed_but_a_running_run_is_followed(home, monkeypatch):
    monkeypatch.setattr(watch, "_CLOCK_TICK_NS", -(10**9))
    events = events_of("c", calls=2)
    with Writer(home.cassette("c")) as writer:
        writer.write(events[0]), writer.write(events[1])
        assert ask(home, "SELECT in_flight, unpriced FROM model_calls WHERE run_id = 'c'") == [(True, False)]
        monkeypatch.setattr(folder, "inodes", None)
        for event in events[2:6]:
            writer.write(event)
        assert ask(home, RUNS) == [(["a:1", "b:1", "c:2"],)]
    assert ask(home, "SELECT unpriced FROM model_calls WHERE run_id = 'c' AND step = 2") == [(True,)]


def test_an_edit_in_place_is_found_by_the_next_sweep(home, monkeypatch):
    home.cassette("a").write_bytes(home.cassette("a").read_bytes().replace(b"clerk", b"porter"))
    monkeypatch.setattr(watch, "SWEEP_SECONDS", 0)
    assert ask(home, "SELECT agent FROM runs WHERE run_id = 'a'") == [("porter",)]
