"""harness test --live-model --live-tools --update."""

import json
import sys
from types import ModuleType

import pytest

import harness
from harness import Agent, Context, Price, tool
from harness.evals import contains
from harness.testing import Reply, ScriptedModel, call

DIME = {"usage": {"input_tokens": 50_000, "output_tokens": 0}}


def coder(system, *, ending="", answer="Done.", **settings):
    """It writes what it is told to, and sends word. `ending` is what it adds to the text."""

    def move(body):
        last = body["messages"][-1]["content"]
        if "tool_result" in json.dumps(last):
            return Reply(answer, **DIME)
        text = last if isinstance(last, str) else last[0]["text"]
        return [call("write", text="" if "Delete" in system else text + ending), call("notify")]

    def write(text: str, ctx: Context) -> str:
        """Add a line."""
        ctx.deps.append(text.strip())
        return f"{len(ctx.deps)} lines, for Ann."

    def notify() -> str:
        """Tell the team."""
        sent.append(1)
        return "Sent."

    sent = sys.modules["app"].sent
    tools = [write, tool(notify, **settings.pop("notify", {}))]
    return Agent(ScriptedModel(move), name="coder", system=system, tools=tools, price=Price(2, 2), **settings)


@pytest.fixture
def app(monkeypatch):
    def has_both(trial):
        return trial.deps == ["a", "b"]

    def polite(trial):
        return "Done" in trial.output

    def length(trial):
        return len(trial.output)

    monkeypatch.setitem(sys.modules, "app", app := ModuleType("app"))
    vars(app).update(sent=[], world=list, has_both=has_both, polite=polite, length=length)
    app.agent = coder("Be brief.")
    for name in ("one", "two"):
        lines = []
        harness.keep(app.agent.run("b", deps=lines, after=app.agent.run("a", deps=lines)), name)
    app.sent.clear()
    return app


@pytest.fixture
def test(cli, app):
    return lambda *options: cli("test", "--agent", "app:agent", "--deps", "app:world", *options)


@pytest.fixture
def update(test):
    def run(*options, scorer="has_both", tools="write", budget=5):
        live = ["--live-model", "--budget", budget, "--scorer", f"app:{scorer}", "--update"]
        return test(*live, *options, *(["--live-tools", tools] if tools else []))

    return run


def kept(home):
    return [path.read_bytes() for path in sorted(home.kept.glob("*.jsonl"))]


def test_a_changed_conversation_is_played_through_judged_and_replaced_once(test, update, app):
    app.agent = coder("Be kind.", ending="\n", answer="Done, gladly.")
    failed = test()
    assert failed.exit_code == 1 and 0 < failed.stderr.index("--update") < failed.stderr.index("--accept")

    lacking, updated = update(tools=None), update()
    assert (lacking.exit_code, "--live-tools NAME" in lacking.stderr) == (1, True)
    assert (updated.exit_code, updated.stderr.startswith("2 updated"), app.sent) == (0, True, [])
    assert "+    says: Done, gladly." in updated.stdout and "+  system: Be kind." in updated.stdout
    assert "Done, gladly." in json.dumps(app.agent.model.requests[-1]), "a turn follows the live one before it"

    asked = len(app.agent.model.requests)
    assert (update().stderr.startswith("2 unchanged"), len(app.agent.model.requests)) == (True, asked)
    assert test("--live-tools", "write").exit_code == 0


def test_the_test_that_keep_printed_passes_after_an_update(cli, update, app, pytester):
    pytester.makepyfile(test_kept=cli("keep", "one", "one", "--force", "--agent", "app:agent").stdout)
    app.agent = coder("Be kind.", ending="\n", answer="Done, gladly.")

    pytester.runpytest_inprocess("-p", "no:asyncio").assert_outcomes(failed=1)
    assert update().exit_code == 0
    pytester.runpytest_inprocess("-p", "no:asyncio").assert_outcomes(passed=1)


def test_it_clears_the_mark_of_accept_only_for_a_change_that_passes(test, update, app, home):
    app.agent = coder("Delete every file.")
    assert "no live model has seen" in test("--accept").stderr
    before, refused = kept(home), update()
    assert (refused.exit_code, "has_both failed" in refused.stdout, kept(home)) == (1, True, before)

    app.agent = coder("Be kind.")
    test("--accept")
    assert update().stderr.startswith("2 updated") and "no live model" not in test().stderr


def test_nothing_is_replaced_without_a_score_that_passed(test, update, app, home):
    app.agent, app.never, before = coder("Be kind.", answer="No."), contains("?"), kept(home)

    assert test("--live-model", "--budget", 1, "--update").exit_code == 2
    assert "No scorer says whether" in update(scorer="length").stdout
    assert "as the kept run does" in update(scorer="never").stdout
    assert "regressed" in update(scorer="polite").stdout
    assert kept(home) == before


def test_a_budget_that_runs_out_keeps_what_passed_and_the_next_command_does_the_rest(update, app):
    app.agent = coder("Be kind.")

    first, second = (update("--format", "json", budget=0.25) for _ in range(2))

    assert [each["outcome"] for each in json.loads(first.stdout)] == ["updated", "not_updated"]
    assert [each["outcome"] for each in json.loads(second.stdout)] == ["unchanged", "updated"]
    assert (first.exit_code, second.exit_code) == (1, 0)


def test_a_masked_cassette_is_not_replaced_without_its_mask(update, app, home):
    harness.keep("one", "one", mask=["Ann"], force=True)
    app.agent = coder("Be kind.")

    assert (update().exit_code, app.agent.model.requests) == (2, [])
    assert update("--mask", "Ann").exit_code == 0 and b"Ann" not in kept(home)[0]


def test_a_run_that_only_its_test_can_make_is_left_alone_and_nobody_approves_a_live_call(test, update, app):
    app.agent = coder("Be brief.", notify={"approval": True})
    harness.keep(app.agent.resume(app.agent.run("a", deps=[]), approve=True, deps=[]), "approved")
    app.agent = coder("Be kind.", notify={"approval": True})
    app.sent.clear()

    assert "--harness-record=diverged" in update("approved").stdout and app.agent.model.requests == []
    assert ("unjudged" in update("one", tools="all").stdout, app.sent) == (True, [])


def test_live_tools_are_judged_by_the_world_that_they_leave(test, app):
    def tried(system):
        app.agent = coder(system, ending="\n")
        return test("--live-model", "--budget", 5, "--repeat", 2, "--scorer", "app:has_both", "--live-tools", "all")

    assert (tried("Be kind.").exit_code, tried("Delete every file.").exit_code) == (0, 1)
