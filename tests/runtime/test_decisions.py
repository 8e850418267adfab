import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import harness
from harness import Context, HarnessError, SetupError, tool
from harness.testing import call
from tests.cassette.released_agents import agents
from tests.scenes import events, outcome, replays, requests, results, scripted, turns


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @tool(approval=True)
    def refund(amount: int) -> str:
        paid.append(amount)
        return f"Refunded ${amount}."

    return refund


@pytest.fixture
def cashier(refund):
    return scripted(call("refund", amount=5), call("refund", amount=5000), "Done.", tools=[refund])


def test_a_double_click_pays_once_and_is_told_what_became_of_the_call(cashier, paid):
    run = cashier.run("Go")
    assert [(each.at, each.name, each.input) for each in run.pending] == [("1.1", "refund", {"amount": 5})]

    later = cashier.resume(run, approve=True, who="ann")
    stored = run.cassette.read_bytes()
    for again in (True, False, {"1.1": True}, {"1.1": True, "2.1": True}):
        with pytest.raises(SetupError, match=r"at 1\.1 was already approved by ann, and gave: 'Refunded \$5\.'.* 2\.1"):
            cashier.resume(run, approve=again)

    assert (paid, [each.at for each in later.pending], run.cassette.read_bytes()) == ([5], ["2.1"], stored)
    assert events(replays(cashier, later), "approval_decided")[0].who == "ann"


def test_of_many_clicks_at_once_one_pays(cashier, paid):
    run = cashier.run("Go")

    def click(_):
        with suppress(HarnessError):
            return cashier.resume(run.id, approve={"1.1": True})

    with ThreadPoolExecutor(6) as pool:
        assert (len(list(filter(None, pool.map(click, range(6))))), paid) == (1, [5])


def test_a_bare_decision_with_an_id_is_refused_with_the_calls_that_wait(cashier, paid):
    run = cashier.run("Go")
    with pytest.raises(SetupError, match=r"approve=\{'1.1': True\}(.|\n)*refund"):
        cashier.resume(run.id, approve=True)
    assert paid == []


@pytest.mark.parametrize("copy_first", [False, True])
@pytest.mark.parametrize("copy", ["kept", "fork"])
def test_a_call_is_settled_once_however_many_copies_hold_it(refund, paid, copy, copy_first):
    agent = scripted(lambda body: "Done." if len(body["messages"]) > 1 else call("refund", amount=5), tools=[refund])
    run = agent.run("Go")
    other = harness.keep(run, "waits") if copy == "kept" else agent.fork(run.id, 2).id
    first, second = (other, run.id) if copy_first else (run.id, other)

    agent.resume(first, approve={"1.1": True})
    with pytest.raises(SetupError):
        agent.resume(second, approve={"1.1": True})
    assert paid == [5]


def test_a_turn_that_is_sent_twice_pays_once(refund, paid):
    def answer(body):
        return {1: "Hello.", 3: call("refund", amount=5)}.get(len(body["messages"]), "Done.")

    agent = scripted(answer, tools=[refund])
    first = agent.run("Hi")
    sent, retried = (agent.run("Refund me", after=first.id) for _ in range(2))

    with pytest.raises(SetupError, match="superseded"):
        agent.resume(sent.id, approve={"1.1": True})
    assert (agent.resume(retried.id, approve={"1.1": True}).output, paid) == ("Done.", [5])


def test_calls_that_wait_together_are_decided_apart_and_asked_for_once(refund, paid):
    agent = scripted([call("refund", amount=5), call("refund", amount=5)], "Done.", tools=[refund])
    half = replays(agent, agent.resume(agent.run("Go").id, approve={"1.2": True}))
    assert ([each.at for each in half.pending], paid) == (["1.1"], [5])

    done = replays(agent, agent.resume(half.id, approve={"1.1": "Once is enough."}))
    assert (done.status, paid, len(events(done, "approval_asked"))) == ("completed", [5], 2)
    assert results(done)[0].output == "The user denied this call. Once is enough."


@pytest.mark.parametrize(
    ("decisions", "told"),
    [({"9.9": True}, "No call at '9.9'"), ({1.1: True}, "an address"), ({"1.1": 1}, "an address")],
)
def test_a_decision_that_fits_no_call_is_refused(cashier, paid, decisions, told):
    run = cashier.run("Go")
    with pytest.raises(SetupError, match=told):
        cashier.resume(run, approve=decisions)
    assert (paid, harness.load(run.id).pending) == ([], run.pending)


def test_a_denial_holds_after_the_tool_has_stopped_needing_approval(cashier, refund, paid):
    run = cashier.run("Go")
    unguarded = scripted("Done.", tools=[refund.function])
    assert (results(unguarded.resume(run, approve=False))[0].error, paid) == ("denied", [])


@pytest.mark.parametrize("how", ["run", "id", "copy", "history"])
@pytest.mark.parametrize("in_a_sub_agent", [False, True])
def test_a_conversation_that_goes_on_supersedes_what_waited(refund, paid, how, in_a_sub_agent, tmp_path, cli):
    clerk = scripted(call("refund", amount=5), tools=[refund], name="clerk")
    agent = scripted(call("clerk", task="Pay"), "Fine.", tools=[clerk.as_tool()])
    if not in_a_sub_agent:
        agent = scripted(call("refund", amount=5), "Fine.", tools=[refund])
    waiting = agent.run("Go")
    after = {"run": waiting, "id": waiting.id, "copy": shutil.copy(waiting.cassette, tmp_path)}

    later = agent.run("Never mind.", **{"after": after[how]} if how in after else {"history": waiting.messages})

    closed = replays(agent, harness.load(waiting.id))
    assert (outcome(closed), closed.pending, later.output) == (("stopped", "superseded"), [], "Fine.")
    for decision in (True, None):
        with pytest.raises(SetupError, match="superseded"):
            agent.resume(waiting, approve=decision)
    assert paid == []


