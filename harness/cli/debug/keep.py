"""harness keep"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from harness.cassette.locate import locate_all
from harness.cassette.reader import read
from harness.cli import agents
from harness.cli.options import HomeOption, RunArgument, use_home
from harness.cli.output import err, text
from harness.regression.written_test import written_test
from harness.runtime.keep import keep_all
from harness.runtime.wiring import Caller


def command(
    run: RunArgument,
    name: Annotated[str, typer.Argument(metavar="NAME", help="It is kept as cassettes/NAME.jsonl.")],
    agent: agents.AgentOption = None,
    mask: Annotated[list[str] | None, typer.Option(metavar="REGEX", help="Hide this. May be repeated.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a cassette of that name.")] = False,
    home: HomeOption = None,
) -> None:
    """Keep a run and its earlier turns as a cassette, and print a test of them. With --agent, its masks apply too."""
    recordings = locate_all(run, use_home(home))
    loaded = agents.load_agent(agent) if agent else None
    path = keep_all(recordings, name, Caller(masks=mask or ()).masks_for(loaded), force)
    err().print(text(f"Kept as {path}.", "green"))
    warning = "It holds the whole transcript: prompts, tool results and answers. Read it before you commit it."
    err().print(text(warning, "yellow"))
    if recordings[-1].continued_by:
        err().print(
            text(f"The conversation went on. To keep all its turns, give {recordings[-1].path} as RUN.", "yellow")
        )
    print(written_test(read(path).runs, name.removesuffix(".jsonl"), _import_of(agent), loaded))


def _import_of(reference: str | None) -> str:
    if reference is None:
        return "from your_module import agent  # with --agent, this line is filled in"
    location, _, name = agents.qualified(reference).rpartition(":")
    if location.endswith(".py"):
        path = Path(location).resolve().with_suffix("")
        location = ".".join(path.relative_to(Path.cwd()).parts) if path.is_relative_to(Path.cwd()) else path.name
    return f"from {location} import {name}" + ("" if name == "agent" else " as agent")
