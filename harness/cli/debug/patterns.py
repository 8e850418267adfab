"""harness patterns"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

import typer

from harness.cli import options
from harness.cli.output import out, print_json, print_rows, text
from harness.core.formatting import shorten
from harness.reports.patterns.report import FailurePattern, PatternReport, Recurrence, patterns, share, summary
from harness.store.database import connect
from harness.store.filters import RunFilter

_MOST_FOLDED = 3


def command(
    score: Annotated[
        str | None,
        typer.Argument(metavar="[SCORE]", help="A score's name, or what fails, as 'tone<0.5'. Default: tool errors."),
    ] = None,
    tag: options.TagOption = None,
    agent: options.AgentFilterOption = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    style: options.FormatOption = "table",
    home: options.HomeOption = None,
) -> None:
    """Say what the conversations that failed a score have in common, or which tool errors recur. It calls no model."""
    where = RunFilter.parse(since=since, until=until, agent=agent, tags=options.parse_pairs(tag))
    with connect(options.use_home(home)) as db:
        report = patterns(db, score, where)
    if style == "json":
        return print_json(report)
    show_patterns(report)
    if report.patterns or report.labels:
        out().print("\nOpen an example with `harness show RUN --whole`, or all of them under Patterns in `harness ui`.")
    if not score:
        out().print("A conversation can be wrong with no error. Name a score, or give them one with `harness rescore`.")
    return None


def show_patterns(report: PatternReport) -> None:
    out().print(text(summary(report)), soft_wrap=False)
    if found := [each for each in report.patterns if isinstance(each, FailurePattern)]:
        out().print()
        print_rows(("pattern", "failed with", "failed without", "p", "example"), map(_row, found))
    _show_recurrences(
        ("tool", "error", "of those that called it"), [each for each in report.patterns if isinstance(each, Recurrence)]
    )
    _show_recurrences(("label", "score", "conversations"), report.labels)
    if report.left_out:
        out().print(f"And {report.left_out:,} more. Choose fewer runs with --agent, --tag or --since.", style="dim")


def _row(pattern: FailurePattern) -> tuple[object, ...]:
    names = [shorten(str(each), 100) for each in (pattern, *pattern.also[:_MOST_FOLDED])]
    names += [f"{len(more):,} more"] if (more := pattern.also[_MOST_FOLDED:]) else []
    rates = share(pattern.failed, pattern.total), share(pattern.failed_without, pattern.total_without)
    return text("\n  and ".join(names)), *rates, f"{pattern.p:.1g}", pattern.examples[0]


def _show_recurrences(headings: Sequence[str], found: list[Recurrence]) -> None:
    rows = [
        (e.subject, e.detail, share(e.failed, e.total), e.this_week, text(e.trend or "", "bold red"), e.examples[0])
        for e in found
    ]
    if rows:
        out().print()
        print_rows((*headings, "this week", "trend", "example"), rows)
