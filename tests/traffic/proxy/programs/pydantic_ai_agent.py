import sys

from pydantic_ai import Agent

agent = Agent("anthropic:claude-sonnet-4-6")


@agent.tool_plain
def get_weather(city: str) -> str:
    """Today's weather in a city."""
    return f"Sunny in {city}"


print(agent.run_sync(sys.argv[1]).output)
