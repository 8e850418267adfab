"""harness keep"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated

import typer

from harness.cassette.locate import locate_all
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.cli import agents
from harness.cli.options import HomeOption, RunArgument, use_home
from harness.cli.output import err, text
from harness.providers.models import TRIAL
from harness.runtime.agent import Agent
from harness.runtime.keep import keep_all
from harness.runtime.run import Run


def command(
    run: RunArgument,
    name: Annotated[str, typer.Argument(metavar="NAME", help="It is kept as cassettes/NAME.jsonl.")],
    agent: agents.AgentOption = None,
    mask: Annotated[list[str] | None, typer.Option(metavar="REGEX", help="Hide this. May be repeated.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a cassette of that name.")] = False,
    home: HomeOption = None,
) -> None:
    """Keep a run as a cassette to commit, and print a test for it. With --agent, that agent's masks apply too."""
    recordings = locate_all(run, use_home(home))
    loaded = agents.load_agent(agent) if agent else None
    own_masks = [each for member in loaded.family() for each in member.mask] if loaded else []
    path = keep_all(recordings, name, [*(mask or ()), *own_masks], force)
    err().print(text(f"Kept as {path}.", "green"))
    warning = "It holds the whole transcript: prompts, tool results and answers. Read it before you commit it."
    err().print(text(warning, "yellow"))
    print(_test_for(read(path).runs, name.removesuffix(".jsonl"), agent, loaded))


def _test_for(runs: list[Recording], name: str, reference: str | None, agent: Agent | None) -> str:
    function, last = f"test_{re.sub(r'[^A-Za-z0-9]+', '_', name).strip('_') or 'kept'}", runs[-1]
    marker = f"@pytest.mark.cassette({name!r})"
    if last.started.foreign:
        body = "raise NotImplementedError('call the code that uses the SDK here')"
        return f"import pytest\n\n\n{marker}\ndef {function}(cassette_proxy):\n    {body}"
    imports = ["import pytest", "from harness.testing import expect", _import_of(reference)]
    subject, spec = "agent", last.specs.get("")
    if agent and spec and spec.model not in (TRIAL, agent.endpoint.name):
        imports.insert(0, "from dataclasses import replace")
        subject = f"replace(agent, model={('openai:' if spec.api == 'openai' else '') + spec.model!r})"
    prompt = last.started.prompt
    if len(runs) == 1 and isinstance(prompt, str) and not (last.started.history.length or _was_resumed(last)):
        lines = [marker, f"def {function}():", f"    run = {subject}.run({prompt!r})"]
    else:
        imports.remove("import pytest")
        lines = [f"def {function}():", f"    run = {subject}.replay({name!r})"]
    if agent and callable(agent.system):
        lines[-1] += "  # add deps= if the system prompt needs them"
    tools = ", ".join(repr(call.name) for call in Run(last).tool_calls)
    lines.append(f"    assert (run.status, run.reason) == {(last.status, last.reason)!r}")
    lines.append(f"    expect(run).called_exactly({tools}).steps_at_most({last.steps})")
    return "\n".join([*imports, "", "", *lines])


def _was_resumed(recording: Recording) -> bool:
    return any(event.type == "run_resumed" for event in recording.events)


def _import_of(reference: str | None) -> str:
    if reference is None:
        return "from your_module import agent  # with --agent, this line is filled in"
    location, _, name = agents.qualified(reference).rpartition(":")
    if location.endswith(".py"):
        path = Path(location).resolve().with_suffix("")
        location = ".".join(path.relative_to(Path.cwd()).parts) if path.is_relative_to(Path.cwd()) else path.name
    return f"from {location} import {name}" + ("" if name == "agent" else " as agent")
