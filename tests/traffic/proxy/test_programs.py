import os
import runpy
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import httpx2
import pytest
from aiohttp import web

from harness.cassette.locate import locate
from harness.cli.programs.behind_proxy import fork as fork_program
from harness.cli.programs.behind_proxy import record as record_program
from harness.cli.programs.behind_proxy import replay as replay_program
from harness.core.errors import Divergence, SetupError
from harness.events import Warned
from harness.traffic.proxy.program import Exit, run_program
from tests.traffic.captures import as_one

PROGRAMS = Path(__file__).parent / "programs"
QUESTION = "What is the weather in Austin?"

# On the standard library, since an SDK takes seconds to import.
PLAIN_LOOP = """
import json, os, sys, urllib.request
system, forecast, status = sys.argv[1:]
messages = [{"role": "user", "content": "What is the weather in Austin?"}]
while True:
    body = json.dumps({"model": "claude-sonnet-4-5", "system": system, "messages": messages}).encode()
    [block] = json.load(urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body))["content"]
    if block["type"] == "text":
        print(block["text"])
        sys.exit(int(status))
    result = {"type": "tool_result", "tool_use_id": block["id"], "content": forecast}
    messages += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]
"""

replay = partial(replay_program, live_tools=True, masks=(), volatile=())
fork_at = partial(fork_program, live_tools=True)


def plain_loop(system="Be brief.", forecast="Sunny in Austin", status=0):
    return [sys.executable, "-S", "-c", PLAIN_LOOP, system, forecast, str(status)]


@pytest.fixture
def in_process(monkeypatch):
    """Runs a Python program in this process, so that each SDK is imported once. That takes seconds."""

    def run(program, variables, must_stop):
        if (command := program.command)[0] != sys.executable:
            return run_program(program, variables, must_stop)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", command[1:])
            for name, value in variables.items():
                patch.setenv(name, value)
            runpy.run_path(command[1], run_name="__main__")
        return Exit(0, "", "")

    monkeypatch.setattr("harness.traffic.proxy.launch.run_program", run)


def program(words):
    name, *modes = words.split()
    if name.endswith(".py"):
        return [sys.executable, str(PROGRAMS / name), QUESTION, *modes]
    if not (shutil.which("node") and (PROGRAMS / "node_modules" / "@anthropic-ai").is_dir()):
        pytest.skip(f"needs Node, and `npm install --prefix {PROGRAMS} --no-package-lock`")
    return ["node", str(PROGRAMS / name), QUESTION]


CLAUDE, GPT, GEMINI = 0.00045, 0.00035, 0.000055  # what a call costs
SDK_PROGRAMS = {
    "anthropic_loop.py": CLAUDE,
    "anthropic_tool_runner.py": CLAUDE,
    "typescript_sdk_loop.mjs": CLAUDE,
    "pydantic_ai_agent.py anthropic:claude-sonnet-4-6": CLAUDE,
    "openai_text_loop.py": GPT,
    "pydantic_ai_agent.py openai-responses:gpt-4o": GPT,
    "openai_agents_agent.py": GPT,
    "openai_agents_agent.py streamed chained": GPT,
    "openai_agents_agent.py conversation": GPT,
    "pydantic_ai_agent.py google:gemini-3.5-flash-lite": GEMINI,
    "google_genai_chat.py": GEMINI,
    "google_genai_chat.py streamed vertex": GEMINI,
}


@pytest.mark.parametrize("name", SDK_PROGRAMS)
def test_an_unchanged_program_is_recorded_forked_and_replayed_with_no_upstream_and_no_key(
    name, in_process, upstream, home, last_run, capfd, monkeypatch
):
    def has_answered():
        return capfd.readouterr().out.endswith("It is sunny in Austin.\n")

    assert record_program(program(name), home, {"team": "a"}) == 0 and has_answered()
    run = as_one(last := last_run())
    assert (run.status, run.started.prompt) == ("completed", QUESTION)
    assert last.steps == (1 if "text_loop" in name else 2), "an observation in a user's message opens a turn"
    assert (run.started.agent, run.started.origin, run.started.tags) == (name.split(".")[0], "proxy", {"team": "a"})
    assert (run.tokens.input, run.tokens.output, run.cost_usd) == (200, 20, pytest.approx(2 * SDK_PROGRAMS[name]))
    tools = [(tool.start.call.input, "Sunny in Austin" in str(tool.finish.result.output)) for tool in run.tool_attempts]
    assert tools == ([] if "text_loop" in name else [({"city": "Austin"}, True)])
    first, second = (attempt.request for attempt in run.model_attempts)
    assert (second.history.length, second.params) == (3, first.params), "also where the server holds the history"

    seen = len(upstream.seen)
    if name.endswith("conversation"):
        with pytest.raises(SetupError, match=r"provider holds the conversation(.|\n)*harness record --"):
            fork_at(last, "2", program(name), home, {})
        assert len(upstream.seen) == seen
    else:
        assert fork_at(last, str(last.steps), program(name), home, {}) == 0 and has_answered()
        live = (len(upstream.seen) - seen, last_run().steps, last_run().cost_usd)
        assert live == (1, last.steps, pytest.approx(SDK_PROGRAMS[name]))
    fork = last_run()

    upstream.stop()
    for provider in ("ANTHROPIC", "OPENAI", "GOOGLE"):
        monkeypatch.delenv(f"{provider}_API_KEY")
    assert replay(last, program(name)) == 0 and has_answered()
    assert last_run().id == fork.id


