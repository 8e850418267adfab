"""harness run"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from harness.agent.attachments import attach
from harness.cli import agents
from harness.cli.options import FormatOption, HomeOption, TagOption, parse_pairs, use_home
from harness.cli.watching import Watcher, finish
from harness.runtime.task import Prompt


def command(
    agent: agents.AgentArgument,
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="The task, or - to read it from stdin.")],
    after: Annotated[str | None, typer.Option(metavar="RUN", help="Continue this run's conversation.")] = None,
    files: Annotated[list[Path] | None, typer.Option("--attach", help="An image, PDF or text file.")] = None,
    model: agents.ModelOption = None,
    base_url: agents.BaseUrlOption = None,
    deps: agents.DepsOption = None,
    tag: TagOption = None,
    steps: agents.StepsOption = None,
    cost_usd: agents.CostOption = None,
    tokens: agents.TokensOption = None,
    seconds: agents.SecondsOption = None,
    daily_usd: agents.DailyOption = None,
    allow_masked: agents.AllowMaskedOption = False,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Run an agent and record it. The answer goes to stdout, and progress to stderr."""
    folder, loaded = use_home(home), agents.load_agent(agent, model, base_url)
    limits = agents.limits_given(steps=steps, cost_usd=cost_usd, tokens=tokens, seconds=seconds, daily_usd=daily_usd)
    said = sys.stdin.buffer.read().decode("utf-8-sig", "replace").strip() if prompt == "-" else prompt
    content: Prompt = [*map(attach, files), said] if files else said
    tags, made, watcher = parse_pairs(tag), agents.load_deps(deps, parse_pairs(tag)), Watcher(style)
    recording = watcher.follow(
        lambda: loaded.run(
            content,
            after=after,
            tags=tags,
            deps=made,
            limits=limits,
            approve=watcher.ask,
            on_event=watcher,
            allow_masked=allow_masked,
        )
    )
    finish(recording, folder, agent, model=model, base_url=base_url, deps=deps)
