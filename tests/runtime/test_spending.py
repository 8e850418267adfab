import asyncio
from contextlib import aclosing

import pytest

import harness
from harness import Limits, Price
from harness.agent.spend import SharedBudget
from harness.runtime import ledger
from harness.runtime.scope import entering
from harness.testing import Reply, call
from tests.scenes import events, outcome, replays, scripted, turns

A_DOLLAR = {"usage": {"input_tokens": 1_000_000, "output_tokens": 0}}
DEAR_OUTPUT = Price(0, 1000)  # a tenth of a cent a token


def spender(**settings):
    return scripted(lambda body: Reply("Done.", **A_DOLLAR), price=Price(1, 1), **settings)


def stalling(monkeypatch, agent):
    """Its replies stop arriving after the text, as when the model is still writing."""
    send = agent.model.send

    async def send_and_stall(request, response):
        feed, frames = response.feed, []
        monkeypatch.setattr(response, "feed", frames.append)
        await send(request, response)
        monkeypatch.setattr(response, "feed", feed)
        for frame in b"".join(frames).split(b"\n\n")[:-4]:
            feed(frame + b"\n\n")
        await asyncio.Event().wait()

    monkeypatch.setattr(agent.model, "send", send_and_stall)
    return agent


async def close_early(agent):
    async with aclosing(agent.stream("Go")) as stream:
        async for event in stream:
            if event.type == "text_delta":
                break
    return harness.load(event.run_id)


@pytest.mark.parametrize("api", ["anthropic", "openai"])
async def test_closed_streams_are_marked_incomplete_and_reach_the_daily_cap(api, monkeypatch):
    agent = scripted(lambda body: "word " * 2000, api=api, price=DEAR_OUTPUT, limits=Limits(daily_usd=5))
    runs = [await close_early(stalling(monkeypatch, agent) if turn == 0 else agent) for turn in range(3)]

    assert [(*outcome(run), run.unpriced_calls) for run in runs] == [
        ("interrupted", "cancelled", 1),
        ("interrupted", "cancelled", 1),
        ("stopped", "daily_usd", 0),
    ]
    assert events(runs[0], "model_failed")[0].usage_incomplete


def test_an_attempt_counts_while_in_flight_and_only_its_cost_stays(home):
    during = []
    agent = scripted(lambda body: during.append(ledger.spent_today(home)) or "Done.", price=DEAR_OUTPUT)
    run = agent.run("Go")
    assert during[0] > run.cost_usd == pytest.approx(ledger.spent_today(home))


def test_an_attempt_that_a_crash_lost_counts_toward_the_limit_of_the_resumed_run():
    agent = scripted(lambda body: "Done.", price=DEAR_OUTPUT, limits=Limits(cost_usd=0.4))
    cassette = agent.run("Go").cassette
    lines = cassette.read_text().splitlines(keepends=True)
    cassette.write_text("".join(lines[: next(n for n, line in enumerate(lines) if "model_replied" in line)]))

    resumed = agent.resume(cassette)

    assert (outcome(resumed), "about $0.5" in resumed.detail) == (("stopped", "cost_usd"), True)


def test_replies_without_usage_count_toward_the_token_limit():
    agent = scripted(
        lambda body: Reply(call("echo", text=str(len(body["messages"]))), usage={}), limits=Limits(tokens=900)
    )
    run = replays(agent, agent.run("Go"))
    assert (run.reason, run.steps, run.tokens.output) == ("tokens", 2, None)


@pytest.mark.parametrize("mask", [[], [r"\w+@example\.com"]])
def test_each_customer_has_a_daily_cap_of_their_own(mask):
    agent = spender(limits=Limits(daily_usd=1.2, daily_per="customer"), mask=mask)
    ann, bob = ({"customer": f"{name}@example.com"} for name in ("ann", "bob"))
    first = agent.run("Go", tags=ann)
    warned = agent.run("More", after=first.id)  # which knows the customer only as stored
    stopped = replays(agent, agent.run("Go", tags=ann))

    assert [run.reason for run in (warned, stopped, agent.run("Go", tags=bob))] == ["answered", "daily_usd", "answered"]
    named = events(first, "run_started")[0].tags
    assert [events(warned, "warned")[-1].tags, events(stopped, "limit_hit")[0].tags] == [named, named]
    assert ("ann@" in stopped.cassette.read_text()) == (not mask)


def test_runs_without_the_tag_share_one_cap():
    agent = spender(limits=Limits(daily_usd=1, daily_per="customer"))
    runs = [agent.run("Go", tags=tags) for tags in ({}, {"other": "x"}, {"customer": "ann"})]
    assert [run.reason for run in runs] == ["answered", "daily_usd", "answered"]
    assert "without the tag customer" in runs[1].detail


def test_a_run_that_a_tool_starts_counts_toward_the_same_customers_cap():
    async def research() -> str:
        return (await spender().arun("Go")).output

    capped = Limits(daily_usd=1, daily_per="customer")
    agent = scripted(lambda body: "Done." if turns(body) else call("research"), tools=[research], limits=capped)
    assert [agent.run("Go", tags=tags).steps for tags in ({"customer": "ann"}, {"customer": "ann"}, {})] == [1, 0, 1]


def test_a_shared_budget_stops_the_runs_inside_it():
    agent = spender()
    with entering(shared=(budget := SharedBudget(1.5))):
        reasons = [agent.run("Go").reason for _ in range(3)]
    assert (reasons, budget.spent_usd, agent.run("Go").reason) == (["answered", "answered", "budget"], 2, "answered")


def test_the_ledger_passes_over_a_torn_line_and_starts_over_when_it_is_removed(home):
    ledger.add(home, ledger.today(), 1.5)
    file = home.ledger / f"{ledger.today()}.txt"
    file.write_bytes(file.read_bytes() + b"\n0.2x")
    ledger.add(home, ledger.today(), 2)
    assert ledger.spent_today(home) == 3.5
    file.unlink()
    assert ledger.spent_today(home) == 0


def test_an_objects_address_is_refused_as_a_customer():
    with pytest.raises(harness.SetupError, match="identifies nobody"):
        spender(limits=Limits(daily_usd=1, daily_per="customer")).run("Go", tags={"customer": object()})
