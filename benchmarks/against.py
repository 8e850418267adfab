"""The CPU of this checkout against that of a commit, side by side. Under 1 is quicker than the commit.

Both use the packages that are installed here, and each replays its own recording.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from contenders import environment
from servers import serving
from worker import summary, worker

CHECKOUT = Path(__file__).parents[1]

# The contender, its tool calls in a run, and its runs in a round. A replay follows the run that records for it.
WORK = {
    "a two-step run": ("harness", 1, 30),
    "a 100-step run": ("harness", 100, 1),
    "a replay of 100 steps": ("harness-replay", 100, 1),
}


def extract(commit: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", commit, "harness"], cwd=CHECKOUT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--rounds", type=int, default=61)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder, url = Path(stack.enter_context(tempfile.TemporaryDirectory())), stack.enter_context(serving())
        sources, workers = {"ours": CHECKOUT, "theirs": extract(options.commit, folder)}, {}
        for side, source in sources.items():
            variables = environment(url, folder / side) | {"PYTHONPATH": str(source)}
            for name in ("harness", "harness-replay"):
                workers[side, name] = stack.enter_context(worker(name, variables))
        ratios = defaultdict(list)
        for number in range(options.rounds):
            order = sorted(sources, reverse=number % 2 == 1)  # so that neither gains by going first
            for label, (name, steps, runs) in WORK.items():
                cpu_ms = {side: workers[side, name](steps, runs) for side in order}
                ratios[label].append(cpu_ms["ours"] / cpu_ms["theirs"])
    for label, values in ratios.items():
        print(f"{summary(values)}  {label}, this checkout / {options.commit}")


if __name__ == "__main__":
    main()
