"""One machine's work: python machine.py NAME DAYS_AGO... runs two models for each day, and prints each run."""

import sys
import time

from harness import Agent, ToolError
from harness.examples.weather import get_weather

MODELS = ("claude-sonnet-4-6", "claude-haiku-4-5")


def book_table(city: str) -> str:
    """Book a table for dinner."""
    raise ToolError(f"The booking service in {city} is down.", fatal=True)


agents = [Agent(model, name="concierge", tools=[get_weather, book_table]) for model in MODELS]
agent = agents[0]

if __name__ == "__main__":
    name, clock = sys.argv[1], time.time
    for days in map(int, sys.argv[2:]):
        time.time = lambda days=days: clock() - days * 86_400
        for each, prompt in zip([*agents, agent], [f"Weather for {name}?"] * 2 + ["Book a table."], strict=True):
            run = each.run(prompt, tags={"machine": name})
            print(run.id, run.status)
