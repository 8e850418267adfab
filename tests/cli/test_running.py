"""run, chat, replay, fork, resume, keep and test."""

import io
import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import harness
from harness.cassette.reader import read
from harness.testing import Reply, call

AGENT = """
import os, time
from harness import Agent, Context, tool

@tool(description=os.environ.get("DESCRIPTION", "Search."), approval="GUARDED" in os.environ)
def search(query: str, ctx: Context) -> str:
    if query == "hang":
        time.sleep(60)
    index = ctx.deps or {"test": "found", "a": "found a"}
    return index[query]

agent = Agent(name="finder", tools=[search])

def other_index():
    return {"test": "elsewhere"}
"""


@pytest.fixture
def write_agent(tmp_path, monkeypatch):
    """A new file each time, since a process loads a file once."""
    monkeypatch.chdir(tmp_path)

    def write(**environment):
        os.environ |= environment
        path = tmp_path / f"app{len(list(tmp_path.glob('*.py')))}.py"
        path.write_text(AGENT)
        return f"{path.name}:agent"

    return write


@pytest.fixture
def agent(write_agent):
    return write_agent()


def command(*args):
    return [sys.executable, "-m", "harness", *args]


def test_run_prints_the_answer_then_a_closing_line_and_indexes_the_run(cli, agent, moves, home):
    usage = {"input_tokens": 1000, "output_tokens": 100}
    moves += [Reply(call("search", query="a"), usage=usage), Reply("It is [bold]found\x1b[2J.", usage=usage)]
    result = cli("run", agent, "Find a", "--tag", "customer=acme")
    run = harness.load("last")

    assert (result.exit_code, result.stdout) == (0, "It is [bold]found\\x1b[2J.\n")
    *progress, closing = result.stderr.splitlines()
    assert progress == ['→ 1.1 search(query="a")', "← 1.1 found a", "It is [bold]found\\x1b[2J."]
    assert closing.startswith("completed · 2 steps · 1 tool call · 2,000 in, 200 out · $0.0060 · ")
    assert closing.endswith(run.id)
    query = f"import duckdb; print(duckdb.connect('{home.database}').sql('select run_id from runs').fetchall())"
    assert run.id in subprocess.run([sys.executable, "-c", query], capture_output=True, text=True).stdout


