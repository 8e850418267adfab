import json

import pytest
import structlog

from harness import Limits, Price, SetupError
from harness.testing import Fault, call
from tests.scenes import scripted


def run_it():
    return scripted(Fault(529), call("echo", text="private"), limits=Limits(steps=1), price=Price(1, 1)).run("private")


def test_there_is_a_line_for_each_call_retry_and_limit(home):
    run = run_it()
    text = (home.logs / f"{run.id}.jsonl").read_text()
    lines = {line["event"]: line for line in map(json.loads, text.splitlines())}

    assert list(lines) == ["run_started", "model_retry", "model_call", "tool_call", "limit_hit", "run_ended"]
    assert {(line["run_id"], line["trace_id"], len(line["span_id"])) for line in lines.values()} == {
        (run.id, run.trace_id, 16)
    }
    assert (lines["model_call"]["cost_usd"], lines["model_call"]["input_tokens"]) == (run.cost_usd, run.tokens.input)
    assert (lines["limit_hit"]["level"], lines["limit_hit"]["limit"]) == ("warning", "steps")
    assert "private" not in text


def test_lines_go_through_the_hosts_set_up(home):
    captured = structlog.testing.LogCapture()
    structlog.configure(processors=[captured])
    try:
        run_it()
    finally:
        structlog.reset_defaults()
    assert (len(captured.entries), home.logs.exists()) == (6, False)


@pytest.mark.parametrize(("setting", "lines"), [("stdout", (6, 0)), ("stderr", (0, 6)), ("off", (0, 0))])
def test_a_setting_sends_them_to_a_standard_stream(setting, lines, monkeypatch, capsys, home):
    monkeypatch.setenv("HARNESS_LOG", setting)
    run_it()
    assert (tuple(stream.count("\n") for stream in capsys.readouterr()), home.logs.exists()) == (lines, False)


def test_a_wrong_setting_is_refused(monkeypatch):
    monkeypatch.setenv("HARNESS_LOG", "syslog")
    with pytest.raises(SetupError, match="HARNESS_LOG"):
        run_it()


def test_logs_that_cannot_be_written_cost_a_warning(home, caplog):
    home.traces.mkdir()
    home.logs.touch()
    assert (run_it().reason, caplog.text.count("goes on without logs")) == ("steps", 1)
