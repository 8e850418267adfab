import random
from dataclasses import replace

import pytest

import harness
from harness.cassette.locate import locate
from harness.cassette.scores_file import scores_of
from harness.core.values import Tokens, ToolCall, ToolResult
from harness.events import RunStarted, SpanRecorded
from harness.formats import FORMATS
from harness.traffic.observed import ObservedCall, ObservedSpan, build_conversations
from harness.traffic.run import ObservedTool
from harness.traffic.storing import store_conversations

NOON = 1_764_590_400.0
LOOK_UP = ToolCall("call_1", "look_up", {"order": 7})


def chat(name="ann", api="openai", start=NOON, **stated):
    """Three calls in two turns: a greeting, and a question that takes a tool."""
    wire = FORMATS[api]
    said = [wire.user("Hi"), wire.assistant("Hello.", []), wire.user(f"I am {name}."), wire.assistant("", [LOOK_UP])]
    said += [*wire.results([(LOOK_UP, ToolResult("shipped"))]), wire.assistant("It has shipped.", [])]
    return [
        ObservedCall(
            id=f"{name}{n}",
            started=start + n,
            ended=start + n + 0.5,
            api=api,
            messages=said[:n],
            reply=said[n],
            **stated,
        )
        for n in (1, 3, 5)
    ]


@pytest.fixture
def build(home):
    return lambda observed: build_conversations(observed, home, RunStarted("desk", "", origin="import"))


@pytest.mark.parametrize("api", FORMATS)
def test_two_users_who_open_alike_each_get_a_conversation_of_turns(build, api):
    built = build([*chat("ann", api, system="Be kind."), *chat("bo", api, NOON + 0.1, system="Be kind.")])
    assert [[(run.started.prompt, run.steps) for run in turns] for turns in built] == [
        [("Hi", 1), (f"I am {name}.", 2)] for name in ("ann", "bo")
    ]
    first, second = built[0]
    assert (second.conversation_id, second.started.after_run_id) == (first.id, first.id)
    assert (second.output, second.specs[""].system) == ("It has shipped.", "Be kind.")
    assert second.calls["1.1"].final.result.output == "shipped"
    assert (second.started.lacks, second.cost_usd) == (["requests", "usage"], None)


def test_calls_without_content_join_by_session_and_keep_their_usage(build):
    stated = {"session_id": "s", "provider": "openai", "model": "gpt-4o", "usage": Tokens(input=1000, output=100)}
    calls = [replace(call, messages=None, reply=None) for call in chat(**stated)]
    calls[1] = replace(calls[1], stop_reason="tool_calls")
    [[first, second]] = build(calls)
    assert (first.steps, second.steps, second.output, second.started.lacks) == (1, 2, None, ["requests", "content"])
    assert second.cost_usd == pytest.approx(2 * 0.0035)


def test_spans_give_tools_their_times_and_tracebacks_and_any_order_gives_the_same_runs(build):
    result = ToolResult("KeyError: 7", error="exception", traceback="Traceback ...")
    tool = ObservedTool(id="t", call=LOOK_UP, result=result, started=NOON + 3.75, ended=NOON + 4, trace_id="a" * 32)
    span = ObservedSpan("a" * 32, SpanRecorded("retrieve", "b" * 16, None, NOON + 3.6, time=NOON + 3.7))
    observed = [*chat(trace_id="a" * 32), tool, span]
    [[_, second]] = build(observed)
    [attempt] = second.tool_attempts
    assert (attempt.duration_ms, attempt.finish.result) == (250, result)
    assert [each.name for each in second.all(SpanRecorded)] == ["retrieve"]
    assert build(random.Random(1).sample(observed * 2, 10))[0][1].events == second.events


def test_late_calls_replace_an_earlier_build_and_its_score_stays(build, home):
    calls = chat()
    [early] = build(calls[2:])
    assert store_conversations(home, [early])
    harness.score(early[0].id, "good", 1)

    [whole] = build(calls)
    assert [store_conversations(home, [turns]) for turns in (whole, whole, *build(calls[1:]))] == [True, False, False]
    assert [path.stem for path in home.runs.glob("*.jsonl")] == [whole[0].id]
    assert list(scores_of(locate(whole[1].id, home))) == ["good"]
    assert [store_conversations(home, [early], [run.id]) for run in (whole[0], early[0])] == [True, False]
