"""harness chat"""

from __future__ import annotations

import shlex
from typing import Annotated

import typer

from harness.cli import agents
from harness.cli.options import HomeOption, TagOption, parse_pairs, use_home
from harness.cli.output import err, text
from harness.cli.watching import Watcher
from harness.runtime.run import Run, load
from harness.store.database import refresh


def command(
    agent: agents.AgentArgument,
    after: Annotated[str | None, typer.Option(metavar="RUN", help="Continue this run's conversation.")] = None,
    model: agents.ModelOption = None,
    base_url: agents.BaseUrlOption = None,
    deps: agents.DepsOption = None,
    tag: TagOption = None,
    allow_masked: agents.AllowMaskedOption = False,
    home: HomeOption = None,
) -> None:
    """Talk to an agent. Each line is a run of one conversation. Ctrl-C interrupts a run, and Ctrl-D leaves."""
    folder, loaded = use_home(home), agents.load_agent(agent, model, base_url)
    tags, made = parse_pairs(tag), agents.load_deps(deps, parse_pairs(tag))
    last = load(after) if after else None

    def take_turn(line: str, watcher: Watcher) -> Run:
        nonlocal last
        last = loaded.run(
            line, after=last, tags=tags, deps=made, approve=watcher.ask, on_event=watcher, allow_masked=allow_masked
        )
        return last

    while (line := _next_line()) is not None:
        watcher = Watcher()
        recording = watcher.follow(lambda: take_turn(line, watcher))  # noqa: B023 (it is called at once)
        if last is None or last.id != recording.id:  # it was interrupted
            last = Run(recording)
    refresh(folder)
    if last:
        err().print(text(f"To go on: harness chat {shlex.quote(agent)} --after {last.id}", "dim"))


def _next_line() -> str | None:
    try:
        while not (line := err().input(text("> ", "bold green")).strip()):
            pass
    except (EOFError, KeyboardInterrupt):
        err().print()
        return None
    return None if line in ("/exit", "/quit") else line
