"""Times a contender in a process of its own, since some of them patch libraries for good."""

from __future__ import annotations

import gc
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import quantiles

from contenders import CONTENDERS, UNTRACED, Contender, Spans, document, looked_up


@contextmanager
def worker(name: str, variables: dict[str, str]) -> Iterator[Callable[..., float]]:
    """Starts a contender and warms it up. Gives a function that has it run, and returns its CPU ms for one run."""
    command, pipe = [sys.executable, __file__, name], subprocess.PIPE
    with subprocess.Popen(command, env=os.environ | variables, stdin=pipe, stdout=pipe, text=True) as process:

        def cpu_ms(steps: int, runs: int = 1) -> float:
            assert process.stdout
            print(steps, runs, file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise SystemExit(f"{name} failed at {steps} steps.")
            return float(answer)

        cpu_ms(2)
        yield cpu_ms


def summary(values: list[float]) -> str:
    low, middle, high = quantiles(values, n=4)
    return f"{middle:6.2f} (quartiles {low:5.2f} and {high:5.2f})"


def measure(contender: Contender, spans: Spans | None, steps: int, runs: int) -> float:
    keys = [f"k{step}" for step in range(steps)]
    for key in keys:
        document(key)  # made before the clock starts
    looked_up.clear()
    gc.collect()

    began = time.process_time()
    answers = {contender(f"steps={steps}") for _ in range(runs)}
    span_count = spans.drain() if spans else None
    seconds = time.process_time() - began

    assert answers == {f"done {steps}"} and looked_up == keys * runs, f"{answers} after {len(looked_up)} tool calls"
    assert span_count != 0, "it should have been traced"
    return seconds * 1e3 / runs


def main(name: str) -> None:
    spans = None if name in UNTRACED else Spans()
    contender = CONTENDERS[name]()
    for line in sys.stdin:
        print(measure(contender, spans, *map(int, line.split())), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
