"""The work of a service, in CPU: many runs of two steps, and a turn late in a long conversation."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable

from contenders import Spans, agent, environment, sdk_loop
from servers import serving
from worker import summary

ROUNDS = 31
RUNS_A_ROUND = 30
EARLY, LATE = 50, 500


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def two_step_runs(spans: Spans) -> list[float]:
    """A tool call and an answer. Ours is priced, with its cassette, logs, ledger and spans."""
    ours, plain = agent(), sdk_loop()

    def our_round() -> None:
        assert all(ours.run("steps=1").output == "done 1" for _ in range(RUNS_A_ROUND))
        assert spans.drain()

    def plain_round() -> None:
        assert all(plain("steps=1") == "done 1" for _ in range(RUNS_A_ROUND))

    return [cpu_seconds(our_round) / cpu_seconds(plain_round) for _ in range(ROUNDS + 1)][1:]


def late_turns(prompt_chars: int) -> list[float]:
    """Each turn names the last by its id, as a web service does. Two conversations take turns from then on."""
    subject, last = agent(), {}

    def turn(conversation: int) -> None:
        prompt = f"steps=0 {time.time_ns()} ".ljust(prompt_chars, "x")
        last[conversation] = subject.run(prompt, after=last.get(conversation)).raise_for_status().id

    for turns in (EARLY, LATE):
        for _ in range(turns - ROUNDS // 2):
            turn(turns)
    return [cpu_seconds(lambda: turn(LATE)) / cpu_seconds(lambda: turn(EARLY)) for _ in range(ROUNDS)]


def main() -> None:
    with serving() as url, tempfile.TemporaryDirectory() as home:
        os.environ |= environment(url, home)
        print(f"{summary(two_step_runs(Spans()))}  a two-step run, harness / sdk-loop (at most 2)")
        for chars in (500, 1500):
            print(f"{summary(late_turns(chars))}  turn {LATE} / turn {EARLY}, {chars} characters a turn (at most 1.5)")


if __name__ == "__main__":
    main()
