"""harness replay"""

from __future__ import annotations

import asyncio
import shlex
from typing import Annotated

import typer

from harness.analysis.transcript import steps
from harness.cassette.locate import locate_all
from harness.cassette.recording import Recording
from harness.cli import agents
from harness.cli.options import FormatOption, HomeOption, ProgramArgument, RunArgument, use_home
from harness.cli.output import err, out, print_json, text
from harness.cli.views import step_view
from harness.cli.watching import report
from harness.core.errors import Divergence, SetupError
from harness.core.formatting import printable
from harness.events import Event
from harness.regression.deps import DepsFactory
from harness.runtime.recorded.live_tools import not_run
from harness.runtime.recorded.playback import UNTIL
from harness.runtime.replay import ReplayMode, replay
from harness.runtime.run import recording_of
from harness.runtime.wiring import Caller

_KEYS = "Enter or n: next · b: back · c: the whole context · a number: go to that step · q: quit"


def command(
    run: RunArgument,
    program: ProgramArgument = None,
    agent: agents.AgentOption = None,
    step: Annotated[bool, typer.Option("--step", help="Walk through it, forward and back.")] = False,
    until: Annotated[str | None, typer.Option(metavar="N", help="Stop after this step.")] = None,
    live_tools: agents.LiveToolsOption = None,
    pdb: Annotated[bool, typer.Option("--pdb", help="Enter the debugger in a live tool that fails.")] = False,
    deps: agents.DepsOption = None,
    model: Annotated[str | None, typer.Option(help="The model that it was run with, if not the agent's.")] = None,
    mask: agents.MaskOption = None,
    volatile: agents.VolatileOption = None,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Drive the loop from a cassette, with no key and no network. With --agent, check today's agent against it."""
    recordings = locate_all(run, use_home(home))
    if program:
        from harness.cli.programs import behind_proxy

        if agent or step or until or pdb:
            raise SetupError("With -- COMMAND the program drives itself, so it takes none of the loop's options.")
        named = agents.live_tool_names(live_tools)
        raise typer.Exit(behind_proxy.replay(recordings[-1], program, named, mask or (), volatile or ()))
    loaded, factory = agents.load_agent(agent, model) if agent else None, DepsFactory(deps)
    recording = _chosen(recordings)
    names = agents.live_tool_names(live_tools) or (_failed_tools(recording) if pdb else False)
    played: list[Event] = []

    async def play() -> Recording:
        caller = Caller(
            deps=await factory.make(recording.started.tags),
            on_event=played.append,
            masks=mask or (),
            volatile=volatile or (),
        )
        return recording_of(await replay(recording, loaded, caller, ReplayMode(names, until, _debug if pdb else None)))

    try:
        replayed = asyncio.run(play())
    except Divergence as divergence:
        if step:
            step_through(Recording(recording.started, played or [recording.started]))
        if style == "json":
            fields = ("step", "field", "recorded", "actual", "explanation")
            print_json({"run_id": recording.id, "divergence": {name: getattr(divergence, name) for name in fields}})
        if divergence.field == "model":
            model = shlex.quote(printable(str(divergence.recorded)))
            divergence.explanation += f"\nIf it was run with --model, give that here too: --model {model}"
        raise
    if step or (until and style != "json"):
        step_through(replayed, interactive=step)
    report(replayed, style, replayed.output)
    for warning in not_run(replayed):
        err().print(text(warning, "yellow"))
    against = f"against today's {loaded.name}" if loaded else "from the cassette alone"
    ran = "No tool code ran." if not names else f"Tools run live: {'all' if names is True else ', '.join(names)}."
    extent = "So far, no" if replayed.reason == UNTIL else "No"
    err().print(text(f"Replayed {against}. {extent} divergence, and nothing spent. {ran}", "green"))


def _chosen(recordings: list[Recording]) -> Recording:
    if len(recordings) > 1:
        note = (
            f"This is the last of {len(recordings)} runs in the file. FILE#N picks another; `harness test` takes all."
        )
        err().print(text(note, "dim"))
    return recordings[-1]


def _failed_tools(recording: Recording) -> list[str]:
    names = {each.start.call.name for each in recording.tool_attempts if each.finish and each.finish.result.traceback}
    if not names:
        raise SetupError(f"No tool raised in run {recording.id}. Name the tools to debug with --live-tools.")
    return sorted(names)


def _debug(error: BaseException) -> None:
    import pdb

    err().print(text(f"{type(error).__name__}: {error}", "red"))
    pdb.post_mortem(error.__traceback__)


def step_through(recording: Recording, *, interactive: bool = True) -> None:
    """Unless `interactive`, it shows the last step only."""
    taken = steps(recording)
    order = list(taken)
    position, whole = 0 if interactive else len(order) - 1, False
    while 0 <= position < len(order):
        out().print(step_view(taken[order[position]], whole=whole), end="\n\n")
        key = _ask(f"[{position + 1}/{len(order)}] ", order) if interactive else "q"
        whole = key == "c"
        if key == "q":
            return
        position = order.index(key) if key in order else max(0, position + {"n": 1, "b": -1, "c": 0}[key])


def _ask(label: str, steps: list[str]) -> str:
    try:
        while True:
            typed = err().input(text(f"{label}{_KEYS}\n> ", "cyan")).strip().lower() or "n"
            if typed in steps:
                return typed
            if word := next((word for word in ("next", "back", "context", "quit") if word.startswith(typed)), None):
                return word[0]
    except (EOFError, KeyboardInterrupt):
        err().print()
        return "q"
