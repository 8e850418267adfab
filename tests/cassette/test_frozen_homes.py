"""The files around the cassettes, made with a scripted model. Add to them, and never edit one.

`0762a95` is a home of that release: a conversation whose second turn is yet to be shipped, its spend, its database and
two of its Parquet tables. `fleet-and-evals` and `sealed-and-pruned` have the kinds of file that came later.
"""

import gzip
import hashlib
import shutil
from pathlib import Path

import duckdb
import pytest

import harness
from harness import shipping
from harness.evals import read_cases
from harness.runtime import ledger
from harness.store.database import export_parquet
from tests.cassette.frozen_programs import cashier, clerk, suite
from tests.store.made import ask, store

HOMES = Path(__file__).parent / "frozen" / "homes"
RELEASED, LATER, SEALED = HOMES / "0762a95", HOMES / "fleet-and-evals", HOMES / "sealed-and-pruned"


@pytest.fixture
def moved_in(home):
    def copy(frozen):
        shutil.copytree(frozen, home.root, dirs_exist_ok=True)
        [spend] = home.ledger.iterdir()
        spend.rename(spend.with_stem(ledger.today()))

    return copy


@pytest.mark.parametrize(
    ("frozen", "digest"),
    [
        (RELEASED, "bfd566ccfce0"),
        (LATER, "ba999602b66d"),
        (SEALED, "54ee65f15155"),
        (HOMES / "9ccd37e-evals", "9a851db8fb00"),
    ],
)
def test_it_is_unchanged(frozen, digest):
    files = sorted(path for path in frozen.rglob("*") if path.is_file())
    content = b"".join(str(path.relative_to(frozen)).encode() + path.read_bytes() for path in files)
    assert hashlib.sha256(content).hexdigest().startswith(digest)


def test_a_released_home_goes_on_with_its_conversation_spend_outbox_and_database(home, moved_in, monkeypatch):
    moved_in(RELEASED)
    home.database.write_bytes(gzip.decompress(home.database.with_suffix(".duckdb.gz").read_bytes()))
    [cassette], [second_turn] = home.runs.glob("*.jsonl"), home.runs.glob("*.ref")

    monkeypatch.setenv("HARNESS_SHIP_TO", str(home.root / "shipped"))
    assert shipping.flush()
    assert [path.read_bytes() for path in home.root.glob("shipped/*/*.jsonl")] == [cassette.read_bytes()]
    monkeypatch.delenv("HARNESS_SHIP_TO")

    assert len(clerk().run("Thanks.", after=second_turn.stem).messages) == 6
    assert clerk(daily_usd=2.5).run("Hello.").reason == "daily_usd"
    assert ask(home, "SELECT count(*), sum(cost_usd) FROM runs") == [(4, 3)]


def test_released_parquet_files_are_read_together_with_new_ones(home, tmp_path):
    lake = shutil.copytree(RELEASED / "lake", tmp_path / "lake")
    store(home, "earlier")  # its file comes first, and so sets the columns that DuckDB asks of the others
    export_parquet(home, str(lake))
    for table in ("runs", "model_calls"):
        rows = duckdb.connect().sql(f"SELECT cost_usd, * FROM '{lake}/{table}/*/*.parquet' ORDER BY day").fetchall()
        assert [row[0] for row in rows] == [0.002, 1, 1]
    assert export_parquet(home, str(lake)).files == 0


def test_both_branches_open_and_a_masked_customers_spend_counts(home, moved_in):
    moved_in(LATER)
    turns = [harness.load(path.stem).messages[2]["content"] for path in sorted(home.runs.glob("*.ref"))]
    assert turns == ["Thanks.", "And 7?"]
    assert ask(home, "SELECT count(*), sum(cost_usd) FROM runs") == [(3, 3)]

    capped = clerk(daily_usd=1.5, daily_per="customer")
    reasons = [capped.run("Hello.", tags={"customer": f"{name}@example.com"}).reason for name in ("ann", "bob")]
    assert reasons == ["daily_usd", "answered"]


def test_what_was_shipped_in_parts_is_imported_whole_and_the_sender_finishes_it(home, moved_in, cli, monkeypatch):
    assert cli("import", (LATER / "shipped").as_uri()).exit_code == 0
    assert ask(home, "SELECT value FROM runs LEFT JOIN scores USING (run_id) ORDER BY started_at") == [(0,), (None,)]
    [cassette] = home.runs.glob("*.jsonl")
    whole = cassette.read_bytes()

    moved_in(LATER)
    monkeypatch.setenv("HARNESS_SHIP_TO", str(home.root / "shipped"))
    assert shipping.flush()
    assert [path.read_bytes() for path in home.root.glob("shipped/*/*.jsonl")] == [whole]


def test_a_kept_baseline_still_pairs_with_its_cases(home):
    shutil.copytree(LATER / "cassettes" / "evals", home.kept / "evals")
    report = suite(read_cases(LATER / "cases.jsonl")).run(clerk("61"), variant="pr", baseline="main", repeat=12)
    assert sorted((each.score, len(each.worse)) for each in report.comparisons) == [("brief", 0), ("correct", 2)]


def test_sealed_originals_and_settled_calls_still_hold(home, monkeypatch):
    shutil.copytree(SEALED, home.root, dirs_exist_ok=True)
    monkeypatch.setenv("HARNESS_SEAL_KEY", "a-key-for-the-frozen-home")
    [(waiting,)] = ask(home, "SELECT run_id FROM runs WHERE status = 'waiting'")
    agent = cashier(paid := [])

    with pytest.raises(harness.SetupError, match="already approved"):
        agent.resume("before-approval", approve={"2.1": True})
    run = agent.resume(waiting, approve={"2.1": True})

    assert (paid, run.cost_usd) == (["ann@example.com"], 4), "three calls of its own, and the clerk's"


def test_pruned_spend_and_a_gates_verdict_still_hold(home):
    shutil.copytree(SEALED, home.root, dirs_exist_ok=True)
    assert ask(home, "SELECT cost_usd FROM cost_by('tag:state') WHERE key = '(pruned)'") == [(1,)]
    report = suite([]).run(clerk("61"), variant="main", baseline="main", repeat=4, gate=["correct"])
    assert not report.passed, "the baseline is the execution that passed, and not the later one that failed"
