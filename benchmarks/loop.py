"""CPU per step, live and replayed, against the peers in `contenders.py`.

Contenders take turns. A machine's speed drifts, so each ratio is taken within a round, and the median round counts.
"""

from __future__ import annotations

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from contenders import MODEL_BY_FORMAT, TOOL_OUTPUT_BYTES, environment
from servers import serving
from worker import summary, worker

from harness import Agent
from harness.testing import ScriptedModel

HERE = Path(__file__).parent
FORMATS = list(MODEL_BY_FORMAT)  # harness in each, against one server

# A replay follows the run that records for it.
PLAN = {
    10: ["harness", "sdk-vcr-otel", "sdk-vcr-otel-replay-strict"],
    100: [
        "harness", "harness-replay", "sdk-loop", "harness-unstreamed", "sdk-vcr-otel", "sdk-vcr-otel-replay",
        "pydantic-ai", *FORMATS,
    ],
    300: ["harness", "sdk-loop"],
}  # fmt: skip
RATIOS = [
    (100, "harness", "sdk-loop", "at most 0.7"),
    (300, "harness", "sdk-loop", "at most 0.5"),
    (100, "sdk-vcr-otel", "harness", "at least 3"),
    (100, "pydantic-ai", "harness", "at least 5"),
    (100, "sdk-vcr-otel-replay", "harness-replay", "at least 20"),
    (100, "harness-unstreamed", "sdk-loop", "neither streams"),
    (100, "sdk-vcr-otel", "harness-unstreamed", "neither streams"),
    *((100, name, "sdk-loop", "by format") for name in FORMATS),
]


def suite_cpu_ms(folder: Path, cassettes: int) -> float:
    """`harness test` over many copies of the ten-step run, with its start-up."""
    (folder / "suite").mkdir()
    for number in range(cassettes):
        shutil.copy(folder / "steps=10.jsonl", folder / "suite" / f"{number}.jsonl")
    (folder / "subject.py").write_text(
        f"import sys; sys.path[:0] = [{str(HERE)!r}]\nimport contenders; agent = contenders.agent()"
    )
    command = [sys.executable, "-m", "harness", "test", "suite", "--agent", "subject.py:agent"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    assert done.stderr.startswith(f"{cassettes} passed"), done.stderr
    return (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) * 1e3


def conversation_sizes() -> dict[int, int]:
    """Each turn has a question and an answer of its own, of 250 characters each."""
    agent = Agent(ScriptedModel(lambda body: f"A{len(body['messages']):03} " * 50))
    run, sizes = None, {}
    with tempfile.TemporaryDirectory() as os.environ["HARNESS_HOME"]:
        for turn in range(1, 201):
            run = agent.run(f"Q{turn:03} " * 50, after=run)
            sizes[turn] = run.cassette.stat().st_size
    return {turns: sizes[turns] for turns in (50, 100, 200)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=31)
    rounds = parser.parse_args().rounds
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url, formats_url = stack.enter_context(serving()), stack.enter_context(serving("every-format"))
        cpu_ms = {
            name: stack.enter_context(worker(name, environment(formats_url if name in FORMATS else url, folder)))
            for name in dict.fromkeys(PLAN[100] + PLAN[10])
        }
        samples: dict[tuple[str, int], list[float]] = {}
        for _ in range(rounds):
            for steps, turn in PLAN.items():
                for name in turn:
                    samples.setdefault((name, steps), []).append(cpu_ms[name](steps) / steps)
        cpu_ms["harness"](3000)  # for its cassette
        sizes = {steps: (folder / f"steps={steps}.jsonl").stat().st_size for steps in (300, 3000)}
        suite = suite_cpu_ms(folder, 1000)

    for (name, steps), values in samples.items():
        print(f"{summary(values)}  CPU ms a step, {name} at {steps} steps")
    for steps, above, below, target in RATIOS:
        by_round = [a / b for a, b in zip(samples[above, steps], samples[below, steps], strict=True)]
        print(f"{summary(by_round)}  {above} / {below} at {steps} steps ({target})")
    strict_suite = median(samples["sdk-vcr-otel-replay-strict", 10]) * 10 * 1000
    print(f"{strict_suite / suite:6.2f}  1,000 ten-step replays, strict vcrpy / harness test (at least 10)")
    for steps, size in sizes.items():
        print(f"{size / steps / TOOL_OUTPUT_BYTES:6.2f}  cassette / tool output at {steps} steps, {size / 1e6:.2f} MB")
    for turns, size in conversation_sizes().items():
        print(f"{size / 1e3:6.0f}  kB for a conversation of {turns} turns")


if __name__ == "__main__":
    main()