def test_a_run_that_does_not_complete_exits_1_and_its_replay_0(cli, agent):
    result = cli("run", agent, "Go", "--model", "test", "--steps", 1, "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)["reason"], "harness why" in result.stderr) == (1, "steps", True)
    assert cli("replay", "last").exit_code == 0
    assert cli("resume", "last", "--agent", agent, "--model", "test", "--steps", 5).exit_code == 0


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["run", "weather", "Hi"], "ANTHROPIC_API_KEY is not set"),
        (["run", "wether", "Hi"], "one of"),
        (["run", "missing.py:agent", "Hi"], "There is no file"),
        (["run", "json:dumps", "Hi"], "not a harness.Agent"),
        (["run", "weather", "Hi", "--model", "test", "--deps", "json:loads"], "--deps json:loads failed"),
        (["run", "weather", "Hi", "--model", "test", "--steps", "-1"], "0 or more"),
        (["replay", "last"], "no runs"),
        (["replay", __file__], "not a harness cassette"),
        (["test"], "no cassettes"),
    ],
)
def test_a_mistake_gets_one_message_and_exit_status_2(cli, args, message):
    result = cli(*args)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_an_interrupted_run(agent, moves, number):
    moves.append(call("search", query="hang"))
    with subprocess.Popen(
        command("run", agent, "Go"),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert "search" in process.stderr.readline()
        assert harness.load("last").status == "running"
        process.send_signal(number)
        rest = process.communicate(timeout=30)[1]
    assert (process.returncode, harness.load("last").reason, "Traceback" in rest) == (1, "cancelled", False)


def test_chat_and_after_continue_one_conversation(cli, agent, moves, monkeypatch):
    moves += ["Which city?", "Cold.", "A hat."]
    monkeypatch.setattr(sys, "stdin", io.StringIO("Weather?\n\nOslo\n"))
    assert cli("chat", agent).stdout == "Which city?\nCold.\n"
    assert cli("run", agent, "And wear?", "--after", "last").stdout == "A hat.\n"
    assert len(harness.load("last").messages) == 6


def test_with_nobody_at_the_terminal_a_run_waits_for_a_later_decision(cli, write_agent):
    agent = write_agent(GUARDED="1")
    waiting = cli("run", agent, "Go", "--model", "test")
    assert (waiting.exit_code, f"--agent {agent} --model test --approve" in waiting.stderr) == (1, True)
    denied = cli("resume", "last", "--agent", agent, "--model", "test", "--deny", "--call", "1.1", "--note", "Not now.")
    assert denied.stdout == "The test model got: The user denied this call. Not now.\n"


def test_the_printed_command_decides_one_call_once_and_says_who_did(cli, write_agent):
    agent = write_agent(GUARDED="1")
    printed = re.search(r"Next: harness (.*) \(or --deny\)", cli("run", agent, "Go", "--model", "test").stderr)[1]
    first, again = (cli(*shlex.split(printed), "--who", "desk-1") for _ in range(2))

    assert (printed.endswith("--call 1.1"), first.exit_code, again.exit_code) == (True, 0, 2)
    assert "already approved by desk-1" in " ".join(again.stderr.split())
    assert "desk-1" in cli("show", "last").stdout
    assert "desk-1" in cli("sql", "SELECT who FROM events WHERE type = 'approval_decided'").stdout


def test_the_terminal_can_approve(write_agent):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    run = command("run", write_agent(GUARDED="1"), "Go", "--model", "test")
    done = subprocess.run(run, stdin=terminal, capture_output=True, text=True, timeout=60)
    assert (done.stdout, "Allow search with" in done.stderr) == ("The test model got: found\n", True)


def test_replay_with_an_agent_shows_the_divergence(cli, agent, write_agent):
    cli("run", agent, "Go", "--model", "test")
    assert "No tool code ran" in cli("replay", "last", "--agent", agent).stderr
    result = cli("replay", "last", "--agent", write_agent(DESCRIPTION="Find."), "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)["divergence"]["field"]) == (1, "tools.search.description")
    assert result.stderr.splitlines()[-2:] == ["-Search.", "+Find."]


def test_replay_runs_live_tools_with_deps(cli, agent):
    cli("run", agent, "Go", "--model", "test")
    assert cli("replay", "last", "--agent", agent, "--live-tools", "search", "search").exit_code == 0
    result = cli(
        "replay", "last", "--agent", agent, "--live-tools", "all", "--deps", agent.replace(":agent", ":other_index")
    )
    assert (result.exit_code, result.stderr.splitlines()[-1]) == (1, "+elsewhere")


def test_replay_steps_forward_and_back_and_until(cli, agent, monkeypatch):
    cli("run", agent, "Go", "--model", "test")
    monkeypatch.setattr(sys, "stdin", io.StringIO("\nb\nwhat\n2\nc\nq\n"))
    shown = cli("replay", "last", "--step").stdout
    assert [line[5] for line in shown.splitlines() if line.startswith("Step ")] == list("12122")
    until = cli("replay", "last", "--until", 1)
    assert (until.exit_code, "Step 1" in until.stdout, "Step 2" in until.stdout) == (0, True, False)


def test_pdb_enters_the_tool_that_fails(cli, agent, moves):
    moves += [call("search", query="nothing"), "Sorry."]
    cli("run", agent, "Go")
    debugged = subprocess.run(
        command("replay", "last", "--agent", agent, "--pdb"),
        input="p query.upper()\nc\n",
        capture_output=True,
        text=True,
    )
    assert (debugged.returncode, "'NOTHING'" in debugged.stdout) == (0, True)


def test_fork_with_an_edited_result(cli, agent):
    cli("run", agent, "Go", "--model", "test")
    assert cli("fork", "last", "--at", 2, "--result", "1.1=a=b").stdout == "The test model got: a=b\n"


def test_keep_masks_warns_and_prints_a_test_that_passes(cli, agent, tmp_path, home):
    cli("run", agent, "Find 'al@example.invalid'", "--model", "test")
    kept = cli("keep", "last", "finds", "--agent", agent, "--mask", r"\w+@[\w.]+")
    assert "whole transcript" in kept.stderr
    assert "al@" not in (home.kept / "finds.jsonl").read_text()
    (tmp_path / "test_kept.py").write_text(kept.stdout)
    assert subprocess.run([sys.executable, "-m", "pytest", "test_kept.py"]).returncode == 0
    for name, message in [("finds", "--force"), ("../out", "cannot name"), ("runs/x", "cannot name")]:
        assert message in cli("keep", "last", name).stderr
    printed = json.loads(cli("keep", "finds", "finds", "--agent", agent, "--force", "--format", "json").stdout)
    path = home.kept / "finds.jsonl"
    assert printed == {"name": "finds", "path": str(path), "run_ids": [read(path).runs[0].id], "test": kept.stdout}


@pytest.fixture
def kept(cli, agent):
    for name in ("one", "more/two", "more/three"):
        cli("run", agent, name, "--model", "test")
        cli("keep", "last", name)


def test_test_groups_failures_by_cause_and_accepts_a_change(cli, kept, agent, write_agent, tmp_path):
    passed = cli("test", "--agent", agent)
    assert (passed.exit_code, passed.stderr.splitlines()[0], "no tool code" in passed.stderr) == (0, "3 passed", True)

    changed = write_agent(DESCRIPTION="Find \x1b.")
    failed = cli("test", "--agent", changed, "--junit", tmp_path / "junit.xml")
    assert (failed.exit_code, failed.stdout.splitlines()[0]) == (
        1,
        "3 cassettes differ only in the description of `search`",
    )
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), len(suite.findall("testcase/failure"))) == ("3", "3", 3)

    assert cli("test", "--agent", changed, "--accept").stderr.startswith("3 accepted")
    after = cli("test", "--agent", changed)
    assert (after.exit_code, "3 cassettes took in a change that no live model has seen" in after.stderr) == (0, True)