def test_a_run_recorded_against_a_real_model_replays(in_process, upstream, home, capfd):
    run = locate(PROGRAMS / "anthropic_loop.smollm2.jsonl", home)
    assert replay(run, program("anthropic_loop.py")) == 0
    assert capfd.readouterr().out == run.output + "\n"
    assert upstream.seen == []


def test_a_divergence_names_the_field(home, last_run):
    record_program(plain_loop(), home, {})
    with pytest.raises(Divergence, match=r"step 2 in messages\[2\].content\[0\].content\n(?s:.*)\+Rain in Austin"):
        replay(last_run(), plain_loop(forecast="Rain in Austin"))


def test_a_program_that_outlives_a_divergence_is_stopped(home, last_run, monkeypatch):
    monkeypatch.setattr("harness.traffic.proxy.program.PATIENCE", 0.1)
    record_program(plain_loop(), home, {})
    stubborn = f"import time\ntry: exec({PLAIN_LOOP!r})\nexcept OSError: time.sleep(600)"
    with pytest.raises(Divergence, match="step 1 in system"):
        replay(last_run(), [sys.executable, "-c", stubborn, "Be long.", "", "0"])


def test_recorded_calls_that_are_never_made_are_a_divergence(home, last_run):
    record_program(plain_loop(), home, {})
    with pytest.raises(Divergence, match="without making 2 of 2 recorded calls"):
        replay(last_run(), ["true"])


def test_the_exit_status_passes_through_and_a_faithful_replay_of_a_failure_succeeds(home, last_run):
    assert record_program(plain_loop(status=3), home, {}) == 3
    assert (last_run().status, last_run().reason) == ("failed", "exit_status")
    assert replay(last_run(), plain_loop(status=3)) == 0
    assert replay(last_run(), plain_loop(status=4)) == 4
    assert replay(last_run(), plain_loop(status=0)) == 1


def test_a_fork_pays_only_from_its_step_although_the_program_changed(upstream, home, last_run, capfd):
    record_program(plain_loop(), home, {"team": "a"})
    parent = last_run()
    changed = plain_loop("Be kind.", "Sunny in Dallas")
    assert fork_at(parent, "2", changed, home, {"try": "1"}) == 0
    assert capfd.readouterr().out.endswith("It is sunny in Dallas.\n")
    fork = last_run()
    assert [body["system"] for _, body in upstream.seen[2:]] == ["Be kind."]
    assert [attempt.request.copied for attempt in fork.model_attempts] == [True, False]
    assert (fork.started.parent_run_id, fork.started.tags) == (parent.id, {"team": "a", "try": "1"})
    assert fork.cost_usd == pytest.approx(parent.cost_usd / 2)
    assert replay(fork, changed) == 0
    with pytest.raises(SetupError, match=r"no step '7'\. Its steps are 1, 2"):
        fork_at(parent, "7", changed, home, {})


def test_a_program_that_calls_no_model_leaves_no_run(home, capfd):
    assert record_program(["sh", "-c", "echo out; echo err >&2; exit 7"], home, {}) == 7
    out, err = capfd.readouterr()
    assert out == "out\n" and err.startswith("err\nNothing was recorded: the proxy saw no model call.")
    assert not home.runs.exists()


@pytest.mark.parametrize("also_a_readable_call", [False, True])
def test_model_calls_that_pass_unread_are_counted_and_named(also_a_readable_call, upstream, home, last_run, capfd):
    async def answer(request, body):
        return await upstream.weather(request, body) if "messages" in request.path else web.json_response({})

    upstream.handler, command = answer, plain_loop()
    paths = ["/model/nova/converse", "/model/nova/converse", "/v1/embeddings", "/v1/files"]
    others = f"for path in {paths}: urllib.request.urlopen(os.environ['ANTHROPIC_BASE_URL'] + path, b'{{}}')"
    command[3] = f"import os, urllib.request\n{others}\n{PLAIN_LOOP * also_a_readable_call}"
    assert record_program(command, home, {}) == 0
    said, host = capfd.readouterr().err, upstream.url.removeprefix("http://")
    warning = f"3 model calls that harness cannot read: 2 to {host}/model/nova/converse, 1 to {host}/v1/embeddings."
    assert warning in said and f"Left out 1 other HTTP request: 1 to {host}/v1/files." in said
    if also_a_readable_call:
        assert warning in last_run().all(Warned)[0].message
    else:
        assert "Nothing was recorded: no model call was in a format that harness reads." in said


def test_a_missing_program_is_one_clear_error(home):
    with pytest.raises(SetupError, match="Cannot run 'no-such-program'"):
        record_program(["no-such-program"], home, {})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_reach_the_program(number, home, monkeypatch):
    monkeypatch.setattr("harness.traffic.proxy.program._has_the_keyboard", lambda: False)
    script = f"trap 'kill $!; exit 9' INT TERM; sleep 60 & kill -{number.value} {os.getpid()}; wait"
    assert record_program(["sh", "-c", script], home, {}) == 9


def test_the_standing_proxy_prints_its_url_names_unread_calls_and_ends_its_runs_when_stopped(
    upstream, last_run, monkeypatch
):
    command = [sys.executable, "-m", "harness", "proxy", "--upstream", upstream.url, "--port", "0", "--tag", "env=qa"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            monkeypatch.setenv("ANTHROPIC_BASE_URL", process.stdout.readline().strip())
            subprocess.run(plain_loop(), check=True)
            assert last_run().status == "running"
            httpx2.post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/complete", json={"messages": ["Hi"]})
            assert "1 model call that harness cannot read" in process.stderr.readline() + process.stderr.readline()
        finally:
            process.terminate()
    assert process.returncode == 0
    assert (last_run().status, last_run().steps, last_run().started.tags) == ("completed", 2, {"env": "qa"})
