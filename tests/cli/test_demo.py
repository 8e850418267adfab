import json
import os
import shlex
import socket
import subprocess
from pathlib import Path

import pytest

from harness.examples._demo import RECORDINGS


def suggested(output):
    return [line.split("  ", 1)[1].strip() for line in output.partition("\nNext\n")[2].splitlines()]


def test_it_replays_real_runs_offline_and_says_what_they_are(cli, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("The demo opened a connection."))
    result = cli("demo")

    assert (result.exit_code, result.stderr) == (0, "")
    for told in (
        "Real runs of a small local model, SmolLM2-1.7B-Instruct",
        "Dollars are an illustration",
        '1.1 get_weather(city="Austin")',
        "1.2 calculate(",
        "Why: The model answered after its only tool call failed",
        "frugal is worse than calculator on correct: -66.7 points",
        "tag eval.variant=frugal",
        "a script plays one here",
        "The run was lost at step 2",
    ):
        assert told in result.stdout


def test_it_prices_the_recorded_tokens_in_a_home_of_its_own_and_only_once(cli, home):
    def rows(query, *options):
        return json.loads(cli("sql", query, "--format", "json", *options).stdout)

    assert cli("demo").stdout == cli("demo").stdout
    assert rows("SELECT count(*) AS n FROM runs") == [{"n": 0}]
    runs = rows("SELECT tags FROM runs ORDER BY started_at", "--home", home.traces / "demo")
    assert ["illustration" in str(run["tags"]) for run in runs] == [True] * 28
    calls = rows("SELECT * FROM model_calls WHERE error IS NULL")
    assert [call["cost_usd"] for call in calls] == pytest.approx(
        [
            (call["input_tokens"] * 2 + call["cache_read_tokens"] * 0.2 + call["output_tokens"] * 10) / 1e6
            for call in calls
        ]
    )


def test_what_it_suggests_works_when_pasted(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.environ["HARNESS_HOME"] = str(tmp_path / "it's $here")
    commands = suggested(cli("demo").stdout)

    assert [shlex.split(command)[1] for command in commands] == ["why", "diff", "show", "quality", "cost", "ui", "run"]
    assert "unsupported_answer" in subprocess.check_output(commands[0], shell=True, text=True)
    for words in (shlex.split(command)[1:] for command in commands):
        if words[0] != "ui":
            assert cli(*words).exit_code == 0
    own_run = json.loads(cli("runs", "--format", "json").stdout)[0]
    assert (own_run["model"], own_run["tool_calls"], own_run["tool_errors"]) == ("test", 1, 0)


def test_a_place_that_cannot_be_written_gets_one_message(cli):
    result = cli("demo", "--home", __file__)
    assert (result.exit_code, "Choose another place with --home" in result.stderr) == (2, True)


@pytest.mark.parametrize("path", sorted(RECORDINGS.rglob("*.*")), ids=Path.name.fget)
def test_the_shipped_recordings_hold_no_price_and_no_absolute_path(path):
    assert not any(
        word in path.read_text(encoding="utf-8") for word in ('cost_usd":0', '"price":{"input"', '"/', "gguf")
    )
