"""harness test"""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import agents
from harness.cli.options import FormatOption, HomeOption, use_home
from harness.cli.output import diff_text, err, out, print_json, print_rows, text
from harness.core.errors import SetupError
from harness.core.formatting import count, dollars
from harness.runtime.agent import Agent
from harness.runtime.replay import ReplayMode
from harness.runtime.wiring import Caller
from harness.testing.causes import NO_TOOL_CODE, grouped
from harness.testing.suite import Verdict, check, find_cassettes, write_junit
from harness.testing.trials import Result, Trial, try_live

_LIVE = "With a live model"


def command(
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[PATH...]", help="Default: all kept runs.")] = None,
    agent: Annotated[
        list[str] | None, typer.Option(metavar="AGENT", help="May be repeated: each takes the runs that have its name.")
    ] = None,
    accept: Annotated[bool, typer.Option("--accept", help="Take changes in, with no live call.")] = False,
    live_tools: agents.LiveToolsOption = None,
    deps: agents.DepsOption = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    model: agents.ModelOption = None,
    live_model: Annotated[
        bool, typer.Option("--live-model", help="Run the kept tasks live, with recorded tools.", rich_help_panel=_LIVE)
    ] = False,
    repeat: Annotated[int, typer.Option(min=1, help="Runs of each task.", rich_help_panel=_LIVE)] = 1,
    budget: Annotated[float | None, typer.Option(metavar="USD", help="For all runs.", rich_help_panel=_LIVE)] = None,
    base_url: agents.BaseUrlOption = None,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Replay kept runs against today's agent, and group the failures by cause."""
    folder = use_home(home)
    cassettes = find_cassettes(paths or [], folder)
    loaded = [agents.load_agent(each, model, base_url) for each in agent or ()]
    caller, names = Caller(deps=agents.load_deps(deps), under_test=True), agents.live_tool_names(live_tools)
    if (accept or live_model or names) and not loaded:
        raise SetupError("--accept, --live-tools and --live-model need --agent.")
    if live_model:
        if accept or names or junit or not (budget and budget > 0):
            raise SetupError("--live-model needs a --budget above 0, and takes no --accept, --live-tools or --junit.")
        raise typer.Exit(_judge(asyncio.run(_try_all(cassettes, loaded, caller, repeat, budget)), repeat, style))
    _require_tools(names, loaded)
    verdicts = asyncio.run(_check_all(cassettes, loaded, caller, ReplayMode(names, accept=accept)))
    if junit:
        write_junit(verdicts, junit)
    raise typer.Exit(_sum_up(verdicts, bool(names), style))


def _require_tools(names: list[str] | bool, loaded: Sequence[Agent]) -> None:
    family = [member for each in loaded for member in each.family()]
    known = {tool.name for member in family for tool in member.own_tools}
    if isinstance(names, list) and not any(member.toolsets for member in family) and not known.issuperset(names):
        raise SetupError(f"There is no tool {min({*names} - known)!r}. The tools are: {', '.join(sorted(known))}.")


async def _check_all(paths: list[Path], loaded: Sequence[Agent], caller: Caller, mode: ReplayMode) -> list[Verdict]:
    return [await check(path, loaded, caller, mode) for path in paths]


def _sum_up(verdicts: list[Verdict], with_tools: bool, style: str) -> int:
    outcomes = Counter(verdict.outcome for verdict in verdicts)
    if style == "json":
        print_json(verdicts)
    else:
        _print_problems(verdicts)
    err().print(text(", ".join(f"{times} {outcome}" for outcome, times in outcomes.items()), "bold"))
    if outcomes["diverged"]:
        err().print("--accept takes a changed prompt or description in; --live-model tries it on a live model.")
    if untried := sum(verdict.untried for verdict in verdicts):
        err().print(text(f"{count(untried, 'cassette')} took in a change that no live model has seen yet.", "yellow"))
    if not with_tools:
        err().print(text(f"{NO_TOOL_CODE} --live-tools all runs them.", "dim"))
    nothing_ran = outcomes["skipped"] == len(verdicts)
    return 2 if outcomes["unreadable"] or nothing_ran else int(bool(outcomes["diverged"]))


def _print_problems(verdicts: list[Verdict]) -> None:
    diverged = [verdict for verdict in verdicts if verdict.outcome == "diverged"]
    for cause, _ in Counter(verdict.cause for verdict in diverged).most_common():
        alike = [verdict for verdict in diverged if verdict.cause == cause]
        out().print(text(grouped([str(cause)] * len(alike))[0], "bold red"))
        more = f" and {len(alike) - 5} more" if len(alike) > 5 else ""
        out().print(text(", ".join(_short(verdict.cassette) for verdict in alike[:5]) + more, "dim"))
        out().print(diff_text(alike[0].message), end="\n\n")
    for verdict in verdicts:
        for warning in verdict.not_run:
            out().print(text(f"{_short(verdict.cassette)}: {warning}", "yellow"))
        if verdict.outcome in ("skipped", "unreadable"):
            out().print(text(f"{_short(verdict.cassette)}: {verdict.outcome}. {verdict.message}", "yellow"))


async def _try_all(paths: list[Path], loaded: Sequence[Agent], caller: Caller, repeat: int, usd: float) -> list[Trial]:
    trials = []
    async for trial in try_live(paths, loaded, caller, repeat, usd):
        err().print(text(f"{_short(trial.cassette)}: {count(len(trial.after), 'live run')}", "dim"))
        trials.append(trial)
    if not trials:
        raise SetupError(f"No cassette was recorded from an agent called {' or '.join(each.name for each in loaded)}.")
    return trials


def _judge(trials: list[Trial], repeat: int, style: str) -> int:
    rows = [
        ("", f"after #{number}", *_cells(result)) if number else (_short(trial.cassette), "before", *_cells(result))
        for trial in trials
        for number, result in enumerate([trial.before, *trial.after])
    ]
    if style == "json":
        print_json(trials)
    else:
        print_rows(("cassette", "", "outcome", "tools", "steps", "cost", "run"), rows)
    after = [result for trial in trials for result in trial.after]
    completed, spent = sum(each.status == "completed" for each in after), sum(each.cost_usd or 0 for each in after)
    err().print(text(f"{completed} of {count(len(after), 'live run')} completed, for {dollars(spent)}.", "bold"))
    if not_run := repeat * len(trials) - len(after):
        err().print(text(f"The budget ran out with {count(not_run, 'run')} to go.", "yellow"))
    return int(bool(not_run) or any(trial.got_worse for trial in trials))


def _cells(run: Result) -> tuple[object, ...]:
    return f"{run.status} ({run.reason})", " → ".join(run.tools), run.steps, dollars(run.cost_usd), run.run_id


def _short(path: str) -> str:
    return path.removeprefix(f"{Path.cwd()}/")
