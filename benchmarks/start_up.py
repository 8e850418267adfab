"""How long short commands take from start to exit, against importing the Anthropic SDK. They take turns."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

ROUNDS = 11
HARNESS = [sys.executable, "-m", "harness"]
YARDSTICK = "import anthropic"
COMMANDS = {
    YARDSTICK: [sys.executable, "-c", YARDSTICK],
    "harness --help (at most 0.15)": [*HARNESS, "--help"],
    "harness replay (at most 0.35)": [*HARNESS, "replay", "last"],
    "harness show (at most 0.35)": [*HARNESS, "show", "last"],
}


def seconds(command: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # no installed program runs without its bytecode
    with tempfile.TemporaryDirectory() as home:
        os.environ["HARNESS_HOME"] = home
        seconds([*HARNESS, "run", "weather", "What should I wear in Austin today?", "--model", "test"])
        rounds = [{label: seconds(command) for label, command in COMMANDS.items()} for _ in range(ROUNDS + 1)][1:]
    medians = {label: median(each[label] for each in rounds) for label in COMMANDS}
    for label, took in medians.items():
        print(f"{took / medians[YARDSTICK]:7.2f}  {label}, {took:.2f} s")


if __name__ == "__main__":
    main()
