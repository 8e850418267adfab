import importlib
import os
import subprocess
import sys

import pytest

import harness
from harness.cassette.reader import read

APP = """
import os
from concurrent.futures import ThreadPoolExecutor
from harness import Agent, Limits, tool
from harness.testing import Fault, ScriptedModel, call

def move(body):
    with open("live_calls", "a") as file:
        file.write(".")
    if os.environ.get("OUTAGE"):
        return Fault(401)
    turn = sum(message["role"] == "assistant" for message in body["messages"])
    return call("search", query=str(turn)) if turn < 2 else "Done."

@tool(description=os.environ.get("DESCRIPTION", "Search."), approval="GUARDED" in os.environ)
def search(query: str) -> str:
    return os.environ.get("RESULT_" + query, "found")

agent = Agent(ScriptedModel(move), tools=[search], limits=Limits(steps=int(os.environ.get("STEPS", 10))))

def handle(question):
    with ThreadPoolExecutor() as pool:
        try:
            return pool.submit(agent.run, question).result().output
        except Exception:
            return "Done."
"""
ONE_TEST = """
import os, pytest, app

@pytest.mark.cassette
def test_it():
    for question in os.environ.get("QUESTIONS", "a").split():
        assert app.handle(question) in ("Done.", None)
    assert "BROKEN" not in os.environ
"""


@pytest.fixture
def suite(pytester, monkeypatch):
    monkeypatch.delenv("HARNESS_HOME")
    pytester.makepyprojecttoml(
        '[tool.pytest.ini_options]\nasyncio_mode = "auto"\nasyncio_default_fixture_loop_scope = "function"'
    )
    pytester.makepyfile(app=APP, test_app=ONE_TEST)
    pytester.syspathinsert()

    def run(*arguments, **environment):
        """The result, with `.live` as the number of model calls made."""
        calls = pytester.path / "live_calls"
        calls.write_text("")
        with monkeypatch.context() as patch:
            for name, value in environment.items():
                patch.setenv(name, value)
            result = pytester.runpytest_inprocess("-p", "no:cacheprovider", *arguments)
        result.live, result.text = len(calls.read_text()), result.stdout.str()
        return result

    def forget_the_inner_suite(snapshot):
        """pytester would forget all that an inner run imported, and some modules cannot be imported twice."""
        for name in ("app", "test_app"):
            sys.modules.pop(name, None)

    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", forget_the_inner_suite)
    run.cassette = pytester.path / "cassettes" / "test_app" / "test_it.jsonl"
    yield run
    forget_the_inner_suite(None)


@pytest.fixture
def recorded(suite):
    assert (suite("--harness-record=missing").live, suite.cassette.exists()) == (3, True)
    return suite


def test_a_missing_cassette_fails_with_the_command_that_records_it(suite):
    result = suite()
    assert (result.ret, result.live) == (1, 0)
    assert "pytest test_app.py::test_it --harness-record=missing" in result.text


def test_a_run_deep_inside_the_application_is_replayed(recorded):
    for result in (recorded(), recorded("--harness-record=missing"), recorded("--harness-record=diverged")):
        assert (result.ret, result.live) == (0, 0)
        assert "Replay alone runs no tool code" in result.text
    assert recorded("--harness-record=all").live == 3


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"QUESTIONS": "b"}, "Diverged at step 1 in prompt"),
        ({"QUESTIONS": "a b"}, "once more than"),
        ({"QUESTIONS": " "}, "1 recorded run of"),
        ({"STEPS": "2"}, "The recording has step 3"),
    ],
)
def test_a_divergence_or_an_unused_step_fails_even_if_the_application_swallows_it(recorded, change, shown):
    result = recorded(**change)
    assert (result.ret, result.live, shown in result.text) == (1, 0, True)


def test_live_tools_catch_a_broken_refactor_and_diverged_pays_only_from_there(recorded):
    assert recorded(RESULT_1="lost").ret == 0
    assert "1 cassette differs in the result of `search`" in recorded("--harness-live-tools=all", RESULT_1="lost").text
    assert recorded("--harness-live-tools=search", "--harness-record=diverged", RESULT_1="lost").live == 2
    assert recorded("--harness-live-tools=search", RESULT_1="lost").ret == 0


