"""harness eval"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from harness.cli import agents, options
from harness.cli.judge import quality_views as views
from harness.cli.judge.eval_summaries import append_markdown, as_json, write_junit_of
from harness.cli.output import err, out, print_json, print_rows, text
from harness.core.errors import SetupError
from harness.core.formatting import shorten
from harness.core.loading import load_object
from harness.evals import Case, Eval, Report
from harness.evals.case_files import is_case_file
from harness.evals.scoring import load_scorer
from harness.evals.suite import CONCURRENCY
from harness.regression.deps import DepsFactory
from harness.runtime.run import recording_of

_GATE = "The gate"
_MOST_CASES = 10
SUITE_HELP = "file.py:name or module:name of an Eval, or a .jsonl or .csv file of cases."

ScorerOption = Annotated[
    list[str] | None,
    typer.Option(
        "--scorer",
        metavar="SCORER",
        help="equals, contains, calls or file.py:name, in place of the suite's. May be repeated.",
    ),
]
ConcurrencyOption = Annotated[int, typer.Option("--concurrency", min=1, metavar="N", help="Trials at a time.")]
BudgetOption = Annotated[
    float | None, typer.Option("--budget", metavar="USD", help="For all that this command spends, judges too.")
]


def command(
    suite: Annotated[str, typer.Argument(metavar="SUITE", help=SUITE_HELP)],
    program: agents.TrialProgramArgument = None,
    agent: agents.AgentOption = None,
    variant: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the model's name.")] = None,
    model: agents.ModelOption = None,
    base_url: agents.BaseUrlOption = None,
    scorer: ScorerOption = None,
    case: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this case. May be repeated.")] = None,
    deps: agents.DepsOption = None,
    live_tools: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME...", help="Tools that may write, or 'all', for cases that start in a recorded run."),
    ] = None,
    approve: agents.ApproveOption = None,
    repeat: Annotated[int | None, typer.Option(min=1, metavar="N", help="Trials of each case. Default: 1.")] = None,
    concurrency: ConcurrencyOption = CONCURRENCY,
    budget: BudgetOption = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the variant's latest execution.")] = False,
    rerun: Annotated[
        bool, typer.Option("--rerun", help="With --resume, start trials anew whose tools have already acted.")
    ] = False,
    tag: options.TagOption = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="VARIANT", help="Exit 1 if worse than this one.", rich_help_panel=_GATE)
    ] = None,
    gate: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A score to compare. Default: all.", rich_help_panel=_GATE)
    ] = None,
    minimum: Annotated[
        list[str] | None,
        typer.Option("--min", metavar="NAME=VALUE", help="Exit 1 if a score's mean is lower.", rich_help_panel=_GATE),
    ] = None,
    keep: Annotated[
        bool,
        typer.Option("--keep", help="Save it in cassettes/evals/, as a baseline to commit.", rich_help_panel=_GATE),
    ] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.", rich_help_panel=_GATE)] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Append a Markdown summary.", rich_help_panel=_GATE)
    ] = None,
    style: options.FormatOption = "table",
    home: options.HomeOption = None,
) -> None:
    """Run an agent on a suite of cases, score the runs, and compare them with a baseline's."""
    options.use_home(home)
    chosen: dict[str, Any] = {
        "variant": variant,
        "only": case or (),
        "repeat": repeat,
        "resume": resume,
        "rerun": rerun,
        "live_tools": agents.live_tool_names(live_tools),
    }
    held_to: dict[str, Any] = {"baseline": baseline, "gate": gate or (), "minimum": _minimums(minimum), "keep": keep}
    tags = options.parse_pairs(tag) | {"eval.source": suite}
    loaded, tried = load_suite(suite, scorer), agents.load_trial_agent(agent, program, model, base_url)
    if deps:
        loaded = Eval(loaded.name, loaded.cases, loaded.scorers, deps=_of_each_case(deps), approve=loaded.approve)
    if approve is not None:
        loaded = Eval(loaded.name, loaded.cases, loaded.scorers, deps=loaded.deps, approve=lambda call: approve)
    try:
        report = loaded.run(tried, concurrency=concurrency, budget_usd=budget, tags=tags, **chosen, **held_to)
    except KeyboardInterrupt:
        err().print("Interrupted. The same command with --resume goes on, and keeps the trials that finished.")
        raise typer.Exit(130) from None
    if style == "json":
        print_json(as_json(report))
    else:
        _show(report, views.home_option(home))
    if junit:
        write_junit_of(report, junit)
    if markdown:
        append_markdown(report, markdown)
    raise typer.Exit(0 if report.passed else 1)


