import json

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

import harness
from harness import Limits, Price, tool
from harness.telemetry.spans import SpanTree
from harness.testing import Fault, Reply, call
from tests.scenes import scripted


@pytest.fixture
def points(monkeypatch):
    """A function from a metric's name to its points so far. The global provider can be set only once in a process."""
    reader = InMemoryMetricReader()
    provider = MeterProvider([reader])
    monkeypatch.setattr("opentelemetry.metrics.get_meter_provider", lambda: provider)

    def of(name):
        [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
        return [point for metric in scope.metrics if metric.name == name for point in metric.data.data_points]

    return of


def log_lines(home, run, name):
    lines = map(json.loads, (home.logs / f"{run.id}.jsonl").read_text().splitlines())
    return [line for line in lines if line["event"] == name]


def test_a_call_whose_usage_is_incomplete_says_so_everywhere(points, home, monkeypatch):
    monkeypatch.setattr("harness.runtime.live.model_calls.backoff", lambda attempt: 0.0)
    run = scripted(Fault("early_end"), "Done.", price=Price(1, 1)).run("Go")
    root, broken, whole = SpanTree(run.events).spans

    assert [span.attributes.get("harness.usage_incomplete") for span in (broken, whole)] == [True, None]
    assert root.attributes["harness.total.unpriced_calls"] == run.unpriced_calls == 1
    assert [(each.value, each.attributes["harness.usage_incomplete"]) for each in points("harness.unpriced_calls")] == [
        (1, True)
    ]
    assert log_lines(home, run, "model_retry")[0]["usage_incomplete"]


def test_the_daily_caps_warning_and_stop_name_the_customer(points, home):
    usages = ({"input_tokens": tokens, "output_tokens": 0} for tokens in (850_000, 200_000))
    moves = (Reply(call("echo", text=str(usage)), usage=usage) for usage in usages)
    agent = scripted(*moves, price=Price(1, 1), limits=Limits(daily_usd=1, daily_per="customer"))
    run = agent.run("Go", tags={"customer": "acme", "request": "not a label"})

    who = {"gen_ai.agent.name": "agent", "harness.tag.customer": "acme"}
    assert [dict(each.attributes) for each in points("harness.warnings")] == [who | {"harness.kind": "daily_usd"}]
    assert [dict(each.attributes) for each in points("harness.limit_hits")] == [who | {"harness.limit": "daily_usd"}]
    assert log_lines(home, run, "limit_hit")[0]["tag.customer"] == "acme"


def test_an_approval_says_who_gave_it_or_which_turn_superseded_it(points, home):
    pay = tool(lambda: "Paid.", name="pay", approval=True)
    agent = scripted(call("pay"), "Done.", call("pay"), "Never mind.", tools=[pay])
    approved = agent.resume(agent.run("Pay"), approve=True, who="ann")
    passed_over = agent.run("Pay")
    later = agent.run("No, wait.", after=passed_over)

    assert log_lines(home, approved, "approval_decided")[0]["who"] == "ann"
    assert log_lines(home, passed_over, "approval_decided")[0]["superseded_by"] == later.id
    assert {each.attributes["harness.decision"]: each.value for each in points("harness.approvals")} == {
        "approved": 1,
        "superseded": 1,
    }
    root = SpanTree(harness.load(passed_over.id).events).spans[0]
    assert (root.attributes["harness.reason"], root.moments[-1].superseded_by) == ("superseded", later.id)
