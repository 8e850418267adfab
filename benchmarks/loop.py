"""CPU per step, live and replayed, against the peers in ../shared/bench. Contenders take turns, and medians count."""

from __future__ import annotations

import json
import resource
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
SERVER = HERE.parents[1] / "shared" / "bench" / "scripted_server.py"
ROUNDS = 7
TOOL_OUTPUT_BYTES = 2048

# A replay follows the run that records for it.
PLAN = {
    10: ["harness", "sdk-vcr-otel", "sdk-vcr-otel-replay-strict"],
    100: ["harness", "harness-replay", "sdk-loop", "sdk-vcr-otel", "sdk-vcr-otel-replay", "pydantic-ai"],
    300: ["harness", "sdk-loop"],
}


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


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(subprocess.Popen([sys.executable, str(SERVER)], stdout=subprocess.PIPE, text=True))
        stack.callback(server.terminate)
        assert server.stdout
        url = f"http://127.0.0.1:{server.stdout.readline().strip()}"
        names = dict.fromkeys(name for steps in (100, 10) for name in PLAN[steps])
        contenders = {name: Contender(stack, name, url, folder) for name in names}
        samples: dict[tuple[str, int], list[float]] = {}
        for _ in range(ROUNDS):
            for steps, turn in PLAN.items():
                for name in turn:
                    samples.setdefault((name, steps), []).append(contenders[name].run(steps)["cpu_ms_per_step"])
        sizes = {steps: contenders["harness"].run(steps)["cassette_bytes"] for steps in (300, 3000)}
        suite = suite_cpu_ms(folder, 1000)

    cpu = {key: median(values) for key, values in samples.items()}
    for (name, steps), values in samples.items():
        spread = f"{min(values):.2f} to {max(values):.2f}"
        print(f"{name:28} {steps:4} steps  {cpu[name, steps]:7.2f} CPU ms a step  ({spread})")
    ours, strict = cpu["harness", 100], cpu["sdk-vcr-otel-replay-strict", 10]
    ratios = {
        "100 steps, ours / sdk-loop (at most 0.8)": ours / cpu["sdk-loop", 100],
        "300 steps, ours / sdk-loop (at most 0.5)": cpu["harness", 300] / cpu["sdk-loop", 300],
        "100 steps, sdk-vcr-otel / ours (at least 3)": cpu["sdk-vcr-otel", 100] / ours,
        "100 steps, pydantic-ai / ours (at least 5)": cpu["pydantic-ai", 100] / ours,
        "replay, sdk-vcr-otel-replay / ours (at least 20)": cpu["sdk-vcr-otel-replay", 100]
        / cpu["harness-replay", 100],
        "1,000 ten-step replays, strict vcrpy / ours (at least 10)": strict * 10 * 1000 / suite,
    } | {
        f"{steps} steps, cassette / tool output (at most 2)": size / steps / TOOL_OUTPUT_BYTES
        for steps, size in sizes.items()
    }
    print(
        *(f"{ratio:7.2f}  {label}" for label, ratio in ratios.items()),
        f"{sizes[300] / 1e6:7.2f}  MB at 300 steps",
        sep="\n",
    )


if __name__ == "__main__":
    main()
