"""Baselines: keep one under `cassettes/evals/` to be committed, find it again, and check that a gate can use it."""

from __future__ import annotations

import itertools
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness.cassette.mask.masker import Masker
from harness.core.errors import SetupError
from harness.core.formatting import count
from harness.core.home import Home
from harness.evals.manifest import Manifest
from harness.evals.trial import Trial
from harness.reports.quality.paired import PairedCase, has_too_few_trials
from harness.reports.quality.queries import Execution, execution_scores
from harness.runtime.keep import keep_all, kept_path
from harness.runtime.run import recording_of
from harness.store.database import connect
from harness.traffic.importing import Importer


def keep_baseline(suite: str, variant: str, trials: Sequence[Trial]) -> Path:
    """With their scores. It replaces the variant's earlier one."""
    return keep_all(
        [recording_of(run) for trial in trials for run in trial.own_runs], kept_name(suite, variant), (), True
    )


def import_baseline(suite: str, variant: str, home: Home) -> None:
    """Only the runs in `cassettes/runs/` are indexed, and a fresh checkout has none."""
    if (path := kept_path(home, kept_name(suite, variant))).is_file():
        Importer(home).add(path)


def kept_name(suite: str, variant: str) -> str:
    return "/".join(re.sub(r"^\W|[^\w.=-]", "_", part)[:150] for part in ("evals", suite, variant))


def of_variant(known: Sequence[Execution], variant: str, masker: Masker) -> list[Execution]:
    return [each for each in known if each.variant in (variant, masker.label(variant))]


def choose_baseline(known: Sequence[Execution], name: str, suite: str, masker: Masker) -> Execution:
    """The variant's latest complete execution that did not fail its gate."""
    candidates = of_variant(known, name, masker)
    complete = [each for each in candidates if each.is_complete]
    for each in reversed(complete):
        if Manifest.load(each.id, Home.find()).passed_gate is not False:
            return each
    if complete:
        raise SetupError(
            f"No execution of {name!r} has passed its gate, so none is a baseline. "
            f"To take today's results as the baseline, run with --variant {shlex.quote(name)} and no gate."
        )
    if candidates:
        raise SetupError(f"The baseline {name!r} has no complete execution. Finish it with `harness eval --resume`.")
    others = ", ".join(dict.fromkeys(str(each.variant) for each in known))
    raise SetupError(
        f"{suite} has no variant {name!r} to serve as the baseline{f', only: {others}' if others else ''}. "
        f"Run it with --variant {name}. For CI, add --keep and commit cassettes/evals/."
    )


def require_comparable(baseline: Execution, compared: list[str], hashes: set[str], repeat: int) -> None:
    with connect() as db:
        scores = {name: execution_scores(db, baseline.id, name) for name in compared}
    for name in compared:
        trials = [trial for trial in scores[name] if not trial.is_superseded]
        common = [trial for trial in trials if trial.case_key.rpartition("/")[2] in hashes]
        if all(trial.value is None for trial in trials):
            raise SetupError(
                f"The baseline {baseline.variant!r} has no score called {name!r}. "
                "Run it again, add the score with `harness rescore`, or choose the other scores with --gate."
            )
        if not common:
            raise SetupError(
                f"The baseline {baseline.variant!r} has no case in common with these, and an edited case is a new one. "
                "Run the baseline again on today's cases."
            )
        if unscored := [trial for trial in common if trial.value is None]:
            raise SetupError(
                f"The baseline {baseline.variant!r} lacks {name!r} for {count(len(unscored), 'trial')}, such as "
                f"{unscored[0].run_id}. Finish it with `harness eval --resume`, or run it again."
            )
        _require_enough_trials(list(Counter(trial.case_key for trial in common).values()), repeat, len(compared))


def _require_enough_trials(before: list[int], repeat: int, scores: int) -> None:
    """A gate must be able to fail. `before` has the baseline's number of trials of each case."""

    def is_too_small(baseline: list[int], trials: int) -> bool:
        return has_too_few_trials([PairedCase([1] * each, [0] * trials) for each in baseline], scores)

    if is_too_small(before, repeat):
        enough = next(n for n in itertools.count(repeat) if not is_too_small([max(n, each) for each in before], n))
        where = "here and for the baseline" if is_too_small(before, enough) else "here"
        raise SetupError(
            f"With {count(len(before), 'case')} and so few trials, even a fall from all passing to all failing could "
            f"be chance, so the gate could never fail. Give --repeat {enough} {where}."
        )
