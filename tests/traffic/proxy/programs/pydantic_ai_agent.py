"""After the question: the model."""

import sys

from pydantic_ai import Agent

question, model = sys.argv[1:]
agent = Agent(model)


@agent.tool_plain
def get_weather(city: str) -> str:
    """Today's weather in a city."""
    return f"Sunny in {city}"


print(agent.run_sync(question).output)
