"""A run's masks, tags and limits follow its data and its work."""

import gc
import json

import pytest

import harness
from harness import Limits, Price, SetupError, tool
from harness.testing import Reply, call
from tests.scenes import requests, scripted

ADDRESS, MASK = "ann@example.com", r"\w+@example\.com"
DOLLAR = {"input_tokens": 1_000_000, "output_tokens": 0}


def files_with(home, text):
    harness.connect().close()
    return [path for path in home.root.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def test_a_run_that_a_tool_starts_inherits_masks_tags_and_budget(home):
    def again(body):
        return Reply(call("echo", text=f"{ADDRESS} {len(body['messages'])}"), usage=DOLLAR)

    inner = scripted(again, price=Price(1, 0), limits=Limits(steps=100), name="inner")
    ask = tool(lambda: inner.run(f"Mail {ADDRESS}").status, name="ask")
    outer = scripted(call("ask"), "Done.", tools=[ask], mask=[MASK], price=Price(0, 0), limits=Limits(cost_usd=2))

    run = outer.run("Go", tags={"customer": "acme"})

    assert (run.reason, run.cost_usd, len(requests(inner))) == ("cost_usd", 2, 2)
    assert files_with(home, ADDRESS) == []
    with harness.connect() as db:
        query = "select tags['customer'], sum(c.cost_usd) from model_calls c join runs using (run_id) group by 1"
        assert db.sql(query).fetchall() == [("acme", 2)]


def test_text_for_a_masked_run_takes_its_living_agents_masks_or_is_refused(home):
    agent = scripted("Done.", mask=[r"ann@\w+\.com"])  # no other test's agent, which may still live, has this one
    run_id = agent.run(f"I am {ADDRESS}").id
    harness.score(run_id, "polite", True, comment=f"Asked {ADDRESS}", who=ADDRESS)

    del agent
    gc.collect()
    another = scripted(mask=[r"\w+@example\.org"])
    with pytest.raises(SetupError, match=r"mask=.*HARNESS_MASK.*--agent"):
        harness.score(run_id, "right", False, comment=f"Told {ADDRESS}")
    harness.score(run_id, "fast", True, comment=f"For {ADDRESS}", mask=[MASK, *another.mask])

    assert files_with(home, ADDRESS) == []
    with harness.connect() as db:
        assert sorted(db.sql("select name from scores").fetchall()) == [("fast",), ("polite",), ("right",)]


def go_on(agent, run, how, **options):
    if how == "fork":
        return agent.fork(run, 1, **options)
    return agent.run("And?", after=run, **options) if how == "turn" else agent.resume(run, **options)


@pytest.mark.parametrize("how", ["turn", "fork", "resume"])
@pytest.mark.parametrize("sealed", [False, True])
def test_the_model_gets_the_originals_or_is_not_called(home, monkeypatch, how, sealed):
    if sealed:
        monkeypatch.setenv("HARNESS_SEAL_KEY", "k" * 32)
    agent = scripted(lambda body: "Fine.", mask=[MASK])
    run_id = agent.run(f"I am {ADDRESS}", limits=Limits(seconds=1e-9) if how == "resume" else None).id
    options, calls = {"limits": Limits(seconds=60)} if how == "resume" else {}, len(requests(agent))

    if not sealed:
        with pytest.raises(SetupError, match=r"HARNESS_SEAL_KEY.*allow_masked"):
            go_on(agent, run_id, how, **options)
        assert len(requests(agent)) == calls
    go_on(agent, run_id, how, **options, allow_masked=not sealed)

    assert (ADDRESS in json.dumps(requests(agent)[-1]), files_with(home, ADDRESS)) == (sealed, [])


def test_a_sealed_call_is_approved_by_id_and_another_key_opens_nothing(home, monkeypatch):
    monkeypatch.setenv("HARNESS_SEAL_KEY", "k" * 32)
    sent = []
    mail = tool(lambda to: sent.append(to), name="mail", approval=True)
    agent = scripted(call("mail", to=ADDRESS), "Done.", tools=[mail], mask=[MASK])
    run_id = agent.run("Go").id

    with monkeypatch.context() as other, pytest.raises(SetupError, match="HARNESS_SEAL_KEY"):
        other.setenv("HARNESS_SEAL_KEY", "x" * 32)
        agent.resume(run_id, approve={"1.1": True})

    assert (agent.resume(run_id, approve={"1.1": True}).output, sent) == ("Done.", [ADDRESS])
    assert files_with(home, ADDRESS) == []


def test_a_site_wide_mask_does_not_stand_in_for_a_runs_own(home, tmp_path, monkeypatch):
    (tmp_path / "site_masks.py").write_text('PHONE = r"555-\\d+"')
    monkeypatch.setenv("HARNESS_MASK", f"{tmp_path / 'site_masks.py'}:PHONE")
    plain, own = (scripted("Done.", mask=masks).run(f"{ADDRESS} 555-1").id for masks in ([], [r"ann@e\w+\.com"]))
    gc.collect()

    harness.score(plain, "polite", True, comment="Call 555-1")
    with pytest.raises(SetupError, match="stored through masks"):
        harness.score(own, "polite", True, comment=f"Told {ADDRESS}")


def test_the_variable_may_name_a_list_of_masks(tmp_path, monkeypatch):
    (tmp_path / "listed_masks.py").write_text("ALL = ['555-1', 'Ann Lee']")
    monkeypatch.setenv("HARNESS_MASK", f"{tmp_path / 'listed_masks.py'}:ALL")
    assert "Call «masked» on «masked»" in scripted("Done.").run("Call Ann Lee on 555-1").cassette.read_text()


@pytest.mark.parametrize("is_approved_first", [True, False])
def test_a_call_is_not_both_approved_in_a_copy_and_passed_over(is_approved_first):
    paid = []
    pay = tool(lambda: paid.append(5) or "Paid.", name="pay", approval=True)
    agent = scripted(lambda body: call("pay") if len(body["messages"]) == 1 else "Done.", tools=[pay])
    run = agent.run("Pay")
    harness.keep(run, "copy")
    steps = [lambda: agent.resume("copy", approve={"1.1": True}), lambda: agent.run("Well?", after=run.id)]
    first, second = steps if is_approved_first else reversed(steps)

    first()
    with pytest.raises(SetupError, match=r"after='.*copy\.jsonl'" if is_approved_first else "1.1"):
        second()
    assert paid == [5] * is_approved_first
