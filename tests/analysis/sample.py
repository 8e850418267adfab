"""Small agents for the tests of show, why, diff and the viewer."""

from harness import Agent, Limits, Price
from harness.testing import Reply, ScriptedModel, call

USAGE = {"input_tokens": 1000, "output_tokens": 100}  # $0.0045 at PRICE
PRICE = Price(3, 15)


def get_weather(city: str) -> str:
    """Today's weather in a city."""
    return {"Austin": "31 C, sunny", "Taipei": "24 C, rain"}[city]


def read_page(number: int, size: int = 20) -> str:
    """One page of a book."""
    return f"Page {number}: " + "w" * size


AUSTIN, TAIPEI, NOWHERE = (call("get_weather", city=city) for city in ("Austin", "Taipei", "Nowhere"))


def agent(*script, window=None, api="anthropic", **options):
    defaults = {"name": "stylist", "tools": [get_weather, read_page], "price": PRICE}
    return Agent(ScriptedModel(script, window=window, api=api), **defaults | options)


def run(*script, prompt="What should I wear?", tags=None, **options):
    return agent(*script, **options).run(prompt, tags=tags)


def billed(*pieces):
    return Reply(*pieces, usage=USAGE)


def planner_run():
    """Step 1 calls a tool and a sub-agent at once. The sub-agent's steps are 1.2.1 and 1.2.2."""
    scout = agent(billed(TAIPEI), billed("It rains."), name="scout", system="You scout.")
    script = billed(AUSTIN, call("scout", task="Check Taipei")), billed("Go to **Austin**.")
    return run(*script, name="planner", system="You plan.", tools=[get_weather, scout.as_tool()], prompt="Where to?")


def reading_run(pages, size=20, **options):
    script = [call("read_page", number=number, size=size) for number in range(1, pages + 1)]
    return run(*script, "The end.", limits=Limits(steps=None), **options)


def kill_after(finished, event_type, occurrence=1):
    """Leave the cassette as SIGKILL would have, right after that event."""
    lines = finished.cassette.read_bytes().splitlines(keepends=True)
    last = [number for number, line in enumerate(lines) if f'{{"type":"{event_type}"'.encode() in line][occurrence - 1]
    finished.cassette.write_bytes(b"".join(lines[: last + 1]))
    return finished.id
