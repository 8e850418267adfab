import asyncio
import itertools
import subprocess
import sys

import pytest

from harness import Agent, Limits, Price, SetupError
from harness.runtime import ledger
from harness.testing import Fault, Reply, call
from tests.scenes import events, outcome, replays, requests, scripted, turns

A_DOLLAR = {"usage": {"input_tokens": 1_000_000, "output_tokens": 0}}
PRICE = Price(1, 1)


def forever(**reply):
    numbers = itertools.count()
    return lambda body: Reply(call("echo", text=str(next(numbers))), **reply)


@pytest.mark.parametrize(
    ("limits", "reason", "steps"),
    [
        (Limits(), "steps", 10),
        (Limits(tokens=2_500_000), "tokens", 3),
        (Limits(cost_usd=2), "cost_usd", 2),
        (Limits(cost_usd=0), "cost_usd", 0),
        (Limits(daily_usd=3.5), "daily_usd", 4),
    ],
)
def test_a_limit_stops_the_run_before_the_next_step(limits, reason, steps):
    agent = scripted(forever(**A_DOLLAR), limits=limits, price=PRICE)
    run = replays(agent, agent.run("Go"))
    assert (outcome(run), run.steps, run.cost_usd) == (("stopped", reason), steps, steps)


@pytest.mark.parametrize("slow", [Reply("Late.", delay=30), Fault(429, retry_after=30), call("sleep")])
def test_the_time_limit_cuts_short_whatever_is_under_way(slow):
    async def sleep():
        await asyncio.sleep(30)

    agent = scripted(slow, "Unreached.", tools=[sleep], limits=Limits(seconds=0.3))
    assert outcome(replays(agent, agent.run("Go"))) == ("stopped", "seconds")


def test_a_repeated_call_gets_one_nudge_and_then_stops_the_run():
    agent = scripted(lambda body: call("echo", text="same"))
    run = replays(agent, agent.run("Go"))
    assert (outcome(run), run.steps, [nudge.at for nudge in events(run, "nudged")]) == (
        ("stopped", "repeats"),
        3,
        ["3"],
    )


def test_two_calls_in_turn_are_a_loop_too():
    assert scripted(lambda body: call("echo", text=str(turns(body) % 2))).run("Go").reason == "repeats"


def test_polling_with_changing_results_is_no_repeat():
    ticks = itertools.count()

    def poll() -> int:
        return next(ticks)

    run = scripted(*[call("poll")] * 5, "Done.", tools=[poll]).run("Go")
    assert (run.status, events(run, "nudged")) == ("completed", [])


def test_the_same_tool_error_in_a_row_stops_the_run_and_a_success_resets_it():
    def fetch(page: int) -> str:
        if page != 2:
            raise ConnectionError("down")
        return "up"

    agent = scripted(lambda body: call("fetch", page=turns(body)), tools=[fetch])
    run = replays(agent, agent.run("Go"))
    assert (outcome(run), run.steps) == (("stopped", "tool_errors"), 6)


def test_a_dollar_limit_is_refused_for_a_model_with_no_price(home):
    child = Agent("openai:private", base_url="http://127.0.0.1:9/v1", name="child")
    with pytest.raises(SetupError, match=r"none is known for private.*Price\(input=.*prices.toml"):
        scripted(tools=[child.as_tool()], limits=Limits(cost_usd=1)).run("Go")
    assert not home.runs.exists()


def test_a_reply_with_no_usage_costs_null_and_stops_a_run_with_a_dollar_limit():
    agent = scripted(forever(usage={}), limits=Limits(cost_usd=1), price=PRICE)
    run = replays(agent, agent.run("Go"))
    assert (run.reason, run.cost_usd, run.unpriced_calls, run.tokens.output) == ("unpriced", None, 1, None)


def test_the_daily_cap_counts_other_processes_and_warns_once_as_it_nears(home):
    spend = "from harness.core.home import Home; from harness.runtime.ledger import *; add(Home.find(), today(), 7)"
    subprocess.run([sys.executable, "-c", spend], check=True)
    agent = scripted(forever(**A_DOLLAR), limits=Limits(daily_usd=10), price=PRICE)
    run = agent.run("Go")

    assert (run.reason, run.steps, [warning.at for warning in events(run, "warned")]) == ("daily_usd", 3, ["2"])
    assert agent.run("Again").steps == 0
    assert (len(requests(agent)), ledger.spent_today(home)) == (3, pytest.approx(10))
    assert not home.database.exists()
