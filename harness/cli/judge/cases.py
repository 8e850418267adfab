"""harness cases"""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

import typer

from harness.cassette.mask.masker import MASKED
from harness.cli import options
from harness.cli.output import err, text
from harness.core.errors import SetupError
from harness.core.formatting import count
from harness.core.jsonio import dumps
from harness.evals import recorded_cases
from harness.evals.case_files import write_cases


def command(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="The .jsonl file to write.")],
    score: options.ScoreFilterOption = None,
    finding: options.FindingOption = None,
    tag: options.TagOption = None,
    agent: options.AgentFilterOption = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file.")] = False,
    home: options.HomeOption = None,
) -> None:
    """Write a case for each recorded conversation that matches, up to its last turn that does."""
    options.use_home(home)
    if path.suffix.lower() != ".jsonl":
        raise SetupError(f"Cases are written as JSON Lines, so the file's name must end in .jsonl, unlike {path}.")
    if path.exists() and not force:
        raise SetupError(f"{path} exists. Choose another name, or replace it with --force.")
    tags = options.parse_pairs(tag)
    cases = recorded_cases(scores=score or (), since=since, until=until, agent=agent, tags=tags, finding=finding)
    write_cases(path, cases)
    err().print(text(f"Wrote {count(len(cases), 'case')}. Fill in what is expected, or use a judge, and then:"))
    err().print(text(f"harness eval {shlex.quote(str(path))} --agent AGENT --scorer contains", "cyan"))
    if hidden := sum(MASKED in dumps([case.prompts, case.history]) for case in cases):
        err().print(text(f"{hidden:,} of them have {MASKED} in a prompt. Put test data in its place.", "yellow"))
