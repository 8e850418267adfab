"""harness bisect"""

from __future__ import annotations

import asyncio
import shlex
from typing import Annotated, Any

import typer

from harness.agent.spend import SharedBudget
from harness.analysis.change_point import likeliest
from harness.analysis.transcript import signature, steps
from harness.cassette.locate import locate
from harness.cassette.recording import Recording
from harness.cli import agents
from harness.cli.judge.quality_views import home_option, show_notes
from harness.cli.options import FormatOption, HomeOption, RunArgument, use_home
from harness.cli.output import err, out, print_json, print_rows, text
from harness.core.errors import SetupError
from harness.core.formatting import count, dollars, shorten
from harness.evals.bisect import MAX_FORKS, Bisection, Bisector
from harness.evals.scoring import load_scorer
from harness.regression.deps import DepsFactory
from harness.runtime.wiring import Caller

_SAID = {True: "passed", False: "failed", None: "went unscored"}


def command(
    run: RunArgument,
    scorer: Annotated[str, typer.Option(metavar="SCORER", help="file.py:name, or equals, contains or calls.")],
    program: agents.TrialProgramArgument = None,
    agent: Annotated[str | None, typer.Option(metavar="AGENT", help="The agent that made the run, unchanged.")] = None,
    expected: Annotated[str | None, typer.Option(metavar="VALUE", help="What the scorer's case expects.")] = None,
    live_tools: agents.LiveToolsOption = None,
    approve: agents.ApproveOption = None,
    deps: agents.DepsOption = None,
    budget: Annotated[float | None, typer.Option(metavar="USD", help="For this command's forks and judges.")] = None,
    max_forks: Annotated[int, typer.Option(min=1, metavar="N", help="With those of earlier commands.")] = MAX_FORKS,
    restart: Annotated[bool, typer.Option("--restart", help="Leave out the forks of earlier commands.")] = False,
    model: agents.ModelOption = None,
    base_url: agents.BaseUrlOption = None,
    mask: agents.MaskOption = None,
    style: FormatOption = "table",
    home: HomeOption = None,
) -> None:
    """Find the last step from which a fork of a failed run still tends to pass. The same command goes on."""
    recording = locate(run, folder := use_home(home))
    for tag in ("eval.judged", "eval.bisected"):  # once it has begun, the last run is a fork or that fork's judge
        if run == "last" and tag in recording.started.tags:
            recording = locate(recording.started.tags[tag], folder)
    if not (budget is None or budget > 0):
        raise SetupError(f"A budget must be more than 0 dollars, not {budget!r}.")
    bisector = Bisector(
        recording,
        agents.load_trial_agent(agent, program, model, base_url),
        load_scorer(scorer),
        SharedBudget(budget),
        DepsFactory(deps).make if deps else None,
        agents.live_tool_names(live_tools),
        expected,
        Caller(masks=mask or ()),
        max_forks,
        approve,
    )
    bisection = Bisection.of(recording) if restart else bisector.so_far()
    if bisection.forks:
        err().print(f"Counting {count(bisection.forks, 'earlier fork')} too. --restart leaves them out.", style="dim")
    try:
        asyncio.run(_follow(bisector, bisection))
    except KeyboardInterrupt:
        err().print(f"Interrupted. The same command, with {recording.id} as its RUN, goes on from these forks.")
        raise typer.Exit(130) from None
    if style == "json":
        print_json(_as_json(bisection, bisector.budget))
    else:
        show_bisection(bisection, recording)
        if bisection.step:
            where = recording.id if run == "last" else run
            out().print(text(f"harness show {shlex.quote(where)} --step {bisection.step}{home_option(home)}", "cyan"))
    raise typer.Exit(int(bisection.outcome == "open"))


async def _follow(bisector: Bisector, bisection: Bisection) -> None:
    async for at, passed in bisector.forks(bisection):
        so_far = f"{count(bisection.forks, 'fork')}, about {dollars(bisector.budget.spent_usd)}"
        err().print(f"A fork from step {at} {_SAID[passed]} ({so_far}).", style="dim")


def show_bisection(bisection: Bisection, run: Recording) -> None:
    taken, rows = steps(run), []
    for each in (step for step in bisection.steps if step.trials):
        step = taken[each.step]
        did = ", ".join(map(signature, step.calls)) or f"says “{step.turn.text if step.turn else ''}”"
        rate = f"{each.passes / each.trials:.0%}"
        rows.append((each.step, f"{each.passes} of {each.trials}", rate, shorten(did, 80)))
    print_rows(("from step", "forks passed", "rate", "what the run did there"), rows)
    out().print(text(f"\n{_conclusion(bisection, run)}", "bold"), soft_wrap=False)
    show_notes(bisection.notes)


def _conclusion(bisection: Bisection, run: Recording) -> str:
    if bisection.step:
        return f"The run was lost at step {bisection.step}, the last from which a fork tends to pass."
    if bisection.outcome == "no_chance":
        before = f" Or it was lost in an earlier turn, such as {turn}." if (turn := run.started.after_run_id) else ""
        return f"The run never had a chance: forks fail even from its first step.{before}"
    best = likeliest(bisection.steps)
    guess = f"step {bisection.steps[best.good_steps - 1].step}" if best.good_steps else "that it never had a chance"
    return "It is still open." + f" The likeliest is {guess}, at {best.chance:.0%}." * bool(bisection.forks)


def _as_json(bisection: Bisection, budget: SharedBudget) -> dict[str, Any]:
    named = {name: getattr(bisection, name) for name in ("run_id", "step", "outcome", "forks", "notes")}
    return named | {"tried": [step for step in bisection.steps if step.trials], "budget_used_usd": budget.spent_usd}
