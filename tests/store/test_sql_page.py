"""docs/sql.md is the schema's public promise."""

import re
from pathlib import Path

from harness import Price, score
from harness.store import schema
from harness.store.database import connect
from harness.testing import Fault, call
from tests.scenes import scripted

PAGE = (Path(__file__).parents[2] / "docs" / "sql.md").read_text(encoding="utf-8")


def test_the_page_and_the_database_have_the_same_tables_and_columns(home):
    documented = {
        table: re.findall(r"\w+", columns)
        for table, columns in re.findall(r"^\| `(\w+)` \| .+ \| (.+) \|$", PAGE, re.MULTILINE)
    }
    with connect(home) as db:
        real = db.sql("""
            SELECT table_name, list(column_name ORDER BY column_index) FILTER (comment <> '') FROM duckdb_columns()
            WHERE schema_name = 'main' AND NOT internal GROUP BY ALL
        """).fetchall()
    assert dict(real) == documented
    assert documented == {table: [name for name, *_ in columns] for table, columns in schema.tables_and_views().items()}


def test_the_page_and_the_database_have_the_same_macros(home):
    documented = {
        name: (parameters.split(", "), re.findall(r"\w+", columns))
        for name, parameters, columns in re.findall(r"^\| `(\w+)\((.*)\)` \| (.+) \|$", PAGE, re.MULTILINE)
    }
    given, real = {"grouped_by": "'model'", "time_zone": "'UTC'", "run_ids": "NULL"}, {}
    with connect(home) as db:
        macros = "SELECT function_name, parameters FROM duckdb_functions() WHERE schema_name = 'main' AND NOT internal"
        for name, parameters in db.sql(macros).fetchall():
            arguments = ", ".join(given.get(parameter, "now()") for parameter in parameters)
            real[name] = parameters, db.sql(f"FROM {name}({arguments})").columns
    assert real == documented


def test_each_query_on_the_page_finds_something(home):
    run = scripted(call("echo", text="Hello"), "Done.", price=Price(1, 5)).run("Refund", tags={"customer": "acme"})
    score(run, "resolved", True)
    scripted(Fault(400)).run("Go")
    queries = re.findall(r"^```sql\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    with connect(home) as db:
        assert queries and [query for query in queries if not db.sql(query).fetchall()] == []
