import json

import pytest

import harness
from tests.scenes import scripted
from tests.store.made import NOON, store

DAY = 86_400


@pytest.fixture
def three_runs(home):
    store(home, "a", calls=3, tags={"customer": "acme", "tier": "gold"}, prompt="Is 100% [bold]sure\x1b[2J?")
    store(home, "b", at=NOON + DAY, status="failed", agent="judge", model="large-2026", priced=False)
    store(home, "c", at=NOON + 2 * DAY, tags={"customer": "acme"}, origin="import", conversation_id="a")
    harness.score("a", "ok", True), harness.score("c", "ok", False), harness.score("c", "tone", 0.4)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "cba"),
        ("--status failed", "b"),
        ("--agent clerk --limit 1", "c"),
        ("--model large", "b"),
        ("--origin import", "c"),
        ("--conversation a --sort oldest", "ac"),
        ("--tag customer=acme --tag tier=gold", "a"),
        ("--since 2026-03-02T00:00Z --until 2026-03-03T00:00Z", "b"),
        ("--search PAGE", "a"),
        ("--search [bold", "a"),
        ("--search _", ""),
        ("--search GOLD", "a"),
        ("--search look", "a"),
        ("--search trace-b", "b"),
        ("--score ok", "ca"),
        ("--score ok=false", "c"),
        ("--score ok=none", "b"),
        ("--score tone<0.5 --score ok=0", "c"),
        ("--score tone>=0.5", ""),
        ("--score =true", "a"),
        ("--finding no_such_cause", ""),
        ("--whole --score ok=true", "c"),
        ("--whole --score tone=none", "b"),
        ("--sort cost --limit 0", "acb"),
    ],
)
def test_filters(cli, three_runs, options, expected):
    listed = json.loads(cli("runs", *options.split(), "--format", "json").stdout)
    assert "".join(run["run_id"] for run in listed) == expected


def test_the_table_shows_recorded_text_as_text_and_says_what_it_leaves_out(cli, three_runs):
    result = cli("runs", "--sort", "oldest", "-n", "2")
    assert "Is 100% [bold]sure\\x1b[2J?" in result.stdout
    assert "failed: other" in result.stdout and "no price for 1 call" in result.stdout
    assert result.stderr == "2 of 3 runs. --limit 0 lists all.\n"


def test_an_empty_home_says_what_to_try(cli):
    assert "harness demo" in cli("runs").stderr


def test_a_bad_time_is_one_clear_error(cli):
    result = cli("runs", "--since", "01/02/2026")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "'01/02/2026' is not a time" in result.stderr


def test_a_conversation_is_one_row_with_the_totals_of_its_turns(cli, three_runs):
    judged, talk = json.loads(cli("runs", "--whole", "--format", "json").stdout)
    assert (judged["cost_usd"], judged["unpriced_calls"], judged["scores"]) == (None, 1, [])
    assert [talk[name] for name in ("conversation_id", "run_id", "turns", "steps")] == ["a", "c", 2, 4]
    assert (talk["cost_usd"], talk["prompt"][:7]) == (0.008, "Is 100%")
    assert "ok 0.5 failed, tone 0.4" in cli("runs", "--whole").stdout


def test_a_masked_tag_is_found_by_its_real_value(cli):
    agent = scripted("Yes.", "Yes.", mask=[r"\w+@example.com"])
    ann, _ = (agent.run("Hello", tags={"customer": f"{name}@example.com"}) for name in ("ann", "bob"))
    [found] = json.loads(cli("runs", "--tag", "customer=ann@example.com", "--format", "json").stdout)
    assert (found["run_id"], "ann" in found["tags"]["customer"]) == (ann.id, False)


def test_a_bad_filter_says_what_is_allowed(cli):
    assert "NAME=true" in cli("runs", "--score", "ok=maybe").stderr
    assert "why --all" in cli("runs", "--finding", "unlike_passing").stderr
