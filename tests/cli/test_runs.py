import json

import pytest

from tests.store.made import NOON, store

DAY = 86_400


@pytest.fixture
def three_runs(home):
    store(home, "a", calls=3, tags={"customer": "acme", "tier": "gold"}, prompt="Is 100% [bold]sure\x1b[2J?")
    store(home, "b", at=NOON + DAY, status="failed", agent="judge", model="large-2026", priced=False)
    store(home, "c", at=NOON + 2 * DAY, tags={"customer": "acme"}, origin="import", conversation_id="a")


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
