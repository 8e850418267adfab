"""show, why, diff and cost on a conversation."""

import json
import shlex
import shutil
from contextlib import closing

import pytest
from pytest import approx

import harness
from harness import cost
from harness.cassette.writer import Writer
from harness.testing import call
from tests.analysis.sample import AUSTIN, NOWHERE, TAIPEI, agent, billed


def talk(*turns, after=None):
    """Each turn is a prompt and then the model's moves."""
    runs = []
    for prompt, *moves in turns:
        runs.append(after := agent(*map(billed, moves)).run(prompt, after=after))
    return runs


@pytest.fixture
def turns():
    return talk(("Hi", "Hello."), ("Weather?", NOWHERE, "Sunny."), ("Sure?", AUSTIN, "Yes."))


def as_json(cli, *words):
    return json.loads(cli(*words, "--format", "json").stdout)


def test_the_view_of_one_turn_says_that_there_are_others(cli, turns):
    for command in ("show", "why", "cost"):
        assert "This is turn 1 of 3. Add --whole" in cli(command, turns[0].id).stdout
    assert "B is turn 3 of 3." in cli("diff", turns[0].id, turns[2].id).stdout
    assert "--whole" not in cli("show", talk(("Hi", "Hello."))[0].id).stdout
    assert "turns" not in as_json(cli, "show", turns[0].id)


def test_show_has_every_turn_with_its_scores_whichever_turn_is_named(cli, turns):
    harness.score(turns[1], "honest", False, comment="It made that up.", who="ann")
    shown = cli("show", turns[1].id, "--whole").stdout.splitlines()
    assert shown[0] == f"stylist  conversation {turns[0].id} of 3 turns  completed (answered)"
    assert shown[1].startswith("5 steps · 2 tool calls · 5,000 in, 500 out · $0.0225")
    assert [line for line in shown if line.startswith(("Prompt", "Answer"))] == [
        *("Prompt: Hi", "Answer: Hello.", "Prompt: Weather?", "Answer: Sunny.", "Prompt: Sure?", "Answer: Yes.")
    ]
    assert shown[shown.index("Answer: Sunny.") + 1].endswith("by ann · It made that up.")
    whole = as_json(cli, "show", "last", "--whole")
    assert whole["turns"] == [as_json(cli, "show", turn.id) for turn in turns]
    assert (whole["conversation_id"], whole["cost_usd"]) == (turns[0].id, approx(0.0225))


def test_why_finds_what_an_earlier_turn_did(cli, turns):
    assert as_json(cli, "why", "last")["healthy"]
    assert "Error in turn 2 at step 1: unsupported_answer" in cli("why", "last", "--whole").stdout
    assert {each.run_id for each in harness.why(turns[0], whole=True).findings} == {turns[1].id}
    harness.score(turns[2], "resolved", False)
    assert "Turn 3 failed the score resolved." in cli("why", turns[0].id).stdout


def test_a_suggestion_names_the_right_turn_of_a_file_that_lies_elsewhere(cli, turns, tmp_path):
    path = shutil.move(turns[0].cassette, tmp_path / "a talk.jsonl")
    [_, finding] = as_json(cli, "why", path, "--whole")["findings"]
    assert {shlex.split(each["command"])[2] for each in finding["suggestions"]} == {f"{path}#2"}


def test_diff_parts_in_the_turn_where_they_part(cli, turns):
    other = talk(("Hi", "Hello."), ("Weather?", NOWHERE, "Sunny."), ("Sure?", TAIPEI, "Yes."))
    shown = cli("diff", turns[0].id, other[0].id, "--whole").stdout
    assert shown.startswith("The runs part at step 1 of turn 3.")
    assert '+ turn 3, 1  get_weather(city="Taipei")' in shown
    asked_otherwise = talk(("Hi", "Hello."), ("Rain?", NOWHERE, "Sunny."), ("Sure?", AUSTIN, "Yes."))
    [change] = harness.diff(turns[0], asked_otherwise[0], whole=True).parting.changes
    assert (change.field, change.a, change.b) == ("told", "Weather?", "Rain?")


def test_cost_charges_a_result_for_all_the_turns_that_carried_it(cli):
    first = agent(call("read_page", number=1, size=9000), "Read.").run("Read it.")
    second = agent("A story.").run("What is it?", after=first)
    third = agent("Yes.").run("Good?", after=second)
    whole = cost.of_run(second, whole=True)
    dearest = whole.items[0]
    assert (dearest.name, dearest.run_id, dearest.at, dearest.calls) == ("read_page", first.id, "1", 3)
    assert [turn.cost_usd for turn in whole.turns] == [first.cost_usd, second.cost_usd, third.cost_usd]
    assert sum(item.cost_usd for item in whole.items) == approx(whole.cost_usd)
    assert whole.cost_usd == approx(cost.spend("conversation").rows[0].cost_usd)
    assert cost.what_if(tool_output=0, run=first, whole=True).recorded_usd == approx(whole.cost_usd)
    assert "1 of turn 1" in cli("cost", "last", "--whole").stdout


def test_a_branch_in_another_file_begins_with_the_turns_that_led_to_it(cli, turns):
    with closing(Writer(turns[0].cassette)):  # as while another process adds a turn
        [branch] = talk(("Where?", "Austin."), after=turns[1])
    assert branch.cassette != turns[0].cassette
    assert [turn["prompt"] for turn in as_json(cli, "show", branch.id, "--whole")["turns"]] == [
        "Hi",
        "Weather?",
        "Where?",
    ]


@pytest.mark.parametrize("words", ["show last --whole --step 1", "why --all --whole", "cost --whole"])
def test_whole_is_refused_where_it_means_nothing(cli, words):
    result = cli(*words.split())
    assert (result.exit_code, "--whole" in result.stderr) == (2, True)
