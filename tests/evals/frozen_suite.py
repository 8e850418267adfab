"""The suite with which release 9ccd37e made tests/cassette/frozen/homes/9ccd37e-evals/. Its functions must stay."""

from functools import partial

from harness import Agent, Price
from harness.evals import Case, Eval, contains
from harness.testing import Reply, ScriptedModel


def says(line, trial):
    return line if len(trial.runs) < 2 else None


def persona(line):
    def user(trial):
        return says(line, trial)

    return user


class Player:
    def __init__(self, line):
        self.line = line

    def __call__(self, trial):
        return says(self.line, trial)


CASES = [
    Case("data", "Hi.", expected="yes", tags={"kind": "plain"}, metadata={"sizes": {1, 2}}),
    Case("lambda", "Hi.", expected="yes", user=lambda trial: None),
    Case("closure", "Hi.", expected="yes", user=persona("Sure?")),
    Case("partial", "Hi.", expected="yes", user=partial(says, "Really?")),
    Case("object", "Hi.", expected="yes", user=Player("Truly?")),
]


def suite(cases=CASES):
    return Eval("users", cases, [contains])


def agent(answer):
    """Each reply costs $1."""
    model = ScriptedModel(lambda body: Reply(answer, usage={"input_tokens": 1000, "output_tokens": 0}))
    return Agent(model, system=lambda ctx: "Be brief.", price=Price(1000, 0))