@pytest.mark.parametrize("trouble", ["BROKEN", "OUTAGE"])
def test_a_failed_recording_never_replaces_a_good_one(recorded, trouble):
    good = recorded.cassette.read_bytes()
    assert recorded("--harness-record=all", **{trouble: "1"}).ret == 1
    assert recorded.cassette.read_bytes() == good


def test_accept_takes_a_change_in_with_a_small_diff_and_no_live_call(recorded):
    before = recorded.cassette.read_text().splitlines()
    result = recorded("--harness-accept", DESCRIPTION="Find.")
    assert (result.ret, result.live, "no live model has seen" in result.text) == (0, 0, True)
    assert sum(old != new for old, new in zip(before, recorded.cassette.read_text().splitlines(), strict=True)) == 3
    assert (recorded(DESCRIPTION="Find.").ret, recorded().ret) == (0, 1)


def test_async_parametrised_and_concurrent_runs_and_causes_under_xdist(suite, pytester):
    pytester.makepyfile(
        test_app="""
        import asyncio, os, pytest, app

        @pytest.mark.cassette("named")
        @pytest.mark.parametrize("word", ["a/b", "a_b", "A_b"])
        async def test_it(word):
            prompts = [word, "second"][:: int(os.environ.get("ORDER", 1))]
            runs = await asyncio.gather(*map(app.agent.arun, prompts))
            assert [run.messages[0]["content"] for run in runs] == prompts
        """
    )
    suite("--harness-record=missing").assert_outcomes(passed=3)
    assert [len(read(path).runs) for path in (pytester.path / "cassettes").glob("named-*")] == [2, 2, 2]
    suite(ORDER="-1").assert_outcomes(passed=3)

    command = [sys.executable, "-m", "pytest", "-n", "2"]
    printed = subprocess.run(command, env=os.environ | {"DESCRIPTION": "Find."}, capture_output=True, text=True).stdout
    assert "3 cassettes differ only in the description of `search`" in printed


def test_a_run_that_waits_and_is_resumed_replays_in_its_stages(suite, pytester):
    pytester.makepyfile(
        test_app="""
        import pytest, app

        @pytest.mark.cassette
        def test_it():
            run = app.agent.run("a")
            assert run.status == "waiting"
            run = app.agent.resume(run, approve=True)
            assert run.steps == 2
            assert app.agent.resume(run, approve=True).output == "Done."
        """
    )
    assert suite("--harness-record=missing", GUARDED="1").ret == 0
    result = suite(GUARDED="1")
    assert (result.ret, result.live) == (0, 0)


def test_the_proxy_fixture_serves_code_that_calls_an_sdk_through_the_markers_masks(suite, pytester, moves):
    test = """
        import os, anthropic, pytest

        @pytest.mark.cassette("sdk", mask=MASK)
        def test_it(cassette_proxy):
            ask = [{"role": "user", "content": f"Ship {os.environ['WHAT']}"}]
            with anthropic.Anthropic(api_key="k") as client:
                assert client.messages.create(model="m", max_tokens=9, messages=ask).content[0].text
        """
    pytester.makepyfile(test_app=test.replace("MASK", "'order [0-9]+'"))
    moves += ["Hello.", "Goodbye."]

    assert suite("--harness-record=missing", WHAT="order 7").ret == 0
    assert not any("order 7" in path.read_text() for path in pytester.path.rglob("*.jsonl"))
    assert (suite(WHAT="order 8").ret, suite(WHAT="everything").ret) == (0, 1)
    assert "+    says: Goodbye." in suite("--harness-record=all", WHAT="order 7").text
    pytester.makepyfile(test_app=test.replace("MASK", "()"))
    assert suite(WHAT="everything").ret == 1


