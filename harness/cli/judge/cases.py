"""harness cases"""

from __future__ import annotations

import shlex
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from harness.cassette.mask.masker import MASKED
from harness.cassette.reader import read
from harness.cli import options
from harness.cli.output import err, print_json, text
from harness.core.errors import SetupError
from harness.core.formatting import count
from harness.core.jsonio import dumps
from harness.evals import Case, recorded_cases
from harness.evals.baselines import kept_name
from harness.evals.case_files import write_cases
from harness.evals.trouble import starting_at
from harness.runtime.keep import keep_all
from harness.runtime.run import recording_of


def command(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="The .jsonl file to write.")],
    score: options.ScoreFilterOption = None,
    finding: options.FindingOption = None,
    tag: options.TagOption = None,
    agent: options.AgentFilterOption = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="trouble|TOOL", help="Start each case where its trouble began, or at this tool's call."),
    ] = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="With --at, copy the conversations to cassettes/evals/, to commit.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file.")] = False,
    style: options.FormatOption = "table",
    home: options.HomeOption = None,
) -> None:
    """Write a case for each recorded conversation that matches, up to its last turn that does."""
    options.use_home(home)
    if path.suffix.lower() != ".jsonl":
        raise SetupError(f"Cases are written as JSON Lines, so the file's name must end in .jsonl, unlike {path}.")
    if path.exists() and not force:
        raise SetupError(f"{path} exists. Choose another name, or replace it with --force.")
    if keep and not at:
        raise SetupError("--keep goes with --at. A case that starts from its prompt needs no recording.")
    tags = options.parse_pairs(tag)
    cases = recorded_cases(scores=score or (), since=since, until=until, agent=agent, tags=tags, finding=finding)
    written = _write_midway(path, cases, at, keep) if at else _write_from_prompts(path, cases)
    if style == "json":
        listed = [{"name": case.name, "run": case.run, "at": case.at, **case.metadata} for case in written]
        print_json({"path": str(path), "cases": listed})


def _write_from_prompts(path: Path, cases: list[Case]) -> list[Case]:
    write_cases(path, cases)
    err().print(text(f"Wrote {count(len(cases), 'case')}. Fill in what is expected, or use a judge, and then:"))
    err().print(text(f"harness eval {shlex.quote(str(path))} --agent AGENT --scorer contains", "cyan"))
    if hidden := sum(MASKED in dumps([case.prompts, case.history]) for case in cases):
        err().print(text(f"{hidden:,} of them have {MASKED} in a prompt. Put test data in its place.", "yellow"))
    return cases


def _write_midway(path: Path, recorded: list[Case], place: str, keep: bool) -> list[Case]:
    cases = list(starting_at(recorded, place))
    if not cases:
        raise SetupError(f"No conversation that matches has {place!r} to start at. --at takes trouble, or a tool.")
    early = sum(case.run != case.metadata["run_id"] for case in cases)
    cases = [_kept(case, path.stem) for case in cases] if keep else cases
    write_cases(path, cases)
    err().print(text(f"Wrote {count(len(cases), 'case')} for {count(len(recorded), 'conversation')}."))
    for why, times in Counter(case.metadata["chosen_by"] for case in cases).most_common():
        err().print(text(f"  {times:,} chosen by {why}"))
    if early:
        told = (
            f"{early:,} of them start before the last turn. A trial ends with its own turn, so score what it can reach."
        )
        err().print(text(told, "yellow"))
    if keep:
        err().print(text("cassettes/evals/ now holds their whole transcripts. Read them before you commit.", "yellow"))
    err().print("Run the unchanged agent, and then the fix against it:")
    for words in ("AGENT --variant main", "FIXED --variant fix --baseline main"):
        err().print(text(f"harness eval {shlex.quote(str(path))} --scorer SCORER --repeat 4 --agent {words}", "cyan"))
    return cases


def _kept(case: Case, suite: str) -> Case:
    """With the later turns too, since they hold the scores."""
    last, name = recording_of(case.metadata["run_id"]), f"{kept_name(suite, 'recorded')}/{case.name}"
    ids = [run.id for run in read(keep_all([last], name, (), force=True)).runs]
    return replace(case, run=f"{name}#{ids.index(str(case.run)) + 1}")
