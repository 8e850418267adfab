"""A weather adviser: one tool, one question."""

from harness import Agent, ToolError, tool

PROMPT = "What should I wear in Austin today?"

SAMPLE_WEATHER = {
    "Austin": "34°C, sunny and humid, 5% chance of rain",
    "London": "11°C, windy, 80% chance of rain",
    "Oslo": "-4°C, light snow",
    "Taipei": "26°C, partly cloudy, 10% chance of rain",
}
OTHER_NAMES = {"台北": "Taipei", "臺北": "Taipei"}


@tool(idempotent=True)
def get_weather(city: str) -> str:
    """Today's weather in a city."""
    name = city.partition(",")[0].strip().removesuffix("市").title()
    name = OTHER_NAMES.get(name, name)
    if name not in SAMPLE_WEATHER:
        raise ToolError(f"No sample data for {city!r}. Try one of: {', '.join(SAMPLE_WEATHER)}.", kind="not_found")
    return f"{name}: {SAMPLE_WEATHER[name]} (sample data)"


agent = Agent(
    name="weather",
    system="Look up the weather, then say what to wear in one or two sentences.",
    tools=[get_weather],
)