async def test_many_next_turns_at_once_close_it_once(refund):
    agent = scripted(lambda body: "Fine." if len(body["messages"]) > 1 else call("refund", amount=5), tools=[refund])
    waiting = await agent.arun("Go")
    later = await asyncio.gather(*(agent.arun("Never mind.", after=waiting.id) for _ in range(5)))
    assert ({run.output for run in later}, len(events(harness.load(waiting.id), "approval_decided"))) == ({"Fine."}, 1)


def test_a_next_turn_from_a_stale_run_knows_that_the_call_was_approved(refund, paid):
    agent = scripted(call("refund", amount=5), "Done.", "Fine.", tools=[refund])
    waiting = agent.run("Go")
    agent.resume(waiting, approve=True)

    agent.run("Did it work?", after=waiting)

    assert ("Refunded $5." in str(requests(agent)[-1]), harness.load(waiting.id).status) == (True, "completed")


def test_a_released_run_whose_conversation_went_on_cannot_be_approved(tmp_path):
    frozen = Path(__file__).parents[1] / "cassette" / "frozen" / "0762a95" / "approval-passed-over.jsonl"
    first = f"{shutil.copy(frozen, tmp_path)}#1"
    with pytest.raises(SetupError, match="superseded"):
        agents(lambda body: "Done.")["approval-passed-over"].resume(first, approve=True)


def test_an_approval_without_the_deps_that_its_tool_needs_is_not_used_up():
    @tool(approval=True)
    def close(ctx: Context[list]) -> str:
        ctx.deps.append("closed")
        return "Closed."

    agent, log = scripted(call("close"), "Done.", tools=[close]), []
    run = agent.run("Go", deps=log)
    stored = run.cassette.read_bytes()
    with pytest.raises(SetupError, match="--deps"):
        agent.resume(run, approve=True)
    assert run.cassette.read_bytes() == stored

    assert (agent.resume(run, approve=True, deps=log).status, log) == ("completed", ["closed"])


def test_a_call_whose_input_was_masked_keeps_waiting_until_it_is_denied(refund, paid):
    agent = scripted(call("refund", amount=4242), "Done.", tools=[refund], mask=["4242"])
    run = agent.run("Go")
    for allowed in (False, True):
        with pytest.raises(SetupError, match="mask hid"):
            agent.resume(run.id, approve={"1.1": True}, allow_masked=allowed)

    assert (agent.resume(run.id, approve={"1.1": False}, allow_masked=True).status, paid) == ("completed", [])


async def test_a_resumed_run_is_streamed(refund):
    agent = scripted(call("refund", amount=5), "Done.", tools=[refund])
    stream = agent.stream_resume(await agent.arun("Go"), approve=True)
    seen = [event async for event in stream]

    assert (seen[0].type, seen[-1].type, stream.run.output) == ("run_resumed", "run_ended", "Done.")
    assert "".join(event.text for event in seen if event.type == "text_delta") == "Done."


def test_a_mask_for_digits_does_not_hide_which_call_a_history_leaves_waiting(refund):
    agent = scripted(call("refund", amount=5), "Fine.", tools=[refund], mask=[r"\d{2,}", "[0-9a-f]{16,}"])
    waiting = agent.run("Go")
    agent.run("Never mind.", history=harness.load(waiting.id).messages)
    assert harness.load(waiting.id).reason == "superseded"


def test_a_history_that_says_a_paid_call_did_not_run_is_refused(refund):
    agent = scripted(call("refund", amount=5), "Done.", tools=[refund])
    waiting = agent.run("Go")
    agent.resume(waiting, approve=True)
    with pytest.raises(SetupError, match="has been approved since"):
        agent.run("Well?", history=waiting.messages)


def test_a_call_that_was_approved_too_late_to_start_is_superseded_too(cashier, paid):
    run = cashier.run("Go", approve=lambda call: True, limits=harness.Limits(steps=1))
    lines = run.cassette.read_text().splitlines(keepends=True)
    run.cassette.write_text("".join(lines[: next(n for n, line in enumerate(lines) if "tool_started" in line)]))

    cashier.run("Never mind.", after=run.id)

    with pytest.raises(SetupError, match="superseded"):
        cashier.resume(run.id)
    assert paid == [5]


def test_a_tool_gets_a_masked_tag_from_the_run_or_the_caller_and_else_is_refused():
    @tool(approval=True)
    def whose(ctx: Context[None]) -> str:
        seen.append(ctx.tags["customer"])
        return "Noted."

    seen, ann = [], {"customer": "ann@example.com"}
    agent = scripted(lambda body: "Done." if turns(body) else call("whose"), tools=[whose], mask=[r"\w+@\S+"])
    by_run, by_caller, by_id = (agent.run("Go", tags=ann) for _ in range(3))
    with pytest.raises(SetupError, match="another value"):
        agent.resume(by_caller.id, approve={"1.1": True}, tags={"customer": "bob@example.com"})

    runs = [agent.resume(run, approve={"1.1": True}, tags=tags) for run, tags in ((by_run, None), (by_caller.id, ann))]

    with pytest.raises(SetupError, match="--tag customer="):
        agent.resume(by_id.id, approve={"1.1": True})

    assert seen == [ann["customer"]] * 2
    assert not any("ann@" in run.cassette.read_text() for run in runs)
