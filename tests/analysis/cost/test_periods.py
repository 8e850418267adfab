from dataclasses import astuple

import pytest
from pytest import approx

from harness import cost
from harness.core.errors import SetupError
from harness.store.database import connect
from tests.analysis.cost.simulated import NOON, record, words

HOUR, DAY = 3600, 86_400
THE_DAY = {"since": "2026-09-14", "until": "2026-09-15", "time_zone": "UTC"}
FACTORS = ("runs_usd", "steps_usd", "tokens_usd", "cache_usd", "model_usd", "fees_usd")


def costs(by, **period):
    return {row.key: row.cost_usd for row in cost.spend(by, **period).rows}


def test_every_grouping_adds_up_to_the_total(home):
    one = record(home, [3000], tags={"customer": "acme"}, release="v1", conversation_id="talk")
    two = record(home, [10], agent="judge", params={"model": "claude-haiku-4-5"}, time=NOON + DAY)
    for by, keys in {
        "day": ("2026-09-14", "2026-09-15"),
        "model": ("claude-sonnet-5", "claude-haiku-4-5"),
        "agent": ("clerk", "judge"),
        "conversation": ("talk", two.id),
        "release": ("v1", None),
        "tag": ("customer=acme", None),
        "tag:customer": ("acme", None),
    }.items():
        assert costs(by, time_zone="UTC") == approx(dict(zip(keys, (one.cost_usd, two.cost_usd), strict=True)))
    lookups = (3000 * 2.5 + 10 * 1) / 1e6
    assert costs("tool") == approx({"lookup": lookups, None: one.cost_usd + two.cost_usd - lookups})


def test_a_run_with_two_tags_is_in_two_rows_and_once_in_the_total(home):
    run = record(home, tags={"a": "1", "b": "2"})
    assert costs("tag") == approx({"a=1": run.cost_usd, "b=2": run.cost_usd})
    assert cost.spend("tag").total.cost_usd == approx(run.cost_usd)


def test_days_and_dates_follow_the_time_zone(home):
    record(home, time=NOON + 6.25 * HOUR)  # midnight in Kathmandu
    assert list(costs("day", time_zone="Asia/Kolkata")) == ["2026-09-14"]
    assert list(costs("day", time_zone="Asia/Kathmandu", since="2026-09-15")) == ["2026-09-15"]
    assert list(costs("day", time_zone="Asia/Kathmandu", until="2026-09-15")) == []


def test_unpriced_calls_are_counted_until_a_price_is_added(home):
    priced, local = record(home), record(home, [3000], params={"model": "mine"}, provider="localhost:8080")
    assert astuple(cost.spend().total)[-2:] == (approx(priced.cost_usd), 2)
    assert costs("model")["mine"] is None
    assert cost.what_if(cache="off").unpriced_calls == cost.advice().unpriced_calls == 2

    home.prices.write_text('["mine"]\ninput = 1\noutput = 10\n["claude-sonnet-5"]\ninput = 99\noutput = 99\n')
    now_costs = (2100 + 5120 + 70 * 10) / 1e6
    assert costs("model") == approx({"claude-sonnet-5": priced.cost_usd, "mine": now_costs})
    assert sum(costs("tool").values()) == approx(priced.cost_usd + now_costs)
    assert cost.of_run(local.id).cost_usd == approx(now_costs)


@pytest.mark.parametrize(
    ("factor", "runs", "after"),
    [
        ("runs_usd", 3, {}),
        ("tokens_usd", 1, {"system": 9000}),
        ("cache_usd", 1, {"params": {"cache_control": {"type": "ephemeral"}}}),
        ("model_usd", 1, {"params": {"model": "claude-opus-5"}}),
    ],
)
def test_a_change_in_one_factor_is_put_down_to_it_alone(home, factor, runs, after):
    before = record(home, [3000, 500], params={}, time=NOON - DAY).cost_usd
    change = sum(record(home, [3000, 500], **{"params": {}} | after).cost_usd for _ in range(runs)) - before
    total = cost.compare(**THE_DAY).total
    assert {name: getattr(total, name) for name in FACTORS} == approx(dict.fromkeys(FACTORS, 0) | {factor: change})


