"""The scores of a run."""

from __future__ import annotations

from collections.abc import Iterator

from harness.cassette.recording import Recording
from harness.cassette.scores_file import scores_of
from harness.store.rows.cells import Row, moment


def scores(run: Recording) -> Iterator[Row]:
    for record in (record for result in scores_of(run).values() for record in result.records):
        yield {
            "run_id": run.id,
            "name": record.name,
            "value": record.value,
            "passed": record.passed,
            "comment": record.comment or None,
            "scored_by": record.who,
            "path": record.at or None,
            "scored_at": moment(record.time),
            "judge_run_id": record.judge_run_id,
        }


def run_scores(run: Recording) -> Iterator[Row]:
    for result in scores_of(run).values():
        yield {
            "run_id": run.id,
            "name": result.name,
            "value": result.value,
            "passed": result.passed,
            "comment": result.comment or None,
            "scorers": len(result.records),
            "model_labelled": result.model_labelled,
            "unscored": result.unscored,
        }
