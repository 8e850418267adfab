"""Real runs of SmolLM2-1.7B-Instruct, over both APIs and both protocols. docs/examples.md says how they were made."""

import shutil
from dataclasses import replace

import pytest

from harness import load, replay_run
from harness.cassette.reader import read
from harness.examples import cashier, picnic, picnic_text, weather
from harness.examples._demo import RECORDED_MODEL, RECORDINGS
from harness.testing import expect


@pytest.mark.parametrize(
    ("cassette", "example", "api", "tools"),
    [
        (RECORDINGS / "weather.jsonl", weather, "anthropic", ["get_weather"]),
        (RECORDINGS / "picnic.jsonl", picnic, "anthropic", ["get_weather", "calculate"]),
        (RECORDINGS / "weather-openai.jsonl", weather, "openai", ["get_weather"]),
        (RECORDINGS / "picnic-text.jsonl", picnic_text, "openai", ["get_weather", "calculate"]),
    ],
    ids=["weather", "picnic", "weather-openai", "picnic-text"],
)
def test_todays_example_and_its_tools_do_as_recorded(cassette, example, api, tools):
    run = replace(example.agent, model=f"{api}:{RECORDED_MODEL}").replay(cassette, live_tools=True)

    assert (run.status, run.events[0].prompt, run.output) == ("completed", example.PROMPT, replay_run(cassette).output)
    expect(run).called_exactly(*tools)


def test_the_fork_of_the_run_that_went_wrong_tests_its_fix(monkeypatch):
    agent = replace(weather.agent, model=RECORDED_MODEL)
    assert "waterproof" in agent.replay(RECORDINGS / "paris.jsonl", live_tools=True).output
    with pytest.raises(AssertionError, match="No sample data"):
        agent.replay(RECORDINGS / "paris-fork.jsonl", live_tools=True)

    monkeypatch.setitem(weather.SAMPLE_WEATHER, "Paris", "31°C, sunny, no rain")
    assert "light clothes" in agent.replay(RECORDINGS / "paris-fork.jsonl", live_tools=True).output


def test_harness_test_passes_every_kept_recording(cli):
    result = cli("test", RECORDINGS)
    assert (result.exit_code, "8 passed" in result.stderr) == (0, True)


@pytest.mark.parametrize(
    ("variant", "agent", "right"), [("calculator", cashier.agent, 12), ("frugal", cashier.frugal, 4)]
)
def test_the_recorded_eval_replays_and_todays_suite_gives_its_scores(variant, agent, right, tmp_path):
    copy = shutil.copy(RECORDINGS / "totals" / f"{variant}.jsonl", tmp_path)  # without its scores
    runs = [f"{copy}#{number}" for number in range(1, len(read(tmp_path / f"{variant}.jsonl").runs) + 1)]
    for run in runs:
        replace(agent, model=RECORDED_MODEL).replay(run, live_tools=True)

    today = [trial.run.scores for trial in cashier.suite.score(runs)]
    assert today == [load(run.replace(str(tmp_path), str(RECORDINGS / "totals"))).scores for run in runs]
    assert (len(today), sum(scores["correct"] for scores in today)) == (12, right)
