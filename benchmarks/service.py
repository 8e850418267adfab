"""The work of a service, in CPU: many runs of two steps, and a turn late in a long conversation."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from loop import summary
from servers import ANTHROPIC_ONLY, serving
from worker import agent, peers

ROUNDS = 31
RUNS_A_ROUND = 30
EARLY, LATE = 50, 500


def cpu_ms(work: Callable[[], object], times: int = 1) -> float:
    start = time.process_time()
    for _ in range(times):
        work()
    return (time.process_time() - start) * 1e3 / times


def two_step_runs(bench: peers.Bench) -> list[float]:
    """A tool call and an answer. Ours is priced, with its cassette, logs, ledger and spans."""
    ours, plain = agent(), peers.sdk_loop(bench)

    def our_round() -> None:
        assert all(ours.run("steps=1").output == "done 1" for _ in range(RUNS_A_ROUND))
        bench.provider.force_flush()
        bench.exporter.clear()

    def plain_round() -> None:
        assert all(plain("steps=1") == "done 1" for _ in range(RUNS_A_ROUND))

    return [cpu_ms(our_round) / cpu_ms(plain_round) for _ in range(ROUNDS + 1)][1:]


def late_turns(prompt_chars: int) -> list[float]:
    """Each turn names the last by its id, as a web service does. Two conversations take turns from then on."""
    subject, last = agent(), {}

    def turn(conversation: int) -> None:
        prompt = f"steps=0 {time.time_ns()} ".ljust(prompt_chars, "x")
        last[conversation] = subject.run(prompt, after=last.get(conversation)).raise_for_status().id

    for turns in (EARLY, LATE):
        for _ in range(turns - ROUNDS // 2):
            turn(turns)
    return [cpu_ms(lambda: turn(LATE)) / cpu_ms(lambda: turn(EARLY)) for _ in range(ROUNDS)]


def main() -> None:
    from opentelemetry import trace

    with serving(ANTHROPIC_ONLY) as url, tempfile.TemporaryDirectory() as folder:
        os.environ |= peers.NO_UPLOADS | {"ANTHROPIC_BASE_URL": url, "HARNESS_HOME": folder}
        bench = peers.Bench(url, Path(folder))
        trace.set_tracer_provider(bench.tracing())
        peers.documents["k0"] = peers.make_document("k0")
        print(f"{summary(two_step_runs(bench))}  a two-step run, harness / sdk-loop (at most 2)")
        for chars in (500, 1500):
            print(f"{summary(late_turns(chars))}  turn {LATE} / turn {EARLY}, {chars} characters a turn (at most 1.5)")


if __name__ == "__main__":
    main()
