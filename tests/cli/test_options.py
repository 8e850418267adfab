from datetime import date

import pytest

from harness import Agent
from harness.cli import COMMANDS
from harness.testing import ScriptedModel


@pytest.fixture
def run():
    return Agent(model=ScriptedModel(["Hello."])).run("Hi", tags={"env": "prod"})


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["prune", "--older-than", "6M"], "Write 6min, or 180d"),
        (["prune", "--older-than", "6m"], "minutes or months"),
        (["runs", "--since", "6M"], "minutes or months"),
        (["cost", "--since", "6M"], "minutes or months"),
        (["runs", "--since", "6"], "is not a time"),
        (["runs", "--since", "1d", "--until", "2d"], "The period is empty"),
        (["prune", "--older-than", "", "--tag", "env=prod"], "--older-than is empty"),
        (["prune", "--older-than=", "--tag", "env=prod"], "--older-than is empty"),
        (["prune", "--older-than", "0s", "--tag", " "], "--tag is empty"),
        (["prune", "--tag", "env="], "takes NAME=VALUE"),
        (["prune", "--tag", "env=test", "--tag", "env=prod"], "gives env two values"),
        (["prune", "--older-than", "30d", "--older-than", "0s"], "--older-than is given more than once"),
        (["runs", "-n", "1", "--limit", "2"], "more than once"),
        (["cost", "--forks", "--no-forks"], "--forks or --no-forks is given more than once"),
        (["cost", ""], "is empty"),
        (["--home", "", "runs"], "--home is empty"),
        (["--home", "a", "runs", "--home", "b"], "--home is given more than once"),
    ],
)
def test_an_option_that_would_be_dropped_or_guessed_is_refused(cli, home, run, words, complaint):
    result = cli(*words)
    assert result.exit_code == 2
    assert complaint in result.stderr
    assert home.cassette(run.id).exists()


def test_every_command_is_strict(cli):
    for name in (name for commands in COMMANDS.values() for name in commands):
        assert "--help is given more than once" in cli(name, "--help", "--help").stderr


def test_since_and_until_on_one_day_give_that_day(cli, run):
    today = date.today()
    assert run.id in cli("runs", "--since", today, "--until", today).stdout
    assert "in 1 run" in cli("cost", "--since", today, "--until", today).stdout
    assert run.id not in cli("runs", "--since", "7d", "--until", today).stdout
