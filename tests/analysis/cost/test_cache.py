import pytest
from pytest import approx

from harness.analysis.cost.run import analyse_cost
from tests.analysis.cost.simulated import CACHED, HOURLY, record, words

RESULTS = [3000, 500, 700]  # so the requests have 2,100, 5,120, 5,640 and 6,360 tokens


def misses(run):
    return [(miss.step, miss.cause, miss.field, miss.tokens) for miss in analyse_cost(run).misses]


def missed_dollars(run):
    return sum(miss.cost_usd for miss in analyse_cost(run).misses)


@pytest.mark.parametrize("how", [{}, {"wait": 299}, {"params": HOURLY, "wait": 3000}])
def test_a_clean_run_has_no_miss(home, how):
    assert misses(record(home, RESULTS, **how)) == []


def test_a_run_too_small_to_cache_has_lost_nothing_by_leaving_it_off(home):
    assert misses(record(home, [10, 10], system=50, params={})) == []


@pytest.mark.parametrize(
    ("later", "field"),
    [
        ({"system": words(2000, "new")}, "system"),
        ({"tools": [{"name": "refund", "description": "Refund."}]}, "tools[refund]"),
        ({"model": "claude-opus-5"}, "model"),
    ],
)
def test_a_changed_prefix_names_the_field(home, later, field):
    run = record(home, RESULTS, change=lambda step: later if step >= 3 else {})
    assert misses(run) == [(3, "changed", field, 5120)]


def test_a_miss_costs_what_the_run_cost_beyond_a_clean_one(home):
    clean = record(home, RESULTS)
    stamped = record(home, RESULTS, change=lambda step: {"system": words(2000, f"at{step}")})
    late, off = record(home, RESULTS, wait=301), record(home, RESULTS, params={})
    assert missed_dollars(stamped) == approx(stamped.cost_usd - clean.cost_usd)
    assert missed_dollars(late) == approx(late.cost_usd - clean.cost_usd)
    last_write = 720 * (2.5 - 2) / 1e6  # which nothing reads
    assert missed_dollars(off) == approx(off.cost_usd - clean.cost_usd + last_write)


@pytest.mark.parametrize(("params", "wait"), [(CACHED, 301), (HOURLY, 3601)])
def test_an_expired_lifetime(home, params, wait):
    assert misses(record(home, [3000], params=params, wait=wait)) == [(2, "expired", None, 2100)]


def test_a_prefix_too_short_to_cache(home):
    assert misses(record(home, [3000, 10], system=500)) == [(2, "too_short", None, 600)]


def test_caching_left_off(home):
    assert misses(record(home, [3000, 10], params={})) == [(2, "off", None, 2100), (3, "off", None, 5120)]


def test_a_marker_on_the_system_prompt_alone_leaves_the_history_uncached(home):
    system = [{"type": "text", "text": words(2000)} | CACHED]
    assert misses(record(home, [3000, 10], params={"system": system})) == [(3, "off", None, 3120)]


@pytest.mark.parametrize("recorded", [{}, CACHED, HOURLY])
@pytest.mark.parametrize("wait", [1, 600, 4000])
@pytest.mark.parametrize("system", [200, 2000])
def test_each_policy_costs_what_the_same_run_does_cost_under_it(home, recorded, wait, system):
    predicted = analyse_cost(record(home, RESULTS, params=recorded, wait=wait, system=system)).policies
    actual = {
        policy: record(home, RESULTS, params=params, wait=wait, system=system).cost_usd
        for policy, params in {"off": {}, "5m": CACHED, "1h": HOURLY}.items()
    }
    assert {each.policy: each.cost_usd for each in predicted} == approx(actual)
