"""Whether `harness quality` stays linear, from 10,000 to 100,000 scores.

Made-up trials go straight into an index, so this times the query and the statistics. scale.py times the indexing.
"""

from __future__ import annotations

import argparse
import time

import duckdb

from harness.reports.quality.report import quality
from harness.store import schema

FILL = """
INSERT INTO runs BY NAME
SELECT printf('%022x', n) AS run_id, run_id AS conversation_id, 'agent' AS agent, 'completed' AS status,
    to_timestamp(1.7e9 + n * 2.6e6 / {scores}) AS started_at, 0.01 AS cost_usd, 0 AS unpriced_calls,
    CASE WHEN {cases} > 0 THEN MAP {{
        'eval.suite': 'suite', 'eval.variant': 'v' || n % 2, 'eval.execution': 'e' || n % 2,
        'eval.case': 'c' || n // 2 % {cases}, 'eval.hash': 'h' || n // 2 % {cases},
        'eval.trial': (n // 2 // {cases})::VARCHAR, 'eval.planned': ({scores} // 2)::VARCHAR
    }} ELSE MAP {{}} END AS tags
FROM range({scores}) numbers(n);

INSERT INTO scores BY NAME
SELECT run_id, 'score' AS name, {value} AS value, CASE WHEN value IN (0, 1) THEN value = 1 END AS passed,
    'eval' AS scored_by, started_at AS scored_at
FROM runs;

INSERT INTO run_scores BY NAME SELECT run_id, name, value, passed, false AS model_labelled FROM scores;
"""
PASS_OR_FAIL, NUMBER = "(hash(run_id) % 10 < 8)::DOUBLE", "2 + hash(run_id) % 1000 / 100"
SHAPES = {
    "2 variants, 4 trials a case": (lambda scores: scores // 8, PASS_OR_FAIL, "variant"),
    "2 variants, 20 cases": (lambda scores: 20, PASS_OR_FAIL, "variant"),
    "2 variants, a numeric score": (lambda scores: scores // 8, NUMBER, "variant"),
    "feedback, by day": (lambda scores: 0, PASS_OR_FAIL, "day"),
}


def cpu_seconds(scores: int, cases: int, value: str, by: str) -> float:
    with duckdb.connect() as db:
        db.execute(schema.sql("bookkeeping") + schema.sql("schema"))
        db.execute(FILL.format(scores=scores, cases=cases, value=value))
        began = time.process_time()
        report = quality(db, "score", by)
        took = time.process_time() - began
    assert sum(group.trials for group in report.groups) == scores
    return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scores", type=int, default=100_000)
    sizes = (most := parser.parse_args().scores) // 10, most
    print(f"{'CPU seconds':30}{sizes[0]:>10,}{sizes[1]:>10,}{'ratio':>8}")
    for shape, (cases, value, by) in SHAPES.items():
        small, large = (cpu_seconds(size, cases(size), value, by) for size in sizes)
        print(f"{shape:30}{small:10.2f}{large:10.2f}{large / small:8.1f}", flush=True)


if __name__ == "__main__":
    main()
