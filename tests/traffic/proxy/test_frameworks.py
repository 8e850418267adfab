"""Unchanged programs on the real frameworks, in an environment that does not have harness."""

import json
from pathlib import Path

import pytest

from harness.core.errors import SetupError
from harness.testing import ScriptedModel, call
from harness.traffic.proxy.launch import fork_program, record_program, replay_program
from harness.traffic.proxy.program import Program

REFUND = ["refund", {"order": 7}]
COMMON = [[REFUND, REFUND, ["find", {"number": 7}]], [["summarise", {}], ["price", {"item": "cap"}]]]
INVALID, TYPED_ANSWER = [["refund", {"order": "seven"}]], [["Verdict", {"refunded": True}]]
# The steps that follow the common ones, and what the traceback of `price` shows.
PROGRAMS = {
    "on_langgraph": ([INVALID, [["escalate", {}]], [REFUND], TYPED_ANSWER], "KeyError: 'cap'"),
    "on_openai_agents": ([INVALID, [["transfer_to_manager", {}]], [REFUND]], "KeyError: 'cap'"),
    "on_pydantic_ai": ([INVALID, [REFUND], TYPED_ANSWER], "ModelRetry: Ask for a hat."),
    "on_mcp": ([[REFUND]], None),
}


def as_the_user_says(body):
    """The user's message lists the calls of each step. Then comes an answer that quotes the last message."""
    steps = json.loads(body["messages"][0]["content"])[sum(m["role"] == "assistant" for m in body["messages"]) :]
    return [call(name, **arguments) for name, arguments in steps[0]] if steps else body["messages"][-1]["content"]


@pytest.fixture
def model(monkeypatch):
    with (model := ScriptedModel(as_the_user_says)).serve() as url:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
        yield model


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_tool_runs_again(name, frameworks_python, model, home, tmp_path):
    later_steps, error = PROGRAMS[name]
    script = Path(__file__).parent / "frameworks" / f"{name}.py"
    program = Program([str(frameworks_python), str(script), json.dumps(COMMON + later_steps)], tmp_path, quiet=True)

    recorded = record_program(program, home)
    assert recorded.exit.status == 0, recorded.exit.stderr
    run, _made_by_summarise = recorded.runs
    ledger, calls = (tmp_path / "ledger.txt").read_text(), len(model.requests)
    assert [ledger.count(tool) for tool in ("refund", "find", "summarise", "child", "price")] == [3, 1, 1, 1, 1]
    assert not error or error in run.calls["2.2"].final.result.traceback

    replayed = replay_program(program, run)
    assert (replayed.status, replayed.stdout) == (0, recorded.exit.stdout)
    assert ((tmp_path / "ledger.txt").read_text(), len(model.requests)) == (ledger, calls)

    if name == "on_pydantic_ai":
        assert fork_program(program, run, "4", home).live_calls == 2
        assert (tmp_path / "ledger.txt").read_text() == ledger + "refund\n"


def test_masks_leave_the_wrapper_and_the_call_ids_that_a_replay_needs(frameworks_python, model, home, tmp_path):
    masks = [r"[\w.+-]+@[\w.-]+", r"_\d+"]  # the second is in each of the model's call ids
    script = Path(__file__).parent / "frameworks" / "on_langgraph.py"
    steps = [[REFUND], [["escalate", {}]], TYPED_ANSWER]
    program = Program([str(frameworks_python), str(script), json.dumps(steps)], tmp_path, quiet=True)
    [run] = record_program(program, home, masks=masks).runs
    ledger = (tmp_path / "ledger.txt").read_text()
    assert replay_program(program, run, masks=masks).status == 0
    assert (tmp_path / "ledger.txt").read_text() == ledger


def test_a_tool_that_no_model_asked_for_does_not_run_without_its_wrapper(frameworks_python, model, home, tmp_path):
    script = """
import os, pathlib, httpx2, langchain_core.tools
refund = langchain_core.tools.Tool("refund", lambda name: pathlib.Path(name).touch(), "")
body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "[]"}]}
httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, timeout=60).raise_for_status()
refund.invoke("refunded")
"""
    [run] = record_program(Program([str(frameworks_python), "-c", script], tmp_path, quiet=True), home).runs
    (tmp_path / "refunded").unlink()

    with pytest.raises(SetupError, match="refund: its wrapper, langchain-core, is not in place"):
        replay_program(Program([str(frameworks_python), "-I", "-c", script], tmp_path, quiet=True), run)
    assert not (tmp_path / "refunded").exists()
