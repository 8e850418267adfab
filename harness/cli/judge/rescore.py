"""harness rescore"""

from __future__ import annotations

import shlex
from hashlib import sha256
from statistics import fmean
from typing import Annotated

import typer

from harness.cli import options
from harness.cli.agents import MaskOption, masks_given
from harness.cli.judge.eval import SUITE_HELP, BudgetOption, ConcurrencyOption, ScorerOption, load_suite
from harness.cli.output import err, print_rows, text
from harness.core.errors import SetupError
from harness.core.formatting import count
from harness.evals import Eval
from harness.evals.recorded import matching_runs
from harness.evals.report import unscored_reasons
from harness.evals.scoring import load_scorer
from harness.evals.suite import CONCURRENCY
from harness.store.database import connect
from harness.store.filters import RunFilter, ScoreCondition
from harness.store.queries import find_runs


def command(
    suite: Annotated[
        str | None, typer.Argument(metavar="[SUITE]", help=f"{SUITE_HELP} With no filter, its own trials are scored.")
    ] = None,
    scorer: ScorerOption = None,
    score: options.ScoreFilterOption = None,
    tag: options.TagOption = None,
    agent: options.AgentFilterOption = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    sample: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only N at random, the same each time, and none twice.")
    ] = None,
    concurrency: ConcurrencyOption = CONCURRENCY,
    budget: BudgetOption = None,
    mask: MaskOption = None,
    style: options.TabularFormatOption = "table",
    home: options.HomeOption = None,
) -> None:
    """Apply scorers to conversations that exist, with no new run of the agent. Exit 1 if any is left unscored."""
    options.use_home(home)
    if not (suite or scorer):
        raise SetupError("Name a SUITE, or give --scorer.")
    loaded = load_suite(suite, scorer) if suite else Eval("rescore", [], [load_scorer(each) for each in scorer or ()])
    where = RunFilter.parse(scores=score, since=since, until=until, agent=agent, tags=options.parse_pairs(tag))
    if suite and where == RunFilter():
        where = RunFilter(tags={"eval.suite": loaded.name})
    runs = matching_runs(where, midway_trials=bool(suite) or any(name.startswith("eval.") for name in where.tags))
    if sample:
        runs = _still_unscored(sorted(runs, key=lambda run_id: sha256(run_id.encode()).digest())[:sample], loaded)
    trials = loaded.score(runs, concurrency=concurrency, budget_usd=budget, mask=masks_given(mask, None))
    values = {
        each.name: [t.scores[each.name].value for t in trials if each.name in t.scores] for each in loaded.scorers
    }
    rows = [
        (name, len(found), len(trials) - len(found), fmean(found) if found else None) for name, found in values.items()
    ]
    print_rows(("score", "scored", "unscored", "mean"), rows, style)
    for reason in unscored_reasons(trials):
        err().print(text(reason, "yellow"))
    if labelled := sorted({name for trial in trials for name, each in trial.scores.items() if each.label}):
        name = shlex.quote(labelled[0])
        err().print(text(f"`harness patterns {name}` counts its labels."))
        err().print(text(f"To check them, score some yourself: `harness quality {name} --agrees-with SCORE`."))
    raise typer.Exit(int(any(trial.unscored for trial in trials)))


def _still_unscored(sample: list[str], suite: Eval) -> list[str]:
    """So that the same command goes on where a budget or Ctrl-C stopped it."""
    with connect() as db:
        done = set(find_runs(db, RunFilter(scores=tuple(ScoreCondition(scorer.name) for scorer in suite.scorers))))
    if skipped := len(done.intersection(sample)):
        err().print(f"Skipped {count(skipped, 'conversation')} of the sample, scored already.")
    return [run_id for run_id in sample if run_id not in done]
