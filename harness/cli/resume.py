"""harness resume"""

from __future__ import annotations

from typing import Annotated

import typer

from harness.cassette.locate import locate
from harness.cli import agents
from harness.cli.options import FormatOption, HomeOption, RunArgument, use_home
from harness.cli.watching import Watcher, finish
from harness.core.background import wait_for
from harness.core.errors import SetupError
from harness.runtime.continuing import resume
from harness.runtime.wiring import Caller


def command(
    run: RunArgument,
    agent: Annotated[str, typer.Option("--agent", metavar="AGENT", help="The agent that made the run.")],
    approve: Annotated[bool, typer.Option("--approve", help="Approve the calls that are waiting.")] = False,
    deny: Annotated[bool, typer.Option("--deny", help="Deny them.")] = False,
    note: Annotated[str | None, typer.Option(help="With --deny, a reason for the model.")] = None,
    model: agents.ModelOption = None,
    base_url: agents.BaseUrlOption = None,
    deps: agents.DepsOption = None,
    steps: agents.StepsOption = None,
    cost_usd: agents.CostOption = None,
    tokens: agents.TokensOption = None,
    seconds: agents.SecondsOption = None,
    daily_usd: agents.DailyOption = None,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Continue a killed, interrupted, stopped or waiting run under its own id. Nothing finished is done again."""
    if (approve and deny) or (note and not deny):
        raise SetupError("Give --approve, or --deny with an optional --note.")
    folder, loaded = use_home(home), agents.load_agent(agent, model, base_url)
    recording = locate(run, folder)
    given = {"steps": steps, "cost_usd": cost_usd, "tokens": tokens, "seconds": seconds, "daily_usd": daily_usd}
    limits = agents.with_limits(recording.resumed_limits or loaded.limits, **given)
    verdict = True if approve else (note or False) if deny else None
    watcher = Watcher(style)
    caller = Caller(agents.load_deps(deps), watcher.ask, watcher)
    resumed = watcher.follow(lambda: wait_for(resume(recording, loaded, caller, limits, verdict)))
    finish(resumed, folder, agent, model=model, base_url=base_url, deps=deps)
