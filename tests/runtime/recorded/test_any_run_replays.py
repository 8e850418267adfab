"""Any scripted run replays to the same events, however its parallel work was scheduled."""

import asyncio
import itertools
from collections import defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from harness import Agent, Limits, Price, ToolCall, ToolError, replay_run, tool
from harness.runtime.live import model_calls, tool_calls
from harness.testing import Fault, Reply, ScriptedModel, call


async def wait(ticks: int) -> str:
    for _ in range(ticks):
        await asyncio.sleep(0)
    return f"waited {ticks}"


def dump(size: int) -> str:
    return "word " * size


def fail(how: str) -> None:
    raise ToolError(how, retryable=how == "retry", fatal=how == "fatal")


TOOLS = [
    wait,
    dump,
    tool(fail, retries=1),
    tool(wait, name="guarded", approval=True),
    tool(wait, name="alone", parallel=False),
]

ticks = st.integers(0, 30)
calls = st.one_of(
    st.builds(call, st.sampled_from(["wait", "guarded", "guarded", "alone", "unknown"]), ticks=ticks),
    st.builds(call, st.just("dump"), size=st.sampled_from([1, 300, 301, 600, 601, 3000])),
    st.builds(call, st.just("dump"), size=st.integers(300, 600)),
    st.builds(call, st.just("child"), task=st.sampled_from("ab")),
    st.sampled_from([call("fail", how=how) for how in ("plain", "plain", "retry", "fatal")] + [call("wait")]),
)
thinking = st.sampled_from([None, "Hm."])
turns = st.builds(
    lambda some, thought: Reply(*some, thinking=thought), st.lists(calls, min_size=1, max_size=3), thinking
)
oddities = st.sampled_from(
    [Fault(what) for what in (429, 529, "drop", "stream_error", "early_end", 400)]
    + [Reply(ToolCall("", "dump", None, '{"si'), stop="max_tokens"), Reply("On it.", stop="pause_turn")]
    + [Reply("No.", stop="refusal"), Reply(), Reply("long " * 400, call("wait", ticks=0))]
)
scripts = st.lists(st.integers(0, 3).flatmap(lambda n: turns if n else oddities), min_size=3, max_size=14)


def model_for(moves, api):
    left = iter(moves)

    def move(body):
        return "A summary." if "Summarise it" in str(body["messages"][-1]) else next(left, "Done.")

    return ScriptedModel(move, api=api, window=2500)


def by_address(run):
    found = defaultdict(list)
    for event in run.events:
        if event.type != "limit_hit":
            found[event.at].append(event)
    return found, sorted((hit.at, hit.limit) for hit in run.events if hit.type == "limit_hit")


def test_any_run_replays_to_the_same_events_and_any_fork_or_resume_of_it_replays(monkeypatch):
    for module in (model_calls, tool_calls):
        monkeypatch.setattr(module, "backoff", lambda attempt: 0.0)
    monkeypatch.setenv("HARNESS_LOG", "off")
    seen = set()

    @settings(max_examples=150)
    @given(
        scripts,
        scripts,
        st.sampled_from(["anthropic", "openai"]),
        st.sampled_from([None, 2500]),
        st.sampled_from([Limits(), Limits(steps=4), Limits(tokens=5000), Limits(cost_usd=0.004)]),
        st.lists(st.sampled_from([True, True, False, None]), min_size=1),
        st.data(),
    )
    def check(own, childs, api, window, limits, verdicts, data):
        common = {"context_window": window, "price": Price(1, 1)}
        child = Agent(model_for(childs, api), name="child", tools=TOOLS, limits=Limits(steps=4), **common)
        agent = Agent(model_for(own, api), tools=[*TOOLS, child.as_tool()], limits=limits, **common)
        answers = itertools.cycle(verdicts)
        run = agent.run("Go", approve=lambda call: next(answers))

        assert by_address(agent.replay(run.id)) == by_address(replay_run(run.id)) == by_address(run)
        seen.update(event.type for event in run.events)
        seen.add(run.status)

        at = data.draw(st.sampled_from(sorted({each.at for each in run.events if each.type == "model_requested"})))
        later = [agent.fork(run.id, at, approve=lambda call: True)]
        if run.status != "completed":
            later.append(agent.resume(run.id, approve=lambda call: True, limits=Limits(steps=30)))
        for each in (run, *later):
            refused = [e.failure for e in each.events if e.type == "model_failed" and not e.failure.overflow]
            assert {failure.message for failure in refused if failure.status == 400} <= {"A scripted fault."}
            assert each.reason != "error", each.detail
        for each in later:
            for replayed in (agent.replay(each.id), replay_run(each.id)):
                assert (replayed.status, replayed.reason, replayed.output) == (each.status, each.reason, each.output)

    check()
    assert seen >= {"compacted", "agent_started", "approval_decided", "model_failed", "limit_hit", "waiting", "failed"}
