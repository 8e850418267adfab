"""Whether the cost analysis takes the same time for each call of a long run, and each turn of a long conversation."""

import os
import tempfile
import time
import timeit
from functools import partial

from harness import Agent, Limits, Price
from harness.analysis.cost.run import analyse_cost
from harness.cassette.reader import read
from harness.testing import Reply, ScriptedModel, call

STEPS = (10, 100, 1000)
TURNS = (50, 500)
GROWTH = 520  # tokens a step


def lookup(page: int) -> str:
    """Read a page."""
    return f"{page} " + "word " * 400


def seconds_a_call(steps: int, *, hits: bool) -> float:
    """Without `hits`, every call reads only its first tokens from the cache, which is the most work."""
    replies = []
    for step in range(1, steps + 1):
        cached = 2000 + GROWTH * (step - 1) * hits
        usage = {"input_tokens": 0, "output_tokens": 20, "cache_read_input_tokens": cached}
        usage["cache_creation_input_tokens"] = 2000 + GROWTH * step - cached
        replies.append(Reply(call("lookup", page=step) if step < steps else "Done.", usage=usage))
    price = Price(2, 10, 0.2, 2.5, 4)
    run = Agent(model=ScriptedModel(replies), tools=[lookup], price=price, limits=Limits(steps=steps)).run("Read.")
    run.raise_for_status()
    [recording] = read(run.cassette).runs
    repeats = max(STEPS) // steps
    timings = timeit.repeat(lambda: analyse_cost(recording), timer=time.process_time, number=repeats, repeat=7)
    return min(timings) / repeats / steps


def seconds_a_turn() -> dict[int, float]:
    moves = [move for page in range(max(TURNS)) for move in (call("lookup", page=page), "Read.")]
    agent, run = Agent(model=ScriptedModel(moves), tools=[lookup], price=Price(2, 10, 0.2, 2.5, 4)), None
    for _ in range(max(TURNS)):
        run = agent.run("Read on.", after=run)
    assert run
    turns = read(run.cassette).runs
    analyses = {number: partial(analyse_cost, turns[number - 1], turns[number - 2]) for number in TURNS}
    return {
        n: min(timeit.repeat(each, timer=time.process_time, number=5, repeat=7)) / 5 for n, each in analyses.items()
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ["HARNESS_HOME"] = home
        for name, hits in (("every call hits", True), ("every call misses", False)):
            times = {steps: seconds_a_call(steps, hits=hits) for steps in STEPS}
            print(
                name, *(f"{n} steps: {t * 1e6:.0f} µs ({t / times[STEPS[0]]:.2f}x)" for n, t in times.items()), sep="\t"
            )
        turns = seconds_a_turn()
        print(*(f"turn {n}: {t * 1e3:.1f} ms ({t / turns[TURNS[0]]:.2f}x)" for n, t in turns.items()), sep="\t")


if __name__ == "__main__":
    main()
