import itertools
import json

import pytest

from harness import Limits, Price, tool
from harness.testing import Fault, Reply, call, expect
from tests.scenes import UNLIMITED, events, outcome, replays, requests, results, scripted


def read(page: int) -> str:
    return f"page {page} " + "word " * 400


def reader(steps, protocol="native", thinking=None):
    pages = itertools.count()

    def move(body):
        if "Summarise it" in str(body["messages"][-1]["content"]):
            return "Pages were read."
        page = next(pages)
        if protocol == "text":
            action = {"action": "read", "args": {"page": page}}
            return json.dumps(action if page < steps else {"action": "final_answer", "answer": "Done."})
        return Reply(call("read", page=page), thinking=thinking) if page < steps else "Done."

    return move


def test_500_steps_finish_within_a_window_of_20000_tokens():
    settings = {"tools": [read], "limits": UNLIMITED, "context_window": 20_000, "price": Price(1, 1)}
    agent = scripted(reader(500, thinking="Next."), window=20_000, **settings)
    run = replays(agent, agent.run("Read the whole book."))
    compactions = events(run, "compacted")

    assert (run.output, run.steps, events(run, "model_failed")) == ("Done.", 501, [])
    assert not compactions[0].summarise
    assert any(each.summarise for each in compactions)
    assert len(compactions) < 40  # each one breaks the cache
    assert requests(agent)[-1]["messages"][0]["content"].startswith("Read the whole book.")
    summaries = {each.id for each in events(run, "model_requested") if each.purpose == "summary"}
    assert all(each.cost_usd > 0 for each in events(run, "model_replied") if each.id in summaries)
    assert run.cost_usd == pytest.approx(sum(each.cost_usd for each in events(run, "model_replied")))
    with pytest.raises(AssertionError, match="prefix changed at step"):
        expect(run).prefix_is_stable()


@pytest.mark.parametrize(("api", "protocol"), [("anthropic", "native"), ("openai", "native"), ("openai", "text")])
def test_an_overflow_error_leads_to_compaction_where_the_window_is_unknown(api, protocol):
    agent = scripted(reader(60, protocol), api=api, protocol=protocol, window=4000, tools=[read], limits=UNLIMITED)
    run = replays(agent, agent.run("Read."))
    assert (run.output, len(events(run, "model_failed"))) == ("Done.", 1)
    assert [each.cause for each in events(run, "compacted")][:2] == ["overflow", "window"]


@pytest.mark.parametrize("told", [8000, None])
def test_a_result_larger_than_the_window_is_cut_visibly(told):
    dump = tool(lambda: "word " * 8000, name="dump")
    agent = scripted(call("dump"), "Done.", window=8000, context_window=told, tools=[dump])
    assert replays(agent, agent.run("Go")).output == "Done."
    assert "characters were cut here" in str(requests(agent)[-1])


def test_compaction_that_frees_nothing_stops_the_run():
    agent = scripted("Unreached.", window=1000)
    run = replays(agent, agent.run("word " * 2000))
    assert (outcome(run), len(requests(agent))) == (("stopped", "context_overflow"), 1)


def test_a_server_that_calls_everything_too_long_is_not_asked_for_ever():
    pages = iter(range(8))

    def move(body):
        page = next(pages, None)
        return Fault(400, "prompt is too long") if page is None else call("read", page=page)

    agent = scripted(move, tools=[read], limits=Limits(steps=20))
    run = replays(agent, agent.run("Go"))
    assert run.status != "completed"
    assert (len(results(run)), len(requests(agent)) <= 12) == (8, True)


def with_summaries(*summaries, **settings):
    """A reader whose history soon needs a summary, and who gives these in turn, and then sound ones."""
    left, read_on = list(summaries), reader(12)

    def move(body):
        is_summary = "Summarise it" in str(body["messages"][-1]["content"])
        if is_summary and left:
            return left.pop(0)
        said = read_on(body)
        return Reply("word " * 400, *said.pieces) if isinstance(said, Reply) else said

    return scripted(move, tools=[read], limits=UNLIMITED, context_window=8000, **settings)


def summary_requests(agent):
    return [body for body in requests(agent) if "Summarise it" in str(body["messages"][-1]["content"])]


@pytest.mark.parametrize("api", ["anthropic", "openai"])
@pytest.mark.parametrize("bad", ["", "<think>Let me see.</think>", Reply("Half of a summ", stop="max_tokens")])
def test_a_summary_that_is_empty_or_cut_off_is_tried_again_with_more_room(api, bad):
    agent = with_summaries(bad, api=api)
    run = replays(agent, agent.run("Read."))
    first, second, *_ = summary_requests(agent)
    assert (run.output, first.get("max_tokens", 0) <= 2000, second["max_tokens"]) == ("Done.", True, 16_000)
    assert "Pages were read." in str(run.messages[0])


def test_without_a_summary_the_history_stays_and_a_resume_tries_again():
    agent = with_summaries("", Reply("Half", stop="max_tokens"))
    run = replays(agent, agent.run("Read."))
    assert (outcome(run), "was cut off" in run.detail) == (("stopped", "summary_failed"), True)
    assert (run.messages[0]["content"], len(run.messages)) == ("Read.", 1 + 2 * len(results(run)))

    assert replays(agent, agent.resume(run)).output == "Done."


def test_a_summary_goes_where_the_agents_calls_go_and_is_not_shaped_like_its_answers():
    routing = {"inference_geo": "us", "metadata": {"user_id": "7"}, "extra_body": {"provider": {"zdr": True}}}
    agent = with_summaries(params=routing | {"tool_choice": {"type": "auto"}, "stop_sequences": ["."], "max_tokens": 9})
    agent.run("Read.")
    sent = summary_requests(agent)[0]
    assert {name: sent[name] for name in routing} == routing
    assert (sent.keys() & {"tool_choice", "stop_sequences"}, sent["max_tokens"] > 9) == (set(), True)
