"""An assistant that remembers each user from one conversation to the next. It needs the `memory` extra.

harness run remembering "Peanuts make my throat swell. Please remember that." --tag user=ann
harness run remembering "Suggest a snack for me." --tag user=ann
"""

from harness import Agent
from harness.toolbox import Memory

PROMPT = "Peanuts make my throat swell. Please remember that."

memory = Memory("notes", per="user")

agent = Agent(
    name="remembering",
    system=(
        "When the user tells you a lasting fact about themselves, save it with remember. "
        "Before you advise them, use recall to look for what matters."
    ),
    tools=[memory],
)
