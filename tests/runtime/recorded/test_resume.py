import asyncio
import json
import os
import subprocess
import sys
from collections import Counter

import pytest

import harness
from harness import CassetteError, Limits, Price, SetupError, ToolError
from harness.cassette.writer import Writer
from harness.testing import Fault, Reply, call
from tests.runtime.recorded import killable
from tests.scenes import events, outcome, replays, requests, results, scripted

STEPS = {"parent 1": "1", "parent 2": "2", "parent 3": "3", "child 1": "2.1.1", "child 2": "2.1.2"}
CALLS = {"work a": "1.1", "work b": "1.2", "work c": "2.1.1.1"}


@pytest.mark.parametrize("idempotent", [True, False])
def test_a_run_killed_at_any_event_resumes_without_repeating_a_finished_effect(tmp_path, idempotent):
    command = [sys.executable, killable.__file__, tmp_path, json.dumps(idempotent)]
    boundaries = int(subprocess.run(command, capture_output=True, check=True).stdout)
    assert boundaries == 26
    unknown = 0

    for boundary in range(1, boundaries):
        folder = tmp_path / str(boundary)
        os.environ["HARNESS_HOME"] = str(folder)
        agent, killed = killable.build(folder / "after", idempotent), harness.load("last")
        assert outcome(killed) == outcome(harness.replay_run(killed)) == ("interrupted", "killed")
        finished = {each.at for each in killed.events if each.type in ("model_replied", "tool_finished")}
        started = {each.at for each in events(killed, "tool_started")}

        (folder / "after").touch()
        resumed = agent.resume(killed.id, approve=lambda call: True)
        again = Counter((STEPS | CALLS)[line] for line in (folder / "after").read_text().splitlines())
        assert (resumed.id, resumed.status) == (killed.id, "completed")
        assert set(again.values()) <= {1}
        assert again.keys().isdisjoint(finished if idempotent else finished | started)
        if idempotent:
            assert resumed.output == "parent saw child saw did c"
        unknown += any(result.error == "unknown_outcome" for result in results(resumed))
        assert agent.replay(resumed.id).output == harness.replay_run(resumed.id).output == resumed.output
    assert bool(unknown) != idempotent


def test_a_stopped_run_goes_on_with_higher_limits_and_counts_what_it_spent_before():
    dollar = {"input_tokens": 1_000_000, "output_tokens": 0}
    moves = [Reply(call("echo", text=text), usage=dollar) for text in "abcd"]
    agent = scripted(*moves, "Done.", limits=Limits(steps=1), price=Price(1, 0))
    run = agent.run("Go")

    assert agent.resume(run).reason == "steps"
    assert agent.resume(run, limits=Limits(cost_usd=3)).steps == 1  # the agent's own limit of steps still holds
    assert replays(agent, agent.resume(run, limits=Limits(steps=9, cost_usd=3))).steps == 3
    done = replays(agent, agent.resume(run, limits=Limits(steps=9, cost_usd=None)))
    assert (done.id, done.output, len(requests(agent))) == (run.id, "Done.", 5)
    with harness.connect() as db:
        assert db.sql("select status, steps from runs").fetchall() == [("completed", 5)]
        assert db.sql("select count(*), count(distinct trace_id) from spans where name like 'chat%'").fetchall() == [
            (5, 1)
        ]


def fatal():
    raise ToolError("Closed.", fatal=True)


@pytest.mark.parametrize(
    ("moves", "reason"),
    [
        ([Fault(401)], "provider_error"),
        ([Reply("Half", stop="max_tokens")], "max_tokens"),
        ([Reply(stop="refusal")], "refusal"),
        ([call("fatal")], "tool_fatal"),
        ([call("nothing")] * 3, "tool_errors"),
    ],
)
def test_a_run_that_gave_up_gets_another_step(moves, reason):
    agent = scripted(*moves, "Done.", tools=[fatal])
    run = agent.run("Go")
    assert run.reason == reason
    assert replays(agent, agent.resume(run)).output == "Done."


def test_two_cannot_resume_one_run_at_once():
    agent = scripted(Fault(401), "Done.")
    run = agent.run("Go")
    with Writer(run.cassette), pytest.raises(CassetteError, match="Another run is writing"):
        agent.resume(run)
    assert agent.resume(run).status == "completed"
    with pytest.raises(SetupError, match="has completed"):
        agent.resume(run)


def test_no_tool_runs_on_masked_input_and_masked_history_is_a_rewrite():
    sent = []
    send = harness.tool(lambda key: sent.append(key), name="send", approval=True)
    agent = scripted(Reply(call("send", key="hunter2"), thinking="Hm."), "Done.", tools=[send], mask=["hunter2"])
    done = replays(agent, agent.resume(agent.run("Go").id, approve={"1.1": False}, allow_masked=True))

    assert (done.status, sent, results(done)[0].error) == ("completed", [], "denied")
    assert len(events(done, "thinking_dropped")) == 1


def test_higher_limits_keep_the_caps_that_they_leave_out():
    moves = [Reply(call("echo", text=str(n)), usage={"input_tokens": 10**6, "output_tokens": 0}) for n in range(9)]
    agent = scripted(*moves, price=Price(1, 1), limits=Limits(steps=1, cost_usd=2.5, repeats=50))

    run = agent.resume(agent.run("Go"), limits=Limits(steps=30))

    assert (outcome(run), run.cost_usd) == (("stopped", "cost_usd"), 3)
    assert events(run, "run_resumed")[0].limits == Limits(steps=30, cost_usd=2.5, repeats=50)


@pytest.mark.parametrize(("idempotent", "told"), [(True, None), (False, "unknown_outcome")])
def test_a_tool_that_outlasts_the_runs_time_is_unfinished_and_no_timeout(idempotent, told):
    waits = [30, 0]

    async def pay() -> str:
        await asyncio.sleep(waits.pop(0))
        return "Paid."

    agent = scripted(call("pay"), "Done.", tools=[harness.tool(pay, idempotent=idempotent)], limits=Limits(seconds=1))
    stopped = replays(agent, agent.run("Go"))
    assert [finding.cause for finding in harness.why(stopped).findings] == ["limit"]

    run = replays(agent, agent.resume(stopped, limits=Limits(seconds=60)))

    assert (outcome(stopped), run.status, results(run)[-1].error) == (("stopped", "seconds"), "completed", told)
