import pytest

from harness import Context, SetupError, tool
from harness.testing import call
from tests.scenes import events, replays, results, scripted


def write(ctx: Context[list], line: str) -> str:
    ctx.deps.append(line)
    return f"{len(ctx.deps)} lines"


def read(ctx: Context[list]) -> str:
    return " ".join(ctx.deps)


@tool(approval=True)
def publish() -> str:
    raise AssertionError("never approved")


@pytest.fixture
def second_turn():
    moves = [call("write", line="a"), "Done.", call("write", line="b"), call("read"), "Done.", call("read"), "Forked."]
    agent, workspace = scripted(*moves, tools=[write, read, publish]), []
    return agent, agent.run("Two", after=agent.run("One", deps=workspace), deps=workspace).id


def test_a_fork_rebuilds_state_from_the_copied_steps_and_the_turns_before(second_turn):
    agent, run = second_turn
    forked = replays(agent, agent.fork(run, 2, live_tools=["write"], deps=[]))
    assert ([result.output for result in results(forked)], events(forked, "warned")) == (["2 lines", "a b"], [])


def test_a_tool_that_now_gives_another_result_is_warned_of_and_the_model_sees_the_old_one(second_turn):
    agent, run = second_turn
    forked = agent.fork(run, 2, live_tools=["write"], deps=["x"])
    assert (results(forked)[0].output, {each.kind for each in events(forked, "warned")}) == (
        "2 lines",
        {"state_differs"},
    )


@pytest.mark.parametrize(("names", "told"), [(True, "Name them"), (["publish"], "needs approval"), (["x"], "no tool")])
def test_only_named_tools_that_need_no_approval_run_again(second_turn, names, told):
    agent, run = second_turn
    with pytest.raises(SetupError, match=told):
        agent.fork(run, 2, live_tools=names, deps=[])
