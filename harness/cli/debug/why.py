"""harness why"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from textwrap import indent
from typing import Annotated

import typer
from rich.text import Text

from harness.analysis.diagnosis import Diagnosis
from harness.analysis.diagnosis.commands import PLACEHOLDERS, Commands, Suggestion
from harness.analysis.diagnosis.facts import Finding, listed
from harness.analysis.loading import load_run, load_turns
from harness.analysis.timeline import overview
from harness.cassette.recording import Recording
from harness.cassette.scores_file import scores_of
from harness.cli.conversation import WholeOption, conversation_headline, other_turns
from harness.cli.options import FormatOption, HomeOption, use_home
from harness.cli.output import err, out, print_json, print_rows, text
from harness.cli.views import headline, lines, score_lines
from harness.core.errors import SetupError
from harness.core.formatting import dollars
from harness.core.home import Home
from harness.reports.causes import causes
from harness.reports.explain import explain
from harness.store.database import connect

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold"}


def command(
    context: typer.Context,
    run: Annotated[str | None, typer.Argument(metavar="RUN", help="An id, 'last', a kept name or a path.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Group all runs' failures by cause.")] = False,
    whole: WholeOption = False,
    against: Annotated[
        str | None, typer.Option(metavar="RUN", help="A run that was right. Default: the passing trials of its case.")
    ] = None,
    read_only: Annotated[
        list[str] | None, typer.Option(metavar="TOOLS", help="More tools that change nothing, as in 'get_*,search_*'.")
    ] = None,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Say what went wrong in a run, at which step it began, and what to try next. It calls no model."""
    if (run is None) != every:
        raise SetupError("Name one run, as in `harness why last`, or pass --all.")
    if every and (whole or against):
        raise SetupError(f"--all does not go with {'--whole' if whole else '--against'}. Leave one of them out.")
    folder = use_home(home)
    patterns = [pattern.strip() for given in read_only or () for pattern in given.split(",")]
    if run is None:
        _print_causes(folder, patterns, style)
        return
    recording, has_home = load_run(run, folder), bool(home or context.find_root().params.get("home"))
    turns, right = load_turns(recording, folder), load_run(against, folder) if against else None
    diagnosis = explain(
        recording, folder, name=run, always_home=has_home, whole=whole, turns=turns, against=right, read_only=patterns
    )
    if style == "json":
        print_json(diagnosis)
        return
    top = (
        [conversation_headline(turns)]
        if whole
        else [headline(overview(recording)), other_turns(recording, turns), *_failed_elsewhere(recording, turns)]
    )
    commands = Commands.of(turns[-1] if whole else recording, folder, run, always_home=has_home)
    report = [*_verdict(diagnosis, commands), *_findings(diagnosis.findings, by_turn=len(turns) > 1)]
    report += [text(f"\n{diagnosis.comparison}")] if diagnosis.comparison else []
    out().print(lines([*top, *score_lines(diagnosis.scores), *report]))


def _failed_elsewhere(run: Recording, turns: list[Recording]) -> Iterator[Text]:
    for number, turn in enumerate(turns, 1):
        if turn.id != run.id and (failed := [name for name, each in scores_of(turn).items() if each.passed is False]):
            yield text(f"Turn {number} failed the score {listed(failed)}.", "red")


def _verdict(diagnosis: Diagnosis, commands: Commands) -> Iterator[Text]:
    if not diagnosis.healthy:
        return
    if diagnosis.status == "running":
        yield text("\nNothing has gone wrong so far.", "green")
    elif diagnosis.judged:
        yield text("\nNothing went wrong, and the answer passed.", "green")
    elif any(score.value is not None for score in diagnosis.scores):
        yield text("\nThe run finished. Its scores do not say whether the answer passed.")
    else:
        yield text("\nThe run finished. Its answer was not judged, so it may still be wrong.")
        yield _suggestion(commands.score())


def _findings(findings: list[Finding], *, by_turn: bool) -> Iterator[Text]:
    for finding in findings:
        where = f" in turn {finding.turn}" if by_turn else ""
        where += f" at step {finding.step}" if finding.step else ""
        where += f", in {finding.agent}" if "." in finding.step else ""
        yield text(f"\n{finding.severity.capitalize()}{where}: {finding.cause}", _STYLES[finding.severity])
        yield text(f"  {finding.summary}")
        yield from (text(indent(evidence, "  │ ", lambda _: True), "dim") for evidence in finding.evidence)
        yield from map(_suggestion, finding.suggestions)
    words = {
        word for each in findings for suggestion in each.suggestions for word in re.split("[ =]", suggestion.command)
    }
    if meanings := [f"\n{word} is {meaning}." for word, meaning in PLACEHOLDERS.items() if word in words]:
        yield text("".join(meanings), "dim")


def _suggestion(suggestion: Suggestion) -> Text:
    return Text.assemble(text(f"  {suggestion.purpose}:\n"), text(f"    {suggestion.command}", "cyan"))


def _print_causes(home: Home, read_only: Sequence[str], style: str) -> None:
    with connect(home) as db:
        groups = causes(db, home, read_only)
    if style == "json":
        print_json(groups)
    elif groups:
        rows = [
            (g.runs, g.cause, g.subject, dollars(g.cost_usd, g.unpriced_calls), g.latest_run_id, g.latest_summary)
            for g in groups
        ]
        print_rows(("runs", "cause", "subject", "cost", "latest run", "what happened there"), rows)
    else:
        err().print("No run has gone wrong.")
