"""Format 1 as it was released: a cassette of each kind, made with a scripted model. Add to them, and never edit one."""

import hashlib
import json
import sys
from pathlib import Path

import pytest

import harness
from harness.cassette.reader import read
from harness.events import Unknown

FROZEN = Path(__file__).parent / "frozen"
PROGRAM = Path(__file__).parents[1] / "traffic" / "proxy" / "programs" / "anthropic_loop.py"

# The start of the file's SHA-256, the answer, steps, tool calls, the run's own model calls, and what those cost.
KINDS = {
    "plain": ("573caa5b19f7", "Wear a hat.", 2, 2, 4, 0.001994),
    "sub-agents": ("3a79e0939fd2", "Both are sunny.", 2, 4, 6, 0.002332),
    "compacted": ("1392e46fb45d", "All read.", 9, 8, 12, 0.020698),
    "forked": ("eb7553942df7", "Take an umbrella.", 2, 2, 1, 0.0005),
    "proxied": ("f20040b1f64a", "Wear a hat.", 2, 1, 2, 0.000951),
    "imported": ("7062beb86e8d", "Wear linen.", 2, 1, 2, None),
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_opens_whole(kind):
    path, (digest, answer, steps, tool_calls, _, cost_usd) = FROZEN / f"{kind}.jsonl", KINDS[kind]
    lines = path.read_text(encoding="utf-8").splitlines()
    assert hashlib.sha256("\n".join(lines).encode()).hexdigest().startswith(digest)

    run = harness.load(path)

    assert (run.output, run.steps, len(run.tool_calls), run.cost_usd) == (answer, steps, tool_calls, cost_usd)
    assert [event.type for event in read(path).runs[0].events] == [json.loads(line)["type"] for line in lines[1:]]
    assert not any(isinstance(event, Unknown) for event in run.events)


@pytest.mark.parametrize("kind", ["plain", "sub-agents", "compacted", "forked"])
def test_it_replays_through_the_loop(kind):
    stored, replayed = harness.load(FROZEN / f"{kind}.jsonl"), harness.replay_run(FROZEN / f"{kind}.jsonl")
    assert (replayed.status, replayed.output, replayed.messages) == ("completed", KINDS[kind][1], stored.messages)


def test_it_replays_against_the_agent_that_made_it():
    def get_weather(city: str) -> str:
        """Today's weather in a city."""
        return f"Sunny in {city}"

    agent = harness.Agent("scripted", name="stylist", system="Be brief.", tools=[get_weather])
    assert agent.replay(FROZEN / "plain.jsonl", live_tools=True).output == "Wear a hat."


@pytest.mark.parametrize(("kind", "city"), [("proxied", "Austin"), ("imported", "Lima")])
def test_it_replays_to_the_program_that_made_it(kind, city, cli):
    program = [sys.executable, PROGRAM, f"What should I wear in {city}?"]
    assert cli("replay", FROZEN / f"{kind}.jsonl", "--live-tools", "get_weather", "--", *program).exit_code == 0


def test_they_are_indexed_with_their_costs(cli):
    assert cli("import", *FROZEN.glob("*.jsonl")).exit_code == 0

    query = "SELECT run_id, count(*), round(sum(cost_usd), 9) FROM model_calls GROUP BY ALL"
    with harness.connect() as database:
        indexed = {run_id: tuple(spent) for run_id, *spent in database.sql(query).fetchall()}

    assert indexed == {harness.load(FROZEN / f"{kind}.jsonl").id: facts[4:] for kind, facts in KINDS.items()}