def test_more_steps_of_the_same_size_are_put_down_to_steps(home):
    record(home, [1], system=50_000, params={}, time=NOON - DAY)
    record(home, [1, 1, 1], system=50_000, params={})
    total = cost.compare(**THE_DAY).total
    assert total.steps_usd == approx(total.change_usd, rel=0.01)


@pytest.mark.parametrize("by", ["day", "model", "agent", "tool", "conversation", "tag:customer"])
def test_the_parts_and_the_rows_add_up_by_any_grouping(home, by):
    before = [record(home, [500], time=NOON - DAY), record(home, [9], params={}, time=NOON - DAY, agent="gone")]
    after = [record(home, [4000, 20], tags={"customer": "acme"}), record(home, params={"model": "claude-opus-5"})]
    record(home, provider="localhost:8080")
    comparison = cost.compare(by, **THE_DAY)
    change = sum(run.cost_usd for run in after) - sum(run.cost_usd for run in before)
    assert (comparison.total.change_usd, comparison.total.unpriced_calls) == (approx(change), 1)
    assert sum(getattr(row, name) for row in comparison.rows for name in FACTORS) == approx(change, abs=1e-8)
    assert by != "day" or [row.key for row in comparison.rows] == ["2026-09-14"]


def test_the_release_where_it_began_is_named_and_a_harmless_one_is_not(home):
    runs = [
        record(home, [100 + hour], time=NOON + (hour - 12) * HOUR, release=f"v{hour // 6}", system=system)
        for hour, system in zip(range(-12, 18, 3), [2000] * 6 + [8000] * 4, strict=True)
    ]
    [onset] = cost.compare(**THE_DAY).onsets
    assert (onset.run_id, onset.release, onset.changed) == (runs[6].id, "v1", ["release", "system prompt"])
    assert cost.compare(since="2026-09-13T18:00", until="2026-09-14T05:00", time_zone="UTC").onsets == []


def test_the_previous_period_begins_at_midnight_across_a_clock_change(home):
    before = cost.compare(since="2026-10-26", until="2026-11-02", time_zone="Europe/Paris").before
    assert before.isoformat() == "2026-10-19T00:00:00+02:00"


def test_the_macros_answer_in_sql(home):
    run = record(home, [100])
    with connect(home) as db:
        assert db.sql("SELECT key, cost_usd FROM cost_by('agent')").fetchall() == [("clerk", approx(run.cost_usd))]
        change = db.sql("SELECT runs_usd FROM cost_change('total', '2026-09-01', '2026-09-10', '2026-09-19')")
        assert change.fetchall() == [(approx(run.cost_usd),)]


def test_another_models_prices_give_what_the_run_costs_on_it(home):
    run, on_haiku = record(home, [3000]), record(home, [3000], change=lambda _: {"model": "claude-haiku-4-5"})
    assert cost.what_if(model="gemini:gemini-2.5-flash").cost_usd == cost.what_if(model="gemini-2.5-flash").cost_usd
    for name in ("claude-haiku-4-5", "anthropic:claude-haiku-4-5"):
        assert cost.what_if(model=name, run=run.id).cost_usd == approx(on_haiku.cost_usd)


def test_another_models_prices_say_what_unpriced_calls_would_cost(home):
    record(home, params={}, provider="localhost:8080")
    answer = cost.what_if(model="claude-sonnet-5")
    assert (answer.cost_usd, answer.unpriced_calls) == (0, 1)
    assert answer.unpriced_would_cost_usd == approx((2100 * 2 + 50 * 10) / 1e6)


def test_a_cap_gives_what_the_run_costs_with_shorter_results(home):
    run, capped = record(home, [9000, 300, 4000]), record(home, [1000, 300, 1000])
    assert cost.what_if(tool_output=1000, run=run.id).cost_usd == approx(capped.cost_usd)


