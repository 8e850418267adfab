"""The agent that a command names, and the options that go with one."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any

import typer

from harness.cassette.mask.masker import Mask
from harness.core.background import wait_for
from harness.core.errors import SetupError
from harness.core.loading import load_object
from harness.core.values import Limits
from harness.regression.deps import DepsFactory
from harness.runtime.agent import Agent
from harness.runtime.overrides import given, with_changes
from harness.runtime.wiring import Caller

if TYPE_CHECKING:
    from harness.evals.programs import ProgramAgent

_AGENT_HELP = "file.py:name, module:name, or a shipped example such as weather."

AgentArgument = Annotated[str, typer.Argument(metavar="AGENT", help=_AGENT_HELP)]
AgentOption = Annotated[str | None, typer.Option("--agent", metavar="AGENT", help=_AGENT_HELP)]
TrialProgramArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[-- COMMAND...]",
        help="A program in place of --agent. It gets the user's turns as {prompt}, or on stdin.",
    ),
]
ModelOption = Annotated[
    str | None, typer.Option("--model", help="In place of the agent's. 'test' needs no key, and makes up tool calls.")
]
BaseUrlOption = Annotated[str | None, typer.Option("--base-url", help="A local or other compatible server.")]
DepsOption = Annotated[
    str | None, typer.Option("--deps", metavar="MODULE:FACTORY", help="Makes the object that tools get as ctx.deps.")
]
LiveToolsOption = Annotated[
    list[str] | None, typer.Option("--live-tools", metavar="NAME...", help="Run today's code of these tools, or 'all'.")
]
ApproveOption = Annotated[
    bool | None, typer.Option("--approve/--deny", help="Decides every call that needs approval.", show_default=False)
]
MaskOption = Annotated[
    list[str] | None, typer.Option("--mask", metavar="REGEX", help="What the run's masks hid. May be repeated.")
]
VolatileOption = Annotated[
    list[str] | None,
    typer.Option(
        "--volatile", metavar="REGEX", help="What differs on every run, and is not compared. May be repeated."
    ),
]
AllowMaskedOption = Annotated[
    bool, typer.Option("--allow-masked", help="Let the model read «masked» where the originals are gone.")
]
StepsOption = Annotated[int | None, typer.Option("--steps", help="Limit on steps.", rich_help_panel="Limits")]
CostOption = Annotated[float | None, typer.Option("--cost-usd", help="Limit on dollars.", rich_help_panel="Limits")]
TokensOption = Annotated[int | None, typer.Option("--tokens", help="Limit on tokens.", rich_help_panel="Limits")]
SecondsOption = Annotated[float | None, typer.Option("--seconds", help="Limit on time.", rich_help_panel="Limits")]
DailyOption = Annotated[float | None, typer.Option("--daily-usd", help="Daily cap.", rich_help_panel="Limits")]


def load_agent(reference: str, model: str | None = None, base_url: str | None = None) -> Agent:
    agent = load_object(qualified(reference))
    if not isinstance(agent, Agent):
        raise SetupError(f"{reference} is a {type(agent).__name__}, not a harness.Agent.")
    return with_changes(agent, {"model": model, "base_url": base_url})


def load_trial_agent(
    reference: str | None, program: list[str] | None, model: str | None, base_url: str | None
) -> Agent | ProgramAgent:
    from harness.evals.programs import ProgramAgent  # most commands need no evals

    if program and (reference or model or base_url):
        raise SetupError("With -- COMMAND the program drives itself, so it takes no --agent, --model or --base-url.")
    if not (program or reference):
        raise SetupError("Name the agent with --agent AGENT, or end with -- COMMAND for another program.")
    return ProgramAgent(program) if program else load_agent(str(reference), model, base_url)


def masks_given(patterns: list[str] | None, agent: str | None) -> list[Mask]:
    return Caller(masks=patterns or ()).masks_for(load_agent(agent) if agent else None)


def qualified(reference: str) -> str:
    if ":" in reference:
        return reference
    modules = pkgutil.iter_modules(import_module("harness.examples").__path__)
    examples = sorted(each.name.replace("_", "-") for each in modules if not (each.ispkg or each.name.startswith("_")))
    if reference.replace("_", "-") not in examples:
        raise SetupError(
            f"{reference!r} is no agent. Write file.py:name, module:name, or one of {', '.join(examples)}."
        )
    return f"harness.examples.{reference.replace('-', '_')}:agent"


def load_deps(reference: str | None, tags: Mapping[str, str]) -> Any:
    return None if reference is None else wait_for(DepsFactory(reference).make(tags))


def limits_given(**options: Any) -> Limits | None:
    return Limits(**fields) if (fields := given(options)) else None


def live_tool_names(options: list[str] | None) -> list[str] | bool:
    names = [name for each in options or () for name in each.split(",")]
    return True if names == ["all"] else names
