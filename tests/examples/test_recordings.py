"""Real runs of SmolLM2-1.7B-Instruct, over both APIs and both protocols. docs/examples.md says how they were made."""

from dataclasses import replace

import pytest

from harness import replay_run
from harness.examples import picnic, picnic_text, weather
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
