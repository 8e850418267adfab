"""Seeded agents whose faults are known, for the claims about bisecting and about verdicts."""

import asyncio
import random

import harness
from harness import Agent, Price, tool
from harness.evals import Case, Eval
from harness.evals.bisect import Bisection, Bisector
from harness.evals.scoring import as_scorers
from harness.testing import Reply, ScriptedModel, call

CENT = {"input_tokens": 10_000, "output_tokens": 0}


@tool(read_only=True)
def walk(way: str, step: int) -> str:
    """Take a step."""
    return "On."


def walker(bad_step, chance, rng, steps=20):
    """At `bad_step` it may go astray. Its last step is its answer."""

    def move(body):
        step = 1 + sum(message["role"] == "assistant" for message in body["messages"])
        way = "astray" if step == bad_step and rng.random() < chance else "ahead"
        return Reply(call("walk", way=way, step=step) if step < steps else way, usage=CENT)

    model, limits = ScriptedModel(move), harness.Limits(steps=steps + 1)
    return Agent(model, name="walker", tools=[walk], limits=limits, price=Price(1, 1))


def arrived(trial) -> bool:
    return "astray" not in [trial.output, *(each.input["way"] for each in trial.tool_calls)]


def bisected(bad_step, chance, seed, steps=20):
    """Records a run that took the bad decision, and bisects it with an agent that takes it by chance."""
    lost = walker(bad_step, 1, random.Random(), steps).run("Go")._recording
    bisector = Bisector(lost, walker(bad_step, chance, random.Random(seed), steps), *as_scorers([arrived]))
    return asyncio.run(bisector.finish(Bisection.of(lost)))


def retried(seed, cases=10, repeat=2, chance_after=0.4):
    """The report on a second variant, for cases that were chosen because an agent that fails 4 in 10 failed them."""
    rng = random.Random(seed)
    before, after = (walker(2, chance, rng, steps=2) for chance in (0.4, chance_after))
    failed = []
    while len(failed) < cases:
        if (run := before.run("Go")).output == "astray":
            harness.score(run, "arrived", False)
            failed.append(Case(run.id, run=run, at=2))
    suite = Eval(f"chosen-{seed}", failed, [arrived])
    suite.run(before, variant="main", repeat=repeat, concurrency=1)
    return suite.run(after, variant="fix", baseline="main", repeat=repeat, concurrency=1)
