"""harness test"""

from __future__ import annotations

import asyncio
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from harness.agent.spend import SharedBudget
from harness.cli import agents
from harness.cli.options import FormatOption, HomeOption, after_dashes, use_home
from harness.cli.output import diff_text, err, out, print_json, text
from harness.core.errors import SetupError
from harness.core.formatting import count
from harness.regression.causes import NO_TOOL_CODE, UNTRIED, grouped, how_to_update
from harness.regression.deps import DepsFactory
from harness.regression.junit import write_junit
from harness.regression.suite import Verdict, check, find_cassettes, shown_path
from harness.runtime.agent import Agent
from harness.runtime.replay import ReplayMode
from harness.runtime.wiring import Caller


def _live_option(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, **settings, rich_help_panel="With a live model")


def command(
    context: typer.Context,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH...] [-- COMMAND...]", help="Default: all kept runs. COMMAND is a program's."),
    ] = None,
    agent: Annotated[
        list[str] | None, typer.Option(metavar="AGENT", help="May be repeated: each takes the runs that have its name.")
    ] = None,
    accept: Annotated[bool, typer.Option("--accept", help="Take changes in, with no live call.")] = False,
    live_tools: agents.LiveToolsOption = None,
    deps: agents.DepsOption = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    model: agents.ModelOption = None,
    mask: agents.MaskOption = None,
    volatile: agents.VolatileOption = None,
    live_model: Annotated[
        bool, _live_option("--live-model", help="Run the kept tasks live. Only the --live-tools really run.")
    ] = False,
    update: Annotated[
        bool, _live_option("--update", help="Try the cassettes that changed, and replace those that pass a --scorer.")
    ] = False,
    each_step: Annotated[
        bool, _live_option("--each-step", help="Ask each recorded step again, and run no tool.")
    ] = False,
    scorer: Annotated[
        list[str] | None, _live_option(metavar="SCORER", help="file.py:name, equals or contains. May be repeated.")
    ] = None,
    allow_unrecorded: Annotated[
        bool, _live_option("--allow-unrecorded", help="Do not fail for a tool call that the recording lacks.")
    ] = False,
    repeat: Annotated[int, _live_option(min=1, help="Runs of each task.")] = 1,
    budget: Annotated[float | None, _live_option(metavar="USD", help="For all runs.")] = None,
    base_url: agents.BaseUrlOption = None,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Replay kept runs against today's agent, and group the failures by cause."""
    folder, program = use_home(home), after_dashes(context)
    paths = (paths or [])[: -len(program) or None]
    cassettes = find_cassettes(paths, folder)
    if program and (agent or model or base_url or each_step):
        raise SetupError("With -- COMMAND the program drives itself, so it takes none of the loop's options.")
    loaded = [agents.load_agent(each, model, base_url) for each in agent or ()]
    factory, names = DepsFactory(deps), agents.live_tool_names(live_tools)
    if (each_step or scorer or allow_unrecorded or update) and not live_model:
        raise SetupError("--each-step, --scorer, --update and --allow-unrecorded go with --live-model.")
    if each_step and (scorer or names or not (loaded or model)):
        raise SetupError("--each-step needs --agent or --model. It runs no tool, so takes no --live-tools or --scorer.")
    if update and (allow_unrecorded or not scorer):
        raise SetupError("--update keeps only runs that were judged. Give it a --scorer, and no --allow-unrecorded.")
    if (accept or live_model or names) and not (loaded or each_step or program):
        raise SetupError("--accept, --live-tools and --live-model need --agent.")
    caller = Caller(masks=mask or (), volatile=volatile or (), under_test=True)
    if program and live_model and names is not True:
        raise SetupError("With a live model, the program's tools really run. Allow it with --live-tools all.")
    if not program:
        _require_tools(names, loaded)
    if live_model:
        from harness.cli.debug import live_reports  # a replay needs none of its imports
        from harness.evals.programs import ProgramAgent
        from harness.regression.live_model import LiveTest

        if accept or junit or not (budget and budget > 0):
            raise SetupError("--live-model needs a --budget above 0, and takes no --accept or --junit.")
        other = ProgramAgent(program) if program else None
        test = LiveTest(loaded, caller, factory, repeat, SharedBudget(budget), names, update, other)
        if each_step:
            bare_model = Agent(model, base_url=base_url) if model else None
            raise typer.Exit(live_reports.report_steps(test, cassettes, bare_model, style))
        if update:
            raise typer.Exit(live_reports.report_updates(test, cassettes, scorer or [], style))
        raise typer.Exit(live_reports.report_tasks(test, cassettes, scorer or [], allow_unrecorded, style))
    mode = ReplayMode(names, accept=accept)
    if program:
        from harness.evals.programs import ProgramAgent  # a replay of our own loop needs neither
        from harness.regression.programs import check_programs

        verdicts = check_programs(cassettes, ProgramAgent(program), factory, mode, caller)
    else:
        verdicts = asyncio.run(_check_all(cassettes, loaded, factory, mode, caller))
    if junit:
        write_junit(junit, "harness", [verdict.for_junit() for verdict in verdicts])
    chosen = [*map(str, paths), *(word for each in agent or ["AGENT"] * (not program) for word in ("--agent", each))]
    advice = how_to_update(shlex.join(chosen + (["--deps", deps] if deps else [])), program)
    raise typer.Exit(_sum_up(verdicts, bool(names), advice, style))


def _require_tools(names: list[str] | bool, loaded: Sequence[Agent]) -> None:
    family = [member for each in loaded for member in each.family()]
    known = {tool.name for member in family for tool in member.own_tools}
    if isinstance(names, list) and not any(member.toolsets for member in family) and not known.issuperset(names):
        raise SetupError(f"There is no tool {min({*names} - known)!r}. The tools are: {', '.join(sorted(known))}.")


async def _check_all(
    paths: list[Path], loaded: Sequence[Agent], deps: DepsFactory, mode: ReplayMode, caller: Caller
) -> list[Verdict]:
    return [await check(path, loaded, deps, mode, caller) for path in paths]


def _sum_up(verdicts: list[Verdict], with_tools: bool, how_to_go_live: str, style: str) -> int:
    outcomes = Counter(verdict.outcome for verdict in verdicts)
    if style == "json":
        print_json(verdicts)
    else:
        _print_problems(verdicts)
    err().print(text(", ".join(f"{times} {outcome}" for outcome, times in outcomes.items()), "bold"))
    if untried := sum(verdict.untried for verdict in verdicts):
        err().print(text(f"{count(untried, 'cassette')} {UNTRIED}", "yellow"))
    if untried or outcomes["diverged"]:
        err().print(text(how_to_go_live))
    if outcomes["diverged"]:
        err().print("--accept takes a changed prompt or description in, untried.")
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
        out().print(text(", ".join(shown_path(verdict.cassette) for verdict in alike[:5]) + more, "dim"))
        out().print(diff_text(alike[0].message), end="\n\n")
    for verdict in verdicts:
        for warning in verdict.not_run:
            out().print(text(f"{shown_path(verdict.cassette)}: {warning}", "yellow"))
        if verdict.outcome == "accepted":
            out().print(text(f"{shown_path(verdict.cassette)} was rewritten.", "bold"))
            out().print(diff_text(verdict.message))
        if verdict.outcome in ("skipped", "unreadable"):
            out().print(text(f"{shown_path(verdict.cassette)}: {verdict.outcome}. {verdict.message}", "yellow"))
