import random

import pytest
from pytest import approx

from harness.analysis.cost.run import analyse_cost
from harness.events import ModelFinished, ModelRequested
from tests.analysis.cost.simulated import CACHED, HOURLY, record, words


def items(run):
    return {(item.kind, item.name, item.step): item for item in analyse_cost(run).items}


def test_a_tool_result_is_paid_for_in_every_later_request(home):
    result = items(record(home, [3000, 500, 10], params={}))["tool result", "lookup", 1]
    assert (result.tokens, result.calls, result.call_id, result.estimated) == (3000, 3, "call_1", False)
    assert result.cost_usd == approx(3 * 3000 * 2 / 1e6)


@pytest.mark.parametrize(("params", "write_rate"), [(CACHED, 2.5), (HOURLY, 4)])
def test_it_is_charged_at_the_cache_rates_that_applied(home, params, write_rate):
    found = items(record(home, [3000, 500, 10], params=params))
    assert found["tool result", "lookup", 1].cost_usd == approx(3000 * (write_rate + 0.2 + 0.2) / 1e6)
    assert found["tool result", "lookup", 3].cost_usd == approx(10 * write_rate / 1e6)


def test_a_reply_costs_its_output_and_then_its_share_of_later_input(home):
    found = items(record(home, [3000, 500]))
    assert found["output", "reply", 1].cost_usd == approx(20 * (10 + 2.5 + 0.2) / 1e6)
    assert found["output", "reply", 3].cost_usd == approx(50 * 10 / 1e6)


def test_pieces_that_were_only_ever_counted_together_are_marked_as_estimates(home):
    found = items(record(home, [10], params={"tools": [{"name": "lookup", "description": words(500)}]}))
    first = [found["system", "system", 1], found["tool schema", "lookup", 1], found["prompt", "user", 1]]
    assert all(item.estimated for item in first)
    assert [item.tokens for item in first] == approx([2000, 500, 100], rel=0.1)
    assert sum(item.tokens for item in first) == approx(2600, abs=1)


def test_a_tool_that_is_added_later_is_charged_from_then_on(home):
    tools = {"tools": [{"name": "refund", "description": words(500)}]}
    late = items(record(home, [10, 10, 10], params={}, change=lambda step: tools if step > 2 else {}))
    schema = late["tool schema", "refund", 3]
    assert (schema.calls, schema.tokens) == (2, approx(500, rel=0.1))


def test_an_unpriced_run_has_sizes_but_no_dollars(home):
    analysis = analyse_cost(record(home, [3000], provider="localhost:8080"))
    result = next(item for item in analysis.items if item.kind == "tool result")
    assert (result.tokens, result.unpriced_calls) == (3000, 1)
    assert {item.cost_usd for item in analysis.items} == {None}
    assert analysis.policies == []


def test_a_fork_pays_for_carrying_what_it_copied_but_not_for_making_it(home):
    run = record(home, [3000, 500], params={})
    for event in run.events:
        event.copied = isinstance(event, ModelRequested | ModelFinished) and event.at in ("1", "2")
    found = items(run)
    assert found["tool result", "lookup", 1].cost_usd == approx(3000 * 2 / 1e6)
    assert found["output", "reply", 1].cost_usd == approx(20 * 2 / 1e6)
    assert sum(item.cost_usd for item in found.values()) == approx(run.cost_usd)


@pytest.mark.parametrize("seed", range(25))
def test_items_sum_to_the_cost_whatever_changes_between_calls(home, seed):
    dice = random.Random(seed)
    changes = [{}, {}, {}, {"system": words(1500, "new")}, {"model": "claude-haiku-4-5"}, {"model": "unpriced"}, HOURLY]
    changes += [{"tools": [{"name": "refund", "description": words(300)}]}, {"cache_control": None}]
    results = [dice.choice([1, 40, 5000]) for _ in range(dice.randint(1, 30))]
    run = record(home, results, change=lambda _: dice.choice(changes), wait=dice.choice([1, 400]))
    costs = [item.cost_usd or 0 for item in analyse_cost(run).items]
    assert sum(costs) == approx(run.cost_usd or 0, abs=1e-10)
    assert min(costs) >= 0
