"""A report for machines and for CI: JSON, JUnit XML and Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from harness.core.errors import SetupError
from harness.core.formatting import printable
from harness.evals.report import Report
from harness.regression.junit import JUnitCase, write_junit
from harness.reports.quality.tables import LEADS, figure, group_table

_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~#@$]|:(?=\S)|(?<=www)\.")
_MOST_LEADS = 20


def as_json(report: Report) -> dict[str, Any]:
    trials = [
        {
            "case": trial.name,
            "trial": trial.number,
            "run_ids": [run.id for run in trial.own_runs],
            "scores": {name: score.value for name, score in trial.scores.items()},
            "unscored": trial.unscored,
        }
        for trial in report.trials
    ]
    return {"passed": report.passed} | vars(report) | {"trials": trials}


def write_junit_of(report: Report, path: Path) -> None:
    """A test for each condition of the gate, so that the file fails exactly when the command does."""
    cases = [
        JUnitCase(
            f"{report.suite}.{report.variant}", check.name, 0.0, "passed" if check.passed else "failure", check.message
        )
        for check in report.checks
    ]
    write_junit(path, report.suite, cases)


def append_markdown(report: Report, path: Path) -> None:
    """Appended, since the steps of a CI job often share one summary."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in _markdown(report))
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None


def _markdown(report: Report) -> Iterator[str]:
    yield f"### {_plain(report.suite)}, {_plain(report.variant)}: {'passed' if report.passed else 'failed'}\n"
    yield from (f"- {'Passed' if check.passed else '**Failed**'}: {_plain(check.message)}" for check in report.checks)
    yield from _table(*group_table(report.groups, "variant"))
    labelled = [f"Model-labelled: {', '.join(report.model_labelled)}."] if report.model_labelled else []
    yield from (f"{_plain(note)}\n" for note in (*labelled, *report.notes))
    for each in (comparison for comparison in report.comparisons if comparison.leads):
        yield f"{len(each.leads):,} worse on {_plain(each.score)} ({LEADS}):"
        rows = [
            (lead.case, figure(lead.a, each.is_rate), figure(lead.b, each.is_rate), lead.command) for lead in each.leads
        ]
        yield from _table(("case", each.a, each.b, "why"), rows[:_MOST_LEADS])


def _table(headings: Iterable[object], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    titles = [_plain(heading) for heading in headings]
    lines = [titles, ["---"] * len(titles), *([_plain(cell) for cell in row] for row in rows)]
    yield from ("", *(f"| {' | '.join(line)} |" for line in lines), "")


def _plain(value: object) -> str:
    """Names and comments come from users and models, and must stay text."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(printable(str(value)).split()))