def test_test_catches_a_broken_tool_and_a_damaged_file_and_never_passes_on_nothing(cli, kept, agent, home):
    broken = cli("test", "--agent", agent, "--live-tools", "search", "--deps", agent.replace(":agent", ":other_index"))
    assert broken.stdout.startswith("3 cassettes differ in the result of `search`")
    assert cli("test", "--agent", "weather").exit_code == 2
    (home.kept / "bad.jsonl").write_text("nonsense")
    damaged = cli("test", "--agent", agent)
    assert (damaged.exit_code, damaged.stderr.splitlines()[0]) == (2, "1 unreadable, 3 passed")


def test_a_live_model_is_judged_on_the_kept_tasks_within_a_budget(cli, kept, agent, moves):
    dime = {"usage": {"input_tokens": 50_000, "output_tokens": 0}}
    moves += [
        Reply(call("search", query="test"), **dime),
        Reply("Same.", **dime),
        Reply(call("search", query="a"), **dime),
    ]
    result = cli("test", "--agent", agent, "--live-model", "--repeat", 2, "--budget", 0.25, "--format", "json")
    first, *others = json.loads(result.stdout)

    assert (first["before"]["tools"], first["before"]["status"]) == (["search"], "completed")
    assert [(run["reason"], run["cost_usd"]) for run in first["after"]] == [("answered", 0.2), ("unrecorded_call", 0.1)]
    assert ([trial["after"] for trial in others], result.exit_code) == ([[], []], 1)
    assert "The budget ran out with 4 runs to go" in result.stderr


def test_a_live_tool_that_cannot_run_on_masked_input_is_named(cli):
    cli("run", "weather", "Oslo?", "--model", "test")
    cli("keep", "last", "hidden", "--mask", "^test$")
    options = "hidden", "--agent", "weather", "--live-tools", "all"
    assert "get_weather was not run at 1.1" in cli("replay", *options).stderr
    assert "get_weather was not run at 1.1" in cli("test", *options).stdout
