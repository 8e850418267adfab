"""The agent and the suite that made frozen/homes/."""

from harness import Agent, Limits, Price
from harness.testing import Reply, ScriptedModel


def clerk(answer="60", **limits):
    """Each reply costs $1."""
    model = ScriptedModel(lambda body: Reply(answer, usage={"input_tokens": 1000, "output_tokens": 0}))
    return Agent(model, name="clerk", price=Price(1000, 0), mask=[r"\w+@example\.com"], limits=Limits(**limits))


def suite(more_cases):
    from harness.evals import Case, Eval, contains, judge

    def user(trial):
        return "Thanks." if len(trial.runs) < 2 else None

    verdict = ScriptedModel(lambda body: '{"reason": "It is short.", "passed": true}')
    cases = [Case("chat", "What do 12 pens at 5 cost?", expected=60, user=user, tags={"kind": "sum"}), *more_cases]
    return Eval("totals", cases, scorers=[contains(name="correct"), judge("brief", "Is it brief?", model=verdict)])
