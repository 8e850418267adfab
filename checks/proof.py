"""How often `bisect` names the planted step, and how often a verdict is wrong. Seeded, through the real runner.

python -m checks.proof [ROUNDS]
"""

import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import TypeVar

from tests.evals.planted import bisected, retried

T = TypeVar("T")


def in_an_empty_home(work: Callable[[], T]) -> T:
    with tempfile.TemporaryDirectory() as home:
        os.environ["HARNESS_HOME"] = home
        return work()


def bisections(rounds: int, chance: float) -> str:
    planted = [1 + seed % 20 for seed in range(rounds)]
    found = [in_an_empty_home(partial(bisected, step, chance, seed)) for seed, step in enumerate(planted)]
    named = sum(each.step is not None for each in found)
    right = sum(each.step == str(step) for each, step in zip(found, planted, strict=True))
    forks = f"{fmean(each.forks for each in found):.0f} forks, and {max(each.forks for each in found)} at most"
    return f"of {rounds}, {named} named a step and {right} the planted one, in {forks}"


def verdicts(rounds: int, chance_after: float) -> str:
    told, rates = Counter[str](), []
    for seed in range(rounds):
        report = in_an_empty_home(partial(retried, seed, 12, 3, chance_after))
        told[report.comparisons[0].verdict] += 1
        rates += [each.now["arrived"] for each in report.retried]
    return f"{dict(told)}; {fmean(rates):.0%} of trials passed, and none of the recorded runs"


if __name__ == "__main__":
    rounds = int(sys.argv[1]) if sys.argv[1:] else 100
    print("A bad decision taken 1 time in 5:", bisections(rounds, 0.2), flush=True)
    print("An agent that always fails:", bisections(rounds // 10, 1), flush=True)
    print("The unchanged agent:", verdicts(rounds, 0.4), flush=True)
    print("A fix, from 4 failures in 10 to 1 in 20:", verdicts(rounds // 5, 0.05))
