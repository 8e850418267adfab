"""CPU per step, live and replayed, against the peers in ../shared/bench.

Contenders take turns. A machine's speed drifts, so each ratio is taken within a round, and the median round counts.
"""

from __future__ import annotations

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

from servers import ANTHROPIC_ONLY, EVERY_FORMAT, serving

from harness import Agent
from harness.testing import ScriptedModel

HERE = Path(__file__).parent
ROUNDS = 31
TOOL_OUTPUT_BYTES = 2048

FORMATS = ["anthropic", "openai", "openai-responses", "gemini"]  # harness in each, against one server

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


class Contender:
    def __init__(self, stack: ExitStack, name: str, url: str, folder: Path) -> None:
        command = [sys.executable, str(HERE / "worker.py"), name, url, str(folder)]
        self._process = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        self.run(2)  # to warm up

    def run(self, steps: int) -> dict[str, float]:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(b"%d\n" % steps)
        self._process.stdin.flush()
        return dict(json.loads(self._process.stdout.readline()))


def suite_cpu_ms(folder: Path, cassettes: int) -> float:
    """`harness test` over many copies of the ten-step run, with its start-up."""
    (folder / "suite").mkdir()
    for number in range(cassettes):
        shutil.copy(folder / "steps=10.jsonl", folder / "suite" / f"{number}.jsonl")
    (folder / "subject.py").write_text(
        f"import sys; sys.path[:0] = [{str(HERE)!r}]\nimport worker; agent = worker.agent()"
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


def summary(values: list[float]) -> str:
    low, middle, high = quantiles(values, n=4)
    return f"{middle:6.2f} (quartiles {low:5.2f} and {high:5.2f})"


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url, formats_url = (stack.enter_context(serving(script)) for script in (ANTHROPIC_ONLY, EVERY_FORMAT))
        names = dict.fromkeys(name for steps in (100, 10) for name in PLAN[steps])
        contenders = {name: Contender(stack, name, formats_url if name in FORMATS else url, folder) for name in names}
        samples: dict[tuple[str, int], list[float]] = {}
        for _ in range(ROUNDS):
            for steps, turn in PLAN.items():
                for name in turn:
                    samples.setdefault((name, steps), []).append(contenders[name].run(steps)["cpu_ms_per_step"])
        sizes = {steps: contenders["harness"].run(steps)["cassette_bytes"] for steps in (300, 3000)}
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
