"""harness why"""

from __future__ import annotations

from collections.abc import Iterator
from textwrap import indent
from typing import Annotated

import typer
from rich.text import Text

from harness.analysis.diagnosis import Diagnosis, diagnose
from harness.analysis.diagnosis.commands import reference_to
from harness.analysis.diagnosis.facts import Finding
from harness.analysis.timeline import overview
from harness.cassette.locate import locate
from harness.cli.options import FormatOption, HomeOption, use_home
from harness.cli.output import err, out, print_json, print_rows, text
from harness.cli.views import headline, lines
from harness.core.errors import SetupError
from harness.core.formatting import dollars
from harness.core.home import Home

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold"}
_PLACEHOLDERS = {
    "AGENT": "your agent, as file.py:name, module:name or an example's name",
    "COMMAND": "the command that starts your program",
}


def command(
    context: typer.Context,
    run: Annotated[str | None, typer.Argument(metavar="RUN", help="An id, 'last', a kept name or a path.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Group all runs' failures by cause.")] = False,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Say what went wrong in a run, at which step it began, and what to try next. It calls no model."""
    if (run is None) != every:
        raise SetupError("Name one run, as in `harness why last`, or pass --all.")
    found = use_home(home)
    if run is None:
        _print_causes(found, style)
        return
    recording = locate(run, found)
    elsewhere = ["--home", str(found.root)] if home or context.find_root().params.get("home") else []
    diagnosis = diagnose(recording, [reference_to(recording, found, run), *elsewhere])
    if style == "json":
        print_json(diagnosis)
    else:
        out().print(lines([headline(overview(recording)), *_report(diagnosis)]))


def _report(diagnosis: Diagnosis) -> Iterator[Text]:
    if diagnosis.healthy:
        verdict = "Nothing has gone wrong so far." if diagnosis.status == "running" else "Nothing went wrong."
        yield text(f"\n{verdict}", "green")
    for finding in diagnosis.findings:
        yield from _finding(finding)
    words = {word for each in diagnosis.findings for tip in each.suggestions for word in tip.command.split()}
    yield from (text(f"\n{word} is {meaning}.", "dim") for word, meaning in _PLACEHOLDERS.items() if word in words)


def _finding(finding: Finding) -> Iterator[Text]:
    where = f" at step {finding.step}" if finding.step else ""
    where += f", in {finding.agent}" if "." in finding.step else ""
    yield text(f"\n{finding.severity.capitalize()}{where}: {finding.cause}", _STYLES[finding.severity])
    yield text(f"  {finding.summary}")
    yield from (text(indent(evidence, "  │ ", lambda _: True), "dim") for evidence in finding.evidence)
    for suggestion in finding.suggestions:
        yield Text.assemble(text(f"  {suggestion.purpose}:\n"), text(f"    {suggestion.command}", "cyan"))


def _print_causes(home: Home, style: str) -> None:
    from harness.analysis.causes import causes
    from harness.store.database import connect  # DuckDB is slow to import

    with connect(home.root) as database:
        groups = causes(database)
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
