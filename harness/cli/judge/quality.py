"""harness quality"""

from __future__ import annotations

from typing import Annotated

import typer

from harness.cli import options
from harness.cli.judge.quality_views import home_option, show_agreement, show_quality
from harness.cli.output import err, print_json
from harness.core.errors import SetupError
from harness.reports.quality.agreement import agreement
from harness.reports.quality.report import quality
from harness.store.database import connect
from harness.store.filters import RunFilter


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The score.")],
    by: Annotated[
        str | None,
        typer.Option(
            metavar="GROUPING", help="variant, day, model, agent, tool, conversation, release, tag or tag:NAME."
        ),
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="GROUP", help="Compare each other group with this one.")
    ] = None,
    agrees_with: Annotated[
        str | None, typer.Option(metavar="OTHER", help="Say how often the score agrees with another on the same runs.")
    ] = None,
    suite: Annotated[str | None, typer.Option(metavar="NAME", help="Only this eval's trials.")] = None,
    tag: options.TagOption = None,
    agent: options.AgentFilterOption = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    style: options.FormatOption = "table",
    home: options.HomeOption = None,
) -> None:
    """Say how good runs are by a score, and whether one group is better than another. Forks are left out."""
    tags = options.parse_pairs(tag) | ({"eval.suite": suite} if suite else {})
    where = RunFilter.parse(since=since, until=until, agent=agent, tags=tags)
    if agrees_with and (by or baseline):
        raise SetupError("--agrees-with takes no --by or --baseline. Choose the runs with --tag or --agent.")
    with connect(options.use_home(home)) as db:
        if agrees_with:
            found = agreement(db, name, agrees_with, where)
            return print_json(found) if style == "json" else show_agreement(found)
        report = quality(db, name, by or (baseline and "variant"), where, baseline)
    if style == "json":
        return print_json({field: value for field, value in vars(report).items() if field != "trials"})
    if not report.groups:
        return err().print("No run that has this score matches.")
    return show_quality(report, home_option(home))
