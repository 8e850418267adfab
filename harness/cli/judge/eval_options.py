"""The suite that `eval` and `rescore` name, and the options that they share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from harness.core.errors import SetupError
from harness.core.loading import load_object
from harness.evals import Eval
from harness.evals.case_files import is_case_file
from harness.evals.scoring import load_scorer

SUITE_HELP = "file.py:name or module:name of an Eval, or a .jsonl or .csv file of cases."

SuiteArgument = Annotated[str, typer.Argument(metavar="SUITE", help=SUITE_HELP)]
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
