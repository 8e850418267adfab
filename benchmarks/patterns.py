"""Whether `harness patterns` stays linear, from 10,000 to 100,000 conversations.

Made-up conversations go straight into an index, so this times the queries and the statistics. Each has three turns,
six tool calls, a customer and a ticket. One call in ten is an error, and one tool goes with failing.
"""

from __future__ import annotations

import argparse
import time

import duckdb

from harness.reports.patterns.report import patterns
from harness.store import schema
from harness.store.filters import RunFilter

FILL = """
INSERT INTO runs BY NAME
SELECT printf('%022x', n) AS run_id, printf('%022x', n // 3 * 3) AS conversation_id, 'agent' AS agent,
    now() - to_seconds(n * 2.6e6 / {turns}) AS started_at,
    MAP {{'customer': 'c' || hash(n // 3) % ({turns} // 60), 'ticket': 't' || n // 3}} AS tags
FROM range({turns}) numbers(n);

INSERT INTO tool_calls BY NAME
SELECT run_id, seq, seq || '.1' AS path, 1 AS attempt, 'tool' || hash(run_id || seq) % 30 AS tool,
    json_object('order', 'A-' || run_id) AS input, hash(seq || run_id) % 10 = 0 AS is_error, false AS is_text_error,
    'Error: order A-' || run_id || ' is ' || ['late', 'lost', 'paid'][(hash(run_id) % 3)::INT + 1] AS output
FROM runs, range(1, 3) steps(seq);

INSERT INTO run_scores BY NAME
SELECT max(run_id) AS run_id, 'score' AS name,
    hash(conversation_id || 'score') % 10 >= if(bool_or(tool = 'tool7'), 6, 2) AS passed
FROM runs JOIN tool_calls USING (run_id) GROUP BY conversation_id;
"""


def cpu_seconds(conversations: int, score: str | None) -> float:
    with duckdb.connect() as db:
        db.execute(schema.sql("bookkeeping") + schema.sql("schema"))
        db.execute(FILL.format(turns=3 * conversations))
        began = time.process_time()
        report = patterns(db, score, RunFilter())
        took = time.process_time() - began
    assert report.conversations == conversations
    assert report.patterns[0].subject == "tool7" if score else len(report.patterns) + report.left_out == 90
    return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=100_000)
    sizes = (most := parser.parse_args().conversations) // 10, most
    print(f"{'CPU seconds':30}{sizes[0]:>10,}{sizes[1]:>10,}{'ratio':>8}")
    for shape, score in {"with a score": "score", "tool errors": None}.items():
        small, large = (cpu_seconds(size, score) for size in sizes)
        print(f"{shape:30}{small:10.2f}{large:10.2f}{large / small:8.1f}", flush=True)


if __name__ == "__main__":
    main()
