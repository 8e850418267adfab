"""A cashier with an eval: is it as good without its calculator, which would save a step?"""

from dataclasses import replace

from harness import Agent, tool
from harness.evals import Case, Eval, contains

PROMPT = "What do 37 tickets cost at $48 each?"


@tool(read_only=True)
def total(quantity: int, price: int) -> int:
    """The cost of a quantity of things at a price each."""
    return quantity * price


agent = Agent(name="cashier", system="Use the tool for the total. Answer in one short sentence.", tools=[total])
frugal = replace(agent, system="Answer in one short sentence.", tools=[])

ORDERS = [
    (3, "coffees", 4),
    (12, "pens", 5),
    (37, "tickets", 48),
    (68, "chairs", 79),
    (143, "books", 27),
    (86, "lamps", 134),
]

suite = Eval(
    "totals",
    [
        Case(things, f"What do {quantity} {things} cost at ${price} each?", expected=quantity * price)
        for quantity, things, price in ORDERS
    ],
    scorers=[contains(name="correct")],
)
