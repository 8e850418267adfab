"""harness keep"""

from __future__ import annotations

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from harness.cassette.locate import locate_all
from harness.cassette.mask.masker import MASKED
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.cli import agents
from harness.cli.options import FormatOption, HomeOption, RunArgument, use_home
from harness.cli.output import err, print_json, text
from harness.core.errors import SetupError
from harness.core.jsonio import Json
from harness.regression.written_test import written_program_test, written_test
from harness.runtime.keep import keep_all
from harness.runtime.wiring import Caller
from harness.traffic.invocation import Invocation


def command(
    run: RunArgument,
    name: Annotated[str, typer.Argument(metavar="NAME", help="It is kept as cassettes/NAME.jsonl.")],
    program: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="For the test, in place of the recorded one.")
    ] = None,
    agent: agents.AgentOption = None,
    live_tools: agents.LiveToolsOption = None,
    volatile: agents.VolatileOption = None,
    mask: Annotated[list[str] | None, typer.Option(metavar="REGEX", help="Hide this. May be repeated.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a cassette of that name.")] = False,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Keep a run and its earlier turns as a cassette, and print a test of them. With --agent, its masks apply too."""
    recordings = locate_all(run, use_home(home))
    if program and not recordings[-1].started.foreign:
        raise SetupError(f"Run {recordings[-1].id} is not another program's. Give --agent, and no -- COMMAND.")
    loaded = agents.load_agent(agent) if agent else None
    path = keep_all(recordings, name, Caller(masks=mask or ()).masks_for(loaded), force)
    err().print(text(f"Kept as {path}.", "green"))
    warning = "It holds the whole transcript: prompts, tool results and answers. Read it before you commit it."
    err().print(text(warning, "yellow"))
    runs = read(path).runs
    if recordings[-1].continued_by and not recordings[-1].started.capture_id:
        err().print(
            text(f"The conversation went on. To keep all its turns, give {recordings[-1].path} as RUN.", "yellow")
        )
    name, marker = name.removesuffix(".jsonl"), {"live_tools": agents.live_tool_names(live_tools), "volatile": volatile}
    if runs[-1].started.foreign:
        test = _program_test(runs, name, program, marker)
    else:
        test = written_test(runs, name, _import_of(agent), loaded, marker)
    if style == "json":
        print_json(
            {"name": name, "path": str(path), "run_ids": [each.id for each in runs], "test": test and test + "\n"}
        )
    elif test:
        print(test)


def _program_test(runs: list[Recording], name: str, program: list[str] | None, marker: Json) -> str | None:
    """The recorded command becomes code only in the user's hands, so it is pointed out. They name what really runs."""
    from harness.traffic.proxy.playback import ProxyPlayback

    if "requests" in runs[-1].started.lacks:
        err().print(text("It has no exact requests, so it makes no test. `harness cases` makes cases of it.", "yellow"))
        return None
    invocation = replace(Invocation.of(runs), command=program, folder=".") if program else Invocation.of(runs)
    named = marker["live_tools"]
    unnamed = [] if named is True else [each for each in ProxyPlayback(runs[-1]).tools.unwrapped() if each not in named]
    is_unknown = not invocation.command or MASKED in str([invocation.command, invocation.folder])
    if unnamed or is_unknown:
        words = ["harness", "keep", name, name, "--force", *(f"--volatile={each}" for each in marker["volatile"] or ())]
        words += ["--live-tools", "all" if named is True else ",".join([*named, *unnamed])] if named or unnamed else []
        words += ["--", *(program or ["COMMAND"])] if program or is_unknown else []
        why = "Its command is unknown or masked. " * is_unknown
        if unnamed:
            why += (
                f"A test would really run {', '.join(unnamed)}, which cannot be played back (see @harness.recorded). "
            )
        err().print(text(f"{why}So no test is printed. To get one:\n  {shlex.join(words)}", "yellow"))
        return None
    err().print(text(f"The test runs: {shlex.join(invocation.command)}", "yellow"))
    return written_program_test(invocation, name, marker)


def _import_of(reference: str | None) -> str:
    if reference is None:
        return "from your_module import agent  # with --agent, this line is filled in"
    location, _, name = agents.qualified(reference).rpartition(":")
    if location.endswith(".py"):
        path = Path(location).resolve().with_suffix("")
        location = ".".join(path.relative_to(Path.cwd()).parts) if path.is_relative_to(Path.cwd()) else path.name
    return f"from {location} import {name}" + ("" if name == "agent" else " as agent")
