"""harness rescore"""

from __future__ import annotations

from statistics import fmean
from typing import Annotated

import typer

from harness.cli import options
from harness.cli.agents import MaskOption, masks_given
from harness.cli.judge.eval import SUITE_HELP, BudgetOption, ConcurrencyOption, ScorerOption, load_suite
from harness.cli.output import err, print_rows, text
from harness.core.errors import SetupError
from harness.evals import Eval
from harness.evals.recorded import matching_runs
from harness.evals.report import unscored_reasons
from harness.evals.scoring import load_scorer
from harness.evals.suite import CONCURRENCY
from harness.store.filters import RunFilter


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
    trials = loaded.score(
        matching_runs(where), concurrency=concurrency, budget_usd=budget, mask=masks_given(mask, None)
    )
    values = {
        each.name: [t.scores[each.name].value for t in trials if each.name in t.scores] for each in loaded.scorers
    }
    rows = [
        (name, len(found), len(trials) - len(found), fmean(found) if found else None) for name, found in values.items()
    ]
    print_rows(("score", "scored", "unscored", "mean"), rows, style)
    for reason in unscored_reasons(trials):
        err().print(text(reason, "yellow"))
    raise typer.Exit(int(any(trial.unscored for trial in trials)))
