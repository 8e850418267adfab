"""Quality in the terminal: verdicts first, then the figures, then where to look."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from harness.cli.output import out, print_rows, text
from harness.core.formatting import count, shorten
from harness.reports.quality.agreement import Agreement
from harness.reports.quality.comparisons import Comparison, label
from harness.reports.quality.groups import Group
from harness.reports.quality.report import QualityReport
from harness.reports.quality.tables import LEADS, figure, group_table

_STYLES = {"better": "bold green", "worse": "bold red", "cannot tell": "bold"}
_MOST_LEADS = 10


def show_quality(report: QualityReport, home: str = "") -> None:
    show_verdicts(report.comparisons)
    show_groups(report.groups, "group" if report.by == "total" else report.by, [report.score] * report.model_labelled)
    show_leads(report.comparisons, home)
    show_notes(report.notes)


def show_verdicts(comparisons: Sequence[Comparison]) -> None:
    for comparison in comparisons:
        out().print(text(comparison.summary, _STYLES[comparison.verdict]), soft_wrap=False)
    if comparisons:
        out().print()


def show_groups(groups: Sequence[Group], heading: str, model_labelled: Sequence[str]) -> None:
    """A table for each score. A few groups stand side by side, and many get a row each."""
    for score, members in groupby(groups, lambda group: group.score):
        headings, rows = group_table(list(members), heading)
        lines: list[Sequence[Any]] = [headings, *rows]
        columns = [[str(cell) for cell in each] for each in lines] if len(rows) <= 4 else list(zip(*lines, strict=True))
        out().print(text(score + " (model-labelled)" * (score in model_labelled), "bold"))
        for part in _fitting(columns, out().width):
            titles, *cells = zip(*part, strict=True)
            print_rows(titles, cells)
            out().print()


def _fitting(columns: Sequence[Sequence[Any]], width: int) -> Iterator[list[Sequence[Any]]]:
    """The columns in as many tables as the width takes, each led by the first."""
    part = [columns[0]]
    for column in columns[1:]:
        if len(part) > 1 and sum(max(cell_len(str(cell)) for cell in each) + 3 for each in (*part, column)) > width + 3:
            yield part
            part = [columns[0]]
        part.append(column)
    yield part


def show_leads(comparisons: Sequence[Comparison], home: str) -> None:
    for each in (comparison for comparison in comparisons if comparison.leads):
        out().print(text(f"Worse on {each.score} in {label(each.b)} than in {label(each.a)} ({LEADS}):", "bold"))
        names = [shorten(lead.case, 40) for lead in each.leads[:_MOST_LEADS]]
        for name, lead in zip(names, each.leads, strict=False):
            change = f"{figure(lead.a, each.is_rate):>6} → {figure(lead.b, each.is_rate):<6}"
            out().print(text(f"  {name:<{max(map(len, names))}}  {change} "), text(lead.command + home, "cyan"))
        if more := len(each.leads) - len(names):
            out().print(f"  and {more:,} more, which --format json lists", style="dim")
        out().print()


def show_notes(notes: Sequence[str]) -> None:
    for note in notes:
        out().print(text(note, "yellow"), soft_wrap=False)


def show_agreement(found: Agreement) -> None:
    interval = f"95% interval {found.low:.1%} to {found.high:.1%}"
    share = f"{found.rate:.1%} of {count(found.conversations, 'conversation')} ({interval})"
    out().print(text(f"{found.score} agrees with {found.other} on {share}.", "bold"))
    if found.kappa is None:
        out().print(
            "Both gave one and the same verdict throughout, so this does not show that they tell good from bad."
        )
    else:
        out().print(f"Cohen's kappa is {found.kappa:.2f}, where chance gives 0 and full agreement 1.")
    for verdict, run_ids in (("passed", found.passed_only_here), ("failed", found.failed_only_here)):
        if run_ids:
            out().print(text(f"Only {found.score} {verdict} {len(run_ids):,}, such as: {' '.join(run_ids[:5])}"))


def home_option(home: Path | None) -> str:
    """What a suggested command needs, to look where this one did."""
    return f" --home {shlex.quote(str(home))}" if home else ""
