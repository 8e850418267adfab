"""Arguments and options that several commands share."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

from harness.core.errors import SetupError
from harness.core.home import Home

HomeOption = Annotated[
    Path | None,
    typer.Option("--home", help="Where cassettes/ and traces/ lie. Default: HARNESS_HOME, else the project folder."),
]
RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", help="A run or trace id, a unique part of one, 'last', a kept name or a path.")
]
ProgramArgument = Annotated[
    list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="A recorded program, to be served its recording.")
]
FormatOption = Annotated[Literal["table", "json"], typer.Option("--format", help="How to print the data.")]
TabularFormatOption = Annotated[
    Literal["table", "csv", "json"], typer.Option("--format", help="How to print the data.")
]
TagOption = Annotated[list[str] | None, typer.Option("--tag", metavar="NAME=VALUE", help="May be repeated.")]
AgentFilterOption = Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Only this agent's runs.")]
SinceOption = Annotated[str | None, typer.Option("--since", metavar="TIME", help="An age such as 7d, or a date.")]
UntilOption = Annotated[str | None, typer.Option("--until", metavar="TIME", help="Only runs that began before it.")]
ScoreFilterOption = Annotated[
    list[str] | None,
    typer.Option(
        "--score", metavar="TEST", help="NAME, NAME=true, NAME=false, NAME=none or like 'NAME<0.5'. May be repeated."
    ),
]
FindingOption = Annotated[
    str | None, typer.Option("--finding", metavar="CAUSE", help="Only runs with this finding, such as tool_error.")
]


def use_home(given: Path | None) -> Home:
    """It goes into the environment, so that agents and child processes use it too."""
    if given:
        os.environ["HARNESS_HOME"] = str(given.expanduser().absolute())
    return Home.find()


def parse_pairs(pairs: Sequence[str] | None, option: str = "--tag") -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair.lstrip("="):
            raise SetupError(f"{option} takes NAME=VALUE, not {pair!r}.")
    return dict(pair.split("=", 1) for pair in pairs or ())
