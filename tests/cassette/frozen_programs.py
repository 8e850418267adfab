"""The agents and the suite that made frozen/homes/."""

from harness import Agent, Limits, Price, tool
from harness.testing import Reply, ScriptedModel, call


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


def cashier(paid):
    """Asks to pay whoever the prompt names, and has the clerk work out the sum first. Each reply costs $1."""

    def total() -> str:
        """Ask the clerk."""
        return clerk().run("What is due?").output

    @tool(approval=True)
    def pay(to: str) -> str:
        """Pay."""
        paid.append(to)
        return "Paid."

    def answer(body):
        moves = [call("total"), call("pay", to=body["messages"][0]["content"]), "Done."]
        return Reply(moves[len(body["messages"]) // 2], usage={"input_tokens": 1000, "output_tokens": 0})

    return Agent(
        ScriptedModel(answer), name="cashier", tools=[total, pay], price=Price(1000, 0), mask=[r"\w+@example\.com"]
    )