def test_recording_again_prints_what_changed_in_behaviour(recorded):
    assert "test_it.jsonl was rewritten.\nIt behaves as before." in recorded("--harness-record=all").text
    assert "-      result: found\n+      result: lost" in recorded("--harness-record=all", RESULT_1="lost").text


def test_a_test_that_lacks_a_mask_of_its_cassette_fails(suite, pytester):
    pytester.makepyfile(test_app=ONE_TEST.replace("cassette", "cassette(mask='[0-9]{4}')"))
    assert suite("--harness-record=missing", QUESTIONS="1234+5678").ret == 0
    assert suite(QUESTIONS="4321+8765").ret == 0
    pytester.makepyfile(test_app=ONE_TEST)
    assert suite(QUESTIONS="a+b").ret == 1


def test_the_test_that_keep_prints_checks_every_turn(suite, pytester, cli, monkeypatch):
    monkeypatch.setenv("GUARDED", "1")
    agent = importlib.import_module("app").agent
    first = agent.run("First")
    first = agent.resume(agent.resume(first, approve=True), approve="Not that one.")
    second = agent.run("Second", after=first, limits=harness.Limits(steps=3))
    harness.score(first, "polite", True)

    printed = cli("keep", second.id, "chat", "--agent", "app:agent").stdout
    pytester.makepyfile(test_app=printed)

    assert harness.load("chat#1").scores == {"polite": 1.0}
    assert "assert run_2.output " in printed and "approve={'2.1': 'Not that one.'}" in printed
    passed = suite("--harness-live-tools=all")
    assert (passed.ret, passed.live) == (0, 0)
    assert "+broken" in suite("--harness-live-tools=all", RESULT_0="broken").text


def test_the_test_that_keep_prints_is_recorded_again_in_other_words(suite, pytester, cli):
    run = importlib.import_module("app").agent.run("First")
    pytester.makepyfile(test_app=cli("keep", run.id, "one", "--agent", "app:agent").stdout)
    pytester.makepyfile(app=APP.replace('else "Done."', 'else "All done."'))
    del sys.modules["app"]

    failed = suite(DESCRIPTION="Find.").text
    assert 0 < failed.index("--update") < failed.index("--harness-accept")
    assert suite("--harness-record=diverged", DESCRIPTION="Find.").ret == 0
    assert harness.load("one").output == "All done."


def test_a_suite_that_does_not_use_it_imports_nothing_else_of_ours(pytester):
    pytester.makepyfile(
        "import sys\ndef test_it():\n"
        "    assert {m for m in sys.modules if m.startswith('harness')} == {'harness', 'harness.pytest_plugin'}"
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_the_opposite_verdict_is_a_divergence(suite, pytester):
    pytester.makepyfile(
        test_app="""
        import os, pytest, app

        @pytest.mark.cassette
        def test_it():
            app.agent.resume(app.agent.run("a"), approve="DENY" not in os.environ)
        """
    )
    assert (suite("--harness-record=missing", GUARDED="1").ret, suite(GUARDED="1").ret) == (0, 0)
    result = suite(GUARDED="1", DENY="1")
    assert (result.ret, "The call at 1.1 was approved, and the test now denies it" in result.text) == (1, True)


@pytest.mark.parametrize(("names", "told"), [("all", "+broken"), ("serach", "There is no tool 'serach' to run live")])
def test_the_markers_live_tools_never_pass_unrun(recorded, pytester, names, told):
    pytester.makepyfile(test_app=ONE_TEST.replace("cassette", f"cassette(live_tools={names!r})"))
    result = recorded(RESULT_1="broken")
    assert (result.ret, told in result.text) == (1, True)


def test_the_summary_names_live_tools_that_did_not_run(recorded, pytester):
    mistyped = recorded("--harness-live-tools=serach").text
    assert "No cassette has a tool called 'serach'" in mistyped and "Replay alone runs no tool code" in mistyped

    pytester.makepyfile(test_app=ONE_TEST.replace("cassette", "cassette(mask='^1$')"))
    assert recorded("--harness-record=all").ret == 0
    assert "search was not run at 2.1: its input is masked" in recorded("--harness-live-tools=all").text
