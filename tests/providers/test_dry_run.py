from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from harness import Agent, Limits
from tests.scenes import echo, replays, results


class Stay(BaseModel):
    hotel: Annotated[str, Field(min_length=6)]
    nights: Annotated[int, Field(gt=2, le=9)]
    extras: list["Stay"]


def book(stay: Stay, on: date, tier: Literal["gold"], guests: list[str], rate: float | None, late: bool) -> str:
    """Book it.

    With care.
    """
    return "booked"


@pytest.mark.parametrize("protocol", ["native", "text"])
def test_the_test_model_calls_each_tool_with_arguments_that_fit(protocol):
    agent = Agent("test", tools=[book, echo], output_type=Stay, protocol=protocol, limits=Limits(cost_usd=1))
    run = replays(agent, agent.run("Go"))
    assert [result.output for result in results(run)] == ["booked", "test"]
    assert (type(run.output), run.cost_usd) == (Stay, 0)
