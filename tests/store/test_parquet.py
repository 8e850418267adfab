import shutil
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import harness
from harness.cassette.scores import ScoreRecord
from harness.cassette.writer import Writer
from harness.core.errors import HarnessError
from harness.core.home import Home
from harness.runtime.run import recording_of
from harness.runtime.score import add_score
from harness.shipping.destination import Bucket, DestinationError, Folder
from harness.store.database import export_parquet
from tests.store.made import NOON, ask, store

DAY = 86_400


@pytest.fixture
def lake(tmp_path_factory):
    return tmp_path_factory.mktemp("lake") / "new folder"


def exported(lake, table, columns="run_id"):
    return duckdb.connect().sql(f"SELECT {columns} FROM '{lake}/{table}/*/*.parquet' ORDER BY ALL").fetchall()


def test_rows_are_partitioned_by_the_utc_day_of_their_run(home, lake):
    store(home, "a", calls=2, tags={"customer": "acme"})
    store(home, "b", at=NOON + DAY)
    assert export_parquet(home, str(lake)).runs == 2
    assert exported(lake, "runs", "day::VARCHAR, tags") == [("2026-03-01", {"customer": "acme"}), ("2026-03-02", {})]
    assert exported(lake, "spans", "* EXCLUDE (day, revision)") == ask(home, "FROM spans ORDER BY ALL")


def test_a_repeat_touches_only_the_hours_with_something_new(home, lake, monkeypatch):
    store(home, "a")
    export_parquet(home, str(lake))
    store(home, "b", at=NOON + DAY)
    read, get = [], Folder.get
    monkeypatch.setattr(Folder, "get", lambda self, key: read.append(key.partition("/")[2]) or get(self, key))
    assert [export_parquet(home, str(lake)).runs for _ in range(2)] == [1, 0]
    assert {key for key in read if key.endswith(".parquet")} == {"day=2026-03-02/12.parquet"}
    assert exported(lake, "model_calls") == [("a",), ("b",)]


def test_an_emptied_destination_is_filled_again(home, lake):
    store(home, "a")
    export_parquet(home, str(lake))
    shutil.rmtree(lake)
    assert export_parquet(home, lake.as_uri()).runs == 1
    assert exported(lake, "runs") == [("a",)]


def test_a_run_is_replaced_by_a_later_copy_and_never_by_an_earlier(home, lake, tmp_path_factory):
    other = Home(tmp_path_factory.mktemp("other"))
    for machine in (home, other):
        store(machine, "a", status=None, priced=False)
    export_parquet(home, str(lake))
    assert exported(lake, "findings", "cause") == [("killed",)]
    store(home, "a", calls=2, priced=False)
    export_parquet(home, str(lake))
    home.prices.write_text("[small]\ninput = 1\noutput = 0\n")
    assert [export_parquet(machine, str(lake)).runs for machine in (home, other)] == [1, 0]
    assert exported(lake, "model_calls", "seq, cost_usd") == [(1, 0.001), (2, 0.001)]
    assert ("killed",) not in exported(lake, "findings", "cause")


def test_a_running_run_waits_and_a_pruned_one_stays(home, lake):
    store(home, "a")
    with Writer(store(home, "b", status=None)):
        assert export_parquet(home, str(lake)).runs == 1
    home.cassette("a").unlink()
    export_parquet(home, str(lake))
    assert exported(lake, "runs") == [("a",), ("b",)]


def test_an_export_that_died_half_way_is_finished_by_the_next(home, lake, monkeypatch):
    def put(self, key, data):
        if key.startswith("model_calls"):
            raise KeyboardInterrupt
        real_put(self, key, data)

    store(home, "a")
    real_put = Folder.put
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Folder, "put", put)
        export_parquet(home, str(lake))
    export_parquet(home, str(lake))
    assert (exported(lake, "spans"), exported(lake, "model_calls")) == ([("a",), ("a",)], [("a",)])


def test_machines_that_export_at_once_duplicate_and_lose_nothing(lake, tmp_path_factory):
    homes = {name: Home(tmp_path_factory.mktemp(name)) for name in "abc"}
    for name, home in homes.items():
        store(home, name), store(home, "shared")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda home: export_parquet(home, str(lake)), homes.values()))
    assert exported(lake, "runs") == exported(lake, "model_calls") == [("a",), ("b",), ("c",), ("shared",)]


def test_a_merge_into_a_bucket_starts_again_if_another_machine_wrote_first():
    def merge(there):
        if rivals:
            bucket.put("key", (there or b"") + rivals.pop())
        return (there or b"") + b"ours"

    bucket, rivals = Bucket("memory:///"), [b"second ", b"first "]
    assert bucket.merge("key", merge)
    assert bucket.get("key") == b"first second ours"


def test_bad_destinations_are_named(home, lake):
    store(home, "a")
    with pytest.raises(HarnessError, match="Cannot use nowhere://x"):
        export_parquet(home, "nowhere://x")
    with pytest.raises(DestinationError, match=r"Cannot use .*a\.jsonl"):
        export_parquet(home, str(home.cassette("a")))
    Folder(lake).put("runs/day=2026-03-01/12.parquet", b"not Parquet")
    with pytest.raises(DestinationError, match=r"day=2026-03-01/12\.parquet"):
        export_parquet(home, str(lake))


def test_a_corrected_price_replaces_the_rows(home, lake):
    store(home, "a", priced=False)
    for rate in (300, 3):
        home.prices.write_text(f"[small]\ninput = {rate}\noutput = 0\n")
        assert export_parquet(home, str(lake)).runs == 1
    assert exported(lake, "model_calls", "cost_usd") == [(0.003,)]


def test_a_file_url_with_a_host_is_refused(home):
    with pytest.raises(HarnessError, match="three slashes"):
        export_parquet(home, "file://lake")


def test_scores_that_come_later_or_from_another_home_join_an_exported_run(home, lake, tmp_path_factory):
    other = Home(tmp_path_factory.mktemp("other"))
    here, there = (store(machine, "a") for machine in (home, other))
    export_parquet(home, str(lake))
    older = lake / "runs" / "day=2026-03-01" / "12.parquet"  # as the first release wrote it
    rows = f"SELECT * EXCLUDE (scored_at) FROM read_parquet('{older}', hive_partitioning = false)"
    duckdb.connect().execute(f"CREATE TABLE t AS {rows}; COPY t TO '{older}'")
    harness.score(there, "ok", False, who="bob")
    shutil.copy(there.with_suffix(".scores"), home.runs)
    harness.score(here, "ok", True, who="ann")
    assert [export_parquet(machine, str(lake)).runs for machine in (home, other, home)] == [1, 0, 0]
    assert exported(lake, "run_scores", "value, passed") == [(0.5, False)]
    there.with_suffix(".scores").write_text(there.with_suffix(".scores").read_text().replace("bob", "cy"))
    export_parquet(other, str(lake))
    assert exported(lake, "scores", "scored_by, value") == [("ann", 1), ("bob", 0), ("cy", 0)]
    add_score(recording_of(here), ScoreRecord(name="ok", who="ann", withdrawn=True), home)
    export_parquet(home, str(lake))
    assert exported(lake, "scores", "scored_by") == [("bob",), ("cy",)]
    assert exported(lake, "run_scores", "value") == [(0,)]
