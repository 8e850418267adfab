"""A program's tools are recorded, and do not run again."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from harness.testing import ScriptedModel, call
from harness.traffic.proxy.launch import record_program, replay_program
from harness.traffic.proxy.program import Program

PROGRAMS = Path(__file__).parent / "programs"
REFUND, MAIL = ["refund", {"order": 7}], ["mail", {}]


def as_the_user_says(body):
    steps = json.loads(body["messages"][0]["content"])[len(body["messages"]) // 2 :]
    return [call(name, **arguments) for name, arguments in steps[0]] if steps else str(body["messages"][-1]["content"])


@pytest.fixture(autouse=True)
def model(upstream, home, monkeypatch):
    monkeypatch.chdir(home.root)
    with (model := ScriptedModel(as_the_user_says)).serve() as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        yield model


def shop(*steps):
    return ["--", sys.executable, PROGRAMS / "recorded_shop.py", json.dumps(steps)]


def ledger():
    return Path("ledger.txt").read_text().split()


def test_a_replay_runs_no_tool_and_a_fork_only_those_from_its_step(cli, last_run, model):
    program = shop([REFUND, ["wait", {"seconds": 0}]], [["consult", {}], ["ship", {"order": 7}]], [REFUND])
    assert cli("record", *program).exit_code == 0
    run, before, calls = last_run(), ledger(), len(model.requests)
    assert sorted(before) == ["consult", "mail", "refund", "refund", "ship", "wait"]

    assert cli("replay", run.id, *program).exit_code == 0
    assert (ledger(), len(model.requests)) == (before, calls)

    assert cli("fork", run.id, "--at", "3", *program).exit_code == 0
    assert (ledger(), len(model.requests)) == ([*before, "refund"], calls + 2)
    assert [tool.start.copied for tool in last_run().tool_attempts] == [True] * 4 + [False]
    assert cli("replay", "last", *program).exit_code == 0
    assert ledger() == [*before, "refund"]


def test_each_call_has_its_own_times(cli, last_run):
    cli("record", *shop([["wait", {"seconds": 0.1}], REFUND]))
    run = last_run()
    slow, quick = (run.calls[at].attempts[0] for at in ("1.1", "1.2"))
    first, second = run.model_attempts
    assert slow.duration_ms >= 100 and slow.finish.time != quick.finish.time
    assert all(first.result.time < each.start.time <= each.finish.time < second.request.time for each in (slow, quick))


def test_a_tool_in_a_child_process_is_played_back(cli, monkeypatch):
    monkeypatch.setenv("SHOP_CHILD", "1")
    assert [cli(*words, *shop([REFUND])).exit_code for words in (["record"], ["replay", "last"])] == [0, 0]
    assert ledger() == ["refund"]


def test_why_names_the_tool_that_raised_and_a_replay_raises_it_again(cli):
    program = shop([REFUND], [["price", {"item": "cap"}]])
    assert cli("record", *program).exit_code == 1

    finding = json.loads(cli("why", "last", "--format", "json").stdout)["findings"][0]
    assert (finding["cause"], finding["severity"], finding["subject"]) == ("tool_error", "error", "price")
    assert 'return {"hat": 5}[item]' in finding["evidence"][1] and "KeyError: 'cap'" in finding["evidence"][1]
    assert (cli("replay", "last", *program).exit_code, ledger()) == (0, ["refund", "price"])


def test_the_end_of_a_failed_programs_stderr_is_kept_and_masked(cli, home, monkeypatch):
    Path("masks.py").write_text('NAME = r"ann@\\S+"')
    monkeypatch.setenv("HARNESS_MASK", "masks.py:NAME")
    script = 'python=$0; "$python" "$@"; seq 30000 >&2; echo "No ann"@example.com $ANTHROPIC_API_KEY >&2; exit 3'
    assert cli("record", "--", "sh", "-c", script, *shop()[1:]).exit_code == 3

    [evidence] = json.loads(cli("why", "last", "--format", "json").stdout)["findings"][0]["evidence"]
    assert evidence.endswith("29999\n30000\nNo «masked» «masked»")
    assert not any("ann@example" in path.read_text() for path in home.runs.glob("*.jsonl"))


@pytest.mark.parametrize(
    ("tool", "why"), [("mail", "it was not wrapped"), ("reserve", "OutOfStockError is not a known type")]
)
def test_what_cannot_be_played_back_is_refused_before_the_start(tool, why, cli):
    program = shop([REFUND], [[tool, {}]])
    cli("record", *program)

    refusal = cli("replay", "last", "--", "touch", "started")
    assert (refusal.exit_code, why in refusal.stderr, Path("started").exists()) == (2, True, False)

    printed = cli("replay", "last", *program).stderr.partition("If that is safe:")[2]
    assert cli(*shlex.split(printed)[1:]).exit_code == 0
    assert ledger() == ["refund", tool, tool]


def test_a_reply_is_held_back_from_a_program_that_has_lost_its_wrapper(cli, monkeypatch):
    cli("record", *shop([REFUND]))
    monkeypatch.setenv("SHOP_UNWRAPPED", "1")
    monkeypatch.setattr("harness.traffic.proxy.tool_endpoint.HOLD_SECONDS", 0)

    for words in (["replay", "last"], ["fork", "last", "--at", "2"]):
        refusal = cli(*words, *shop([REFUND]))
        assert (refusal.exit_code, "--live-tools refund" in refusal.stderr, ledger()) == (2, True, ["refund"])


def test_a_call_with_another_input_diverges_and_does_not_run(cli, monkeypatch):
    cli("record", *shop([REFUND]))
    monkeypatch.setenv("SHOP_EXTRA", '{"order": 8}')

    for words in (["replay", "last"], ["fork", "last", "--at", "2"]):
        diverged = cli(*words, *shop([REFUND]))
        assert (diverged.exit_code, "input of refund" in diverged.stderr, ledger()) == (1, True, ["refund"])


def test_a_fork_gives_a_live_model_no_masked_result(cli, model, monkeypatch):
    Path("masks.py").write_text('NAME = r"number \\d"')
    monkeypatch.setenv("HARNESS_MASK", "masks.py:NAME")
    cli("record", *shop([REFUND]))
    assert cli("replay", "last", *shop([REFUND])).exit_code == 0
    assert "--allow-masked" in cli("fork", "last", "--at", "2", *shop([REFUND])).stderr

    monkeypatch.setenv("HARNESS_SEAL_KEY", "a" * 44)
    cli("record", *shop([REFUND]))
    assert cli("fork", "last", "--at", "2", *shop([REFUND])).exit_code == 0
    assert ("Refund number 2" in str(model.requests[-1]), ledger()) == (True, ["refund"] * 2)


def test_a_programs_own_sitecustomize_runs_and_an_unknown_framework_is_left_alone(home):
    Path("own/langchain_core/tools").mkdir(parents=True)
    Path("own/sitecustomize.py").write_text("MINE = True")
    Path("own/langchain_core/tools/base.py").write_text("class BaseTool:\n def run(self, given): return given")
    script = "import sitecustomize, langchain_core.tools.base as b; print(sitecustomize.MINE, b.BaseTool().run(7))"

    ended = record_program(Program([sys.executable, "-c", script], env={"PYTHONPATH": "own"}, quiet=True), home).exit
    assert (ended.stdout, ended.stderr) == ("True 7\n", "")


def test_a_program_keeps_a_terminal_as_its_stderr():
    ours, theirs = os.openpty()
    inner = [sys.executable, "-c", "import sys; print(sys.stderr.isatty(), file=sys.stderr)"]
    subprocess.run([sys.executable, "-m", "harness", "record", "--", *inner], stderr=theirs, check=True)
    assert os.read(ours, 1000).startswith(b"True\r\n")
    os.close(ours)
    os.close(theirs)


def test_the_documented_wrapper_serves_the_typescript_sdk(home):
    assert (PROGRAMS / "recorded.mjs").read_text() in (PROGRAMS.parents[3] / "docs" / "program-tools.md").read_text()
    if not (shutil.which("node") and (PROGRAMS / "node_modules" / "@anthropic-ai").is_dir()):
        pytest.skip(f"needs Node, and `npm install --prefix {PROGRAMS} --no-package-lock`")
    steps = json.dumps([[REFUND, ["refund", {"order": -1}]]])
    program = Program(["node", str(PROGRAMS / "typescript_recorded_tool.mjs"), steps], quiet=True)

    recorded = record_program(program, home)
    assert "RangeError: No such order.\n    at " in recorded.runs[0].calls["1.2"].final.result.traceback
    assert (replay_program(program, recorded.runs[0]).stdout, ledger()) == (recorded.exit.stdout, ["refund"] * 2)


@pytest.mark.parametrize(
    ("path", "body", "said"),
    [("start", "{}", "`name`"), ("start", "[" * 200, "JSON"), ("finish", '{"id": 1}', "`str`"), ("stop", "{}", "only")],
)
def test_a_malformed_request_is_told_what_is_wrong(path, body, said, recording):
    with recording() as url:
        answer = httpx2.post(f"{url}/harness/tools/{path}", content=body)
    assert (answer.status_code, said in answer.json()["error"]["message"]) == (400, True)