def load_suite(reference: str, scorer_references: list[str] | None) -> Eval:
    scorers = [load_scorer(each) for each in scorer_references or ()]
    if is_case_file(path := Path(reference)):
        if not scorers:
            raise SetupError("A file of cases needs --scorer: equals, contains, calls or file.py:name.")
        return Eval(path.stem, path, scorers)
    suite = load_object(reference)
    if not isinstance(suite, Eval):
        raise SetupError(f"{reference} is a {type(suite).__name__}, not a harness.evals.Eval.")
    return Eval(suite.name, suite.cases, scorers, deps=suite.deps, approve=suite.approve) if scorers else suite


def _of_each_case(reference: str) -> Callable[[Case], Any]:
    factory = DepsFactory(reference)

    async def make(case: Case) -> Any:
        recorded = recording_of(case.run).started.tags if case.run else case.metadata.get("tags", {})
        return await factory.make({**recorded, **{name: str(value) for name, value in case.tags.items()}})

    return make


def _minimums(pairs: list[str] | None) -> dict[str, float]:
    try:
        return {name: float(value) for name, value in options.parse_pairs(pairs, "--min").items()}
    except ValueError:
        raise SetupError(f"--min takes NAME=NUMBER, such as resolved=0.9, not {' '.join(pairs or ())!r}.") from None


def _show(report: Report, home: str) -> None:
    views.show_verdicts(report.comparisons)
    views.show_groups(report.groups, "variant", report.model_labelled)
    views.show_leads(report.comparisons, home)
    if report.retried:
        _show_retried(report, home)
    elif not report.comparisons:
        _show_failed(report, home)
    views.show_notes(report.notes)
    verdicts = {comparison.summary for comparison in report.comparisons}
    for check in report.checks:
        if check.message not in verdicts:
            out().print(text(check.message, "" if check.passed else "red"), soft_wrap=False)
    if report.kept:
        out().print(text(f"Kept as {report.kept}. Commit it with the .scores file beside it."))
    if len(report.checks) > 1 or not report.passed:
        out().print(text("The gate passed.", "bold green") if report.passed else text("The gate failed.", "bold red"))


def _show_retried(report: Report, home: str) -> None:
    def figures(scores: dict[str, float]) -> str:
        return ", ".join(f"{name} {value:.3g}" for name, value in scores.items())

    rows = []
    for each in sorted(report.retried, key=lambda each: sum(each.now.values()))[:_MOST_CASES]:
        diff = f"harness diff {each.run_id} {each.trial_run_ids[0]}{home}" if each.trial_run_ids else ""
        rows.append((shorten(each.case, 40), each.at, figures(each.recorded), figures(each.now), diff))
    print_rows(("case", "from step", "recorded", "now", ""), rows, title="Beside the recordings, for reference only")
    if more := len(report.retried) - len(rows):
        out().print(f"and {more:,} more, which --format json lists", style="dim")
    out().print()


def _show_failed(report: Report, home: str) -> None:
    failed = {trial.case.name: trial for trial in report.trials if trial.failed_scores}
    if not failed:
        return
    out().print(text("Cases with a failed trial:", "bold"))
    for name, trial in list(failed.items())[:_MOST_CASES]:
        said = f"  {shorten(name, 40)} ({', '.join(trial.failed_scores)}) "
        out().print(text(said), text(f"harness why {trial.run.id}{home}", "cyan"))
    if len(failed) > _MOST_CASES:
        out().print(f"  and {len(failed) - _MOST_CASES:,} more, which --format json lists", style="dim")
    out().print()
