"""harness resume"""

from __future__ import annotations

from typing import Annotated

import typer

from harness.cassette.locate import locate
from harness.cli import agents
from harness.cli.options import FormatOption, HomeOption, RunArgument, parse_pairs, use_home
from harness.cli.watching import Watcher, finish
from harness.core.background import wait_for
from harness.core.errors import SetupError
from harness.runtime.agent import ResumeOptions, resume_run
from harness.runtime.run import Run


def command(
    run: RunArgument,
    agent: Annotated[str, typer.Option("--agent", metavar="AGENT", help="The agent that made the run.")],
    approve: Annotated[bool, typer.Option("--approve", help="Approve the call.")] = False,
    deny: Annotated[bool, typer.Option("--deny", help="Deny it.")] = False,
    calls: Annotated[
        list[str] | None,
        typer.Option("--call", metavar="AT", help="The waiting call to decide, such as 3.1. May be repeated."),
    ] = None,
    who: Annotated[str | None, typer.Option(metavar="NAME", help="Who decides, for the record.")] = None,
    note: Annotated[str | None, typer.Option(help="With --deny, a reason for the model.")] = None,
    model: agents.ModelOption = None,
    base_url: agents.BaseUrlOption = None,
    deps: agents.DepsOption = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A tag of the run that a mask hid.")
    ] = None,
    steps: agents.StepsOption = None,
    cost_usd: agents.CostOption = None,
    tokens: agents.TokensOption = None,
    seconds: agents.SecondsOption = None,
    daily_usd: agents.DailyOption = None,
    allow_masked: agents.AllowMaskedOption = False,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Continue a killed, interrupted, stopped or waiting run under its own id. Nothing finished is done again."""
    if (approve and deny) or (note and not deny) or (calls and not (approve or deny)):
        raise SetupError("Give --approve, or --deny with an optional --note. --call names the call that they decide.")
    folder = use_home(home)
    recording = locate(run, folder)
    loaded = agents.load_agent(agent, model, base_url)
    decision = True if approve else (note or False) if deny else None
    decisions = dict.fromkeys(calls, decision) if calls and decision is not None else decision
    watcher, tags = Watcher(style), parse_pairs(tag)
    options = ResumeOptions(
        limits=agents.limits_given(steps=steps, cost_usd=cost_usd, tokens=tokens, seconds=seconds, daily_usd=daily_usd),
        deps=agents.load_deps(deps, recording.started.tags | tags),
        tags=tags,
        approve=watcher.ask,
        on_event=watcher,
        who=who,
        allow_masked=allow_masked,
    )
    resumed = watcher.follow(lambda: wait_for(resume_run(Run(recording), loaded, decisions, options)))
    finish(resumed, folder, agent, model=model, base_url=base_url, deps=deps)
