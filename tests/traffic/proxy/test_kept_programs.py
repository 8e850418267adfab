"""`keep` makes a test of a program, which pytest and `harness test` run."""

import json
import shlex
from pathlib import Path

import duckdb  # noqa: F401  pytester forgets what a test imports, and a second import of DuckDB aborts
import pytest

from harness.testing import ScriptedModel
from harness.testing.sdk import cassette_proxy
from tests.traffic.proxy.programs.recorded_shop import converse
from tests.traffic.proxy.test_tools import MAIL, REFUND, as_the_user_says, ledger, shop


@pytest.fixture
def model(upstream, pytester, monkeypatch):
    monkeypatch.setenv("HARNESS_HOME", str(pytester.path))
    with (model := ScriptedModel(as_the_user_says)).serve() as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        yield model


def run_pytest(pytester, *options):
    return pytester.runpytest_inprocess("-p", "no:asyncio", "-p", "no:xdist", *options)


def test_the_printed_test_passes_fails_on_a_change_and_takes_it_in(model, pytester, cli, monkeypatch):
    cli("record", *shop([REFUND]))
    Path("test_kept.py").write_text(cli("keep", "last", "kept").stdout)
    run_pytest(pytester).assert_outcomes(passed=1)

    monkeypatch.setenv("SHOP_SYSTEM", "Be kind.")
    summary = ["1 cassette differs only in the system prompt", "*--update -- COMMAND", "*1 failed*"]
    run_pytest(pytester).stdout.fnmatch_lines(summary)
    run_pytest(pytester, "--harness-accept").stdout.fnmatch_lines(["*no live model has seen*", "+*Be kind.*"])
    run_pytest(pytester).assert_outcomes(passed=1)
    assert (ledger(), len(model.requests)) == (["refund"], 2)

    monkeypatch.setenv("SHOP_SYSTEM", "Be quick.")
    run_pytest(pytester, "--harness-record=diverged").assert_outcomes(passed=1)
    assert "no live model" not in run_pytest(pytester).stdout.str()
    assert (ledger(), len(model.requests)) == (["refund"] * 2, 4)


def test_keep_asks_before_a_tool_really_runs_and_takes_volatile_after_recording(model, pytester, cli, monkeypatch):
    monkeypatch.setenv("SHOP_SYSTEM", "Today is 2026-01-01.")
    cli("record", *shop([REFUND, MAIL]))
    unnamed = cli("keep", "last", "kept", "--volatile", r"\d{4}-\d\d-\d\d")
    assert (unnamed.stdout, "would really run mail" in unnamed.stderr) == ("", True)
    kept = cli(*shlex.split(unnamed.stderr.partition("To get one:")[2])[1:])

    monkeypatch.setenv("SHOP_SYSTEM", "Today is 2026-01-02.")
    Path("test_kept.py").write_text(kept.stdout)
    run_pytest(pytester).assert_outcomes(passed=1)
    assert sorted(ledger()) == ["mail", "mail", "refund"]


def test_harness_test_runs_only_the_command_that_it_is_given(model, cli, monkeypatch):
    def outcomes(*words):
        return [each["outcome"] for each in json.loads(cli("test", "--format", "json", *words).stdout)]

    for name, steps in (("one", [[REFUND]]), ("other", [])):
        cli("record", *shop(*steps))
        cli("keep", "last", name)

    assert outcomes() == ["skipped", "skipped"]
    assert outcomes(*shop([REFUND])) == ["passed", "skipped"]
    monkeypatch.setenv("SHOP_SYSTEM", "Be kind.")
    changed = [outcomes("one", *words, *shop([REFUND])) for words in ([], ["--accept"], [])]
    assert (changed, ledger()) == ([["diverged"], ["accepted"], ["passed"]], ["refund"])
    assert outcomes("one", "--accept", "--live-tools", "refund", *shop([REFUND])) == ["diverged"], "another result"


def test_under_cassette_proxy_a_recorded_function_is_played_back_and_other_code_runs(model, pytester):
    answers = []
    for record in ("missing", None):
        with cassette_proxy(pytester.path / "kept.jsonl", record):
            answers.append(converse(json.dumps([[REFUND], [MAIL]])))
    assert (answers[0], ledger()) == (answers[1], ["refund", "mail", "mail"])
