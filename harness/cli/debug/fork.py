"""harness fork"""

from __future__ import annotations

from functools import partial
from typing import Annotated

import typer

from harness.cassette.locate import locate
from harness.cli import agents
from harness.cli.options import FormatOption, HomeOption, ProgramArgument, RunArgument, TagOption, parse_pairs, use_home
from harness.cli.output import err, text
from harness.cli.watching import Watcher, finish
from harness.core.errors import SetupError
from harness.runtime.agent import ForkOptions, fork_run
from harness.runtime.recorded.cut import step_address
from harness.runtime.run import Run


def command(
    run: RunArgument,
    at: Annotated[str, typer.Option(metavar="N", help="The first live step. 3.1.2 is step 2 of the agent at 3.1.")],
    program: ProgramArgument = None,
    agent: agents.AgentOption = None,
    model: agents.ModelOption = None,
    base_url: agents.BaseUrlOption = None,
    system: Annotated[str | None, typer.Option(help="Another system prompt.")] = None,
    result: Annotated[
        list[str] | None, typer.Option(metavar="CALL=TEXT", help="Another result for an earlier call, such as 2.1=42.")
    ] = None,
    recorded_tools: Annotated[
        bool, typer.Option("--recorded-tools", help="Run no tool. A call that the recording lacks stops the run.")
    ] = False,
    live_tools: Annotated[
        list[str] | None,
        typer.Option("--live-tools", metavar="NAME...", help="Run these again on the copied calls, to rebuild state."),
    ] = None,
    deps: agents.DepsOption = None,
    tag: TagOption = None,
    steps: agents.StepsOption = None,
    cost_usd: agents.CostOption = None,
    mask: agents.MaskOption = None,
    volatile: agents.VolatileOption = None,
    allow_masked: agents.AllowMaskedOption = False,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Take the steps before N from a cassette and go live from N. Only the live calls are spent."""
    folder = use_home(home)
    recording, tags = locate(run, folder), parse_pairs(tag)
    if program:
        from harness.cli.programs.behind_proxy import fork

        if agent or model or base_url or system or result or recorded_tools or steps or cost_usd:
            raise SetupError("With -- COMMAND the program drives itself, so it takes none of the loop's options.")
        named = agents.live_tool_names(live_tools)
        raise typer.Exit(fork(recording, at, program, folder, tags, named, mask or (), volatile or (), allow_masked))
    if volatile:
        raise SetupError("--volatile goes with -- COMMAND. An Agent takes volatile=.")
    loaded, watcher = agents.load_agent(agent) if agent else None, Watcher(style)
    if recording.tool_names and not (agent or recorded_tools):
        err().print(text("Without --agent there is no tool code, so tool results come from the recording.", "dim"))
    options = ForkOptions(
        model=model,
        base_url=base_url,
        system=system,
        results=parse_pairs(result, "--result"),
        recorded_tools=recorded_tools,
        live_tools=agents.live_tool_names(live_tools),
        limits=agents.limits_given(steps=steps, cost_usd=cost_usd),
        deps=agents.load_deps(deps, recording.started.tags | tags),
        tags=tags,
        approve=watcher.ask,
        on_event=watcher,
        mask=mask or (),
        allow_masked=allow_masked,
    )
    made = watcher.follow(partial(fork_run, Run(recording), step_address(at, "--at"), loaded, **options))
    finish(made, folder, agent, model=model, base_url=base_url, deps=deps)
