"""harness record"""

from __future__ import annotations

from typing import Annotated

import typer

from harness.cli.options import HomeOption, TagOption, parse_pairs, use_home
from harness.cli.programs.behind_proxy import NameOption, record


def command(
    program: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The program and its arguments.")],
    name: NameOption = None,
    tag: TagOption = None,
    home: HomeOption = None,
) -> None:
    """Run a program with the Anthropic, OpenAI and Google SDKs' base URLs set to a proxy that records its calls."""
    raise typer.Exit(record(program, use_home(home), parse_pairs(tag), name))