def test_advice_ranks_savings_in_dollars(home):
    tools = [{"name": name, "description": words(400)} for name in ("lookup", "refund")]
    record(home, [6000, *[10] * 12], params={"tools": tools})
    record(home, [10], agent="stamper", change=lambda step: {"system": words(2000, f"at{step}")})
    savings = cost.advice().savings
    assert [saving.saving_usd for saving in savings] == sorted((s.saving_usd for s in savings), reverse=True)
    assert savings[0].change == "Run clerk with caching for five minutes"
    assert {
        "Cap the output of lookup at 2,000 tokens": approx(13 * 4000 * 2 / 1e6),
        "Keep the system prompt the same between the calls of stamper": approx(2100 * 2.3 / 1e6),
        "Remove what clerk never called: refund": approx(14 * 400 * 2 / 1e6, rel=0.05),
    } == {s.change: s.saving_usd for s in savings if s.kind in ("tool_output", "prefix", "unused_tools")}


def test_a_what_if_takes_exactly_one_change(home):
    with pytest.raises(SetupError, match="one change"):
        cost.what_if(cache="off", tool_output=5)


@pytest.mark.parametrize(
    ("since", "rows"),
    [("'2026-09-15'", 1), ("DATE '2026-09-15'", 1), ("'2026-09-15 00:01'", 0), ("'2026-09-14 18:16+00'", 0)],
)
def test_in_sql_a_time_without_a_zone_is_in_the_chosen_one(home, since, rows):
    record(home, time=NOON + 6.25 * HOUR)  # midnight in Kathmandu
    with connect(home) as db:
        assert len(db.sql(f"FROM cost_by('day', since := {since}, time_zone := 'Asia/Kathmandu')").fetchall()) == rows


def test_every_report_can_be_narrowed_to_an_agent_or_a_tag(home):
    acme = record(home, [6000], params={}, tags={"customer": "acme", "plan": "pro"})
    record(home, [6000], params={}, tags={"customer": "acme"}, agent="judge")
    record(home, [6000], params={}, tags={"customer": "bolt"})
    for only in ({"agent": "clerk", "tags": {"customer": "acme"}}, {"tags": {"customer": "acme", "plan": "pro"}}):
        assert [cost.spend(by, **only).total.cost_usd for by in ("day", "tool")] == approx([acme.cost_usd] * 2)
        assert sum(costs("tool", **only).values()) == approx(acme.cost_usd)
        assert cost.compare(**THE_DAY | only).total.after_usd == approx(acme.cost_usd)
        assert cost.what_if(cache="5m", **only).recorded_usd == approx(acme.cost_usd)
        assert cost.advice(**only).recorded_usd == approx(acme.cost_usd)
        assert [group.example_run_id for group in cost.cache_misses(**only) if group.runs == 1] == [acme.id]
    assert cost.spend(agent="nobody").rows == []
    with pytest.raises(TypeError, match="'tag'"):
        cost.spend(tag={"customer": "acme"})


@pytest.mark.parametrize("customers", [3, 16])
def test_a_prompt_that_differs_on_most_runs_is_no_onset(home, customers):
    for number in range(16):
        # A customer who is new at the very run where the cost rises makes the prompt new there too.
        name = "newcomer" if number == 8 else f"c{number % customers}"
        prompt, after = {"system": words(2000, name)}, number >= 8
        record(home, [9000 if after else 100], params=prompt, time=NOON + number, release="v2" if after else "v1")
    assert [onset.changed for onset in cost.compare(**THE_DAY).onsets] == [["release"]]


def test_advice_gives_the_evals_that_would_test_a_smaller_model(home):
    record(home, [100], defined_at="shop.agents:clerk")
    [saving] = [saving for saving in cost.advice().savings if saving.kind == "model"]
    assert saving.commands == [
        "harness eval SUITE --agent shop.agents:clerk --variant current",
        "harness eval SUITE --agent shop.agents:clerk --model anthropic:claude-haiku-4-5 --baseline current",
    ]
    record(home, tags={"eval.source": "my evals.py:suite"}, time=NOON - 30 * DAY)
    [saving] = [saving for saving in cost.advice(**THE_DAY).savings if saving.kind == "model"]
    assert saving.commands[0].startswith("harness eval 'my evals.py:suite' --agent")
