"""A planner that hands work to an executor and has a critic check it. All three share one cassette and budget."""

from harness import Agent, Limits
from harness.examples.weather import get_weather
from harness.toolbox import calculate

PROMPT = "Choose Austin, London or Taipei for a picnic today, and cost it for 6 people at $14 each plus a 15% tip."

executor = Agent(
    name="executor",
    system="Do the one task that you are given, with your tools. Report the facts and figures, and nothing else.",
    tools=[get_weather, calculate],
    limits=Limits(steps=5),
)

critic = Agent(
    name="critic",
    system="Check the draft against its goal, and redo its sums. Answer APPROVED, or list what must change.",
    tools=[calculate],
    limits=Limits(steps=3),
)

agent = Agent(
    name="planner",
    system=(
        "Split the goal into small tasks for the executor, and draft an answer from its reports. "
        "Send the goal and your draft to the critic. Mend what it finds, then give your answer."
    ),
    tools=[
        executor.as_tool(description="Carries out one small task. It can look up weather and do sums."),
        critic.as_tool(description="Checks a draft answer. Give it the goal and the draft."),
    ],
    limits=Limits(steps=8, tokens=200_000),
)
