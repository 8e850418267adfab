import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import harness
from harness.reports.dashboards.panels import only_select
from harness.ui import sandbox
from tests.analysis.sample import run

ENDLESS = "SELECT sum(hash(range)) FROM range(1000000000000000)"


def test_values_keep_their_kind_and_are_cut_to_size(home):
    answer = sandbox.ask(
        home, "SELECT 1 AS a, 1.5 AS a, NULL, 'nan'::DOUBLE, [true], repeat('x', 5000) FROM range(2000);"
    )
    assert answer.rows[0] == [1, 1.5, None, "nan", "[True]", "x" * 1000 + "…"]
    assert (len(answer.rows), answer.has_more) == (1000, True)


def test_a_pivot_finds_its_own_columns(home):
    result = sandbox.ask(home, "/* é */ PIVOT (SELECT 2026 AS year, 5 AS runs) ON year USING sum(runs); -- note")
    assert (result.columns, result.rows) == (["2026"], [[5]])


@pytest.mark.parametrize(
    "query", ["", "SELECT 1; SELECT 2", "DELETE FROM runs", "SET threads = 1", "COPY (PIVOT runs ON agent) TO 'a.csv'"]
)
def test_what_is_not_one_query(query):
    assert only_select(duckdb.connect(), query) is None


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("COPY runs TO '{folder}/out.csv'", "one SELECT"),
        ("FROM read_text('{folder}/private.txt')", "disabled by configuration"),
        ("FROM glob('{folder}/*')", "disabled by configuration"),
    ],
)
def test_only_a_select_on_the_index_runs(home, tmp_path, query, message):
    (tmp_path / "private.txt").write_text("private")
    assert message in sandbox.ask(home, query.format(folder=tmp_path)).error
    assert [path.name for path in tmp_path.iterdir()] == ["private.txt"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a process's memory")
def test_a_query_that_needs_too_much_memory_is_refused(home):
    assert "memory" in sandbox.ask(home, "SELECT length(repeat('x', 1500000000 + range::INT)) FROM range(1)").error


def test_a_long_query_is_stopped_and_blocks_no_one_meanwhile(home, monkeypatch):
    monkeypatch.setattr(sandbox, "SECONDS", 1)
    with ThreadPoolExecutor() as pool:
        asked, runs = pool.submit(sandbox.ask, home, ENDLESS), 0
        while not asked.done():
            runs += run("Hi").status == "completed"
            with harness.connect() as db:
                assert db.execute("SELECT count(*) FROM runs").fetchall() == [(runs,)]
    assert asked.result().error.startswith("The query was stopped after 1 s.")
