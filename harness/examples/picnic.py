"""A picnic planner: two tools, which a model may call in one turn."""

from harness import Agent
from harness.examples.weather import get_weather
from harness.toolbox import calculate

PROMPT = "幫我查台北今天的天氣，判斷適不適合野餐；再算一下：兩個人每人花 350 元的話，800 元的預算夠不夠？"

agent = Agent(
    name="picnic",
    system="You plan picnics. Use get_weather for the weather and calculate for every sum. Then answer briefly.",
    tools=[get_weather, calculate],
)
