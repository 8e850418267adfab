import io
import json

import pytest

from tests.store.made import ask, store


@pytest.fixture(autouse=True)
def one_run(home):
    store(home, "a", calls=2, prompt="=1+1")


def test_json_is_an_array_of_rows_that_loses_no_column(cli):
    query = "SELECT r.run_id, t.run_id, input, cost_usd, 1.5 AS d FROM runs r, tool_calls t"
    rows = json.loads(cli("sql", query, "--format", "json").stdout)
    assert rows == [{"run_id": "a", "run_id_1": "a", "input": {"page": 1}, "cost_usd": 0.004, "d": 1.5}]


def test_csv_keeps_text_as_text(cli):
    assert cli("sql", "SELECT prompt, steps FROM runs", "--format", "csv").stdout.split() == ["prompt,steps", "'=1+1,2"]


def test_a_query_may_come_from_a_file_saved_on_windows(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("\ufeff-- steps\r\nSELECT steps\r\nFROM runs;\r\n"))
    assert json.loads(cli("sql", "-", "--format", "json").stdout) == [{"steps": 2}]


def test_a_long_table_says_that_it_is_cut(cli, monkeypatch):
    monkeypatch.setattr("harness.cli.run.sql.TABLE_ROWS", 3)
    result = cli("sql", "FROM range(1000000000000)")
    assert result.stdout.split()[-3:] == ["0", "1", "2"]
    assert "first 3 rows" in result.stderr


@pytest.mark.parametrize(
    ("query", "said"),
    [("DELETE FROM runs", "read-only"), ("SELECT cost FROM runs", "cost_usd"), ("SELEC 1", "syntax"), (" ; ", "empty")],
)
def test_a_bad_query_is_one_clear_error_and_loses_nothing(cli, home, query, said):
    result = cli("sql", query)
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr
    assert ask(home, "SELECT count(*) FROM runs") == [(1,)]


def test_without_a_query_it_lists_the_columns(cli):
    assert "ttft_ms" in cli("sql").stdout
