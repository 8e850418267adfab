import sys

import anthropic


@anthropic.beta_tool
def get_weather(city: str) -> str:
    """Today's weather in a city."""
    return f"Sunny in {city}"


runner = anthropic.Anthropic().beta.messages.tool_runner(
    model="claude-sonnet-4-5", max_tokens=100, tools=[get_weather], messages=[{"role": "user", "content": sys.argv[1]}]
)
print(runner.until_done().content[0].text)
