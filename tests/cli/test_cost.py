import csv
import json
import shutil

import pytest

from harness import Agent, cost
from harness.testing import Fault, ScriptedModel
from tests.analysis.cost.simulated import NOON, record

DAY = 86_400
TUESDAY = ("--compare", "previous", "--since", "2026-09-15", "--until", "2026-09-16", "--time-zone", "UTC")


def lines(result):
    assert result.exit_code == 0, result.stderr
    return [" ".join(line.split()) for line in result.stdout.splitlines() if line.strip(" ─")]


def test_spend_by_tag_says_what_it_leaves_out(home, cli):
    record(home, [3000], tags={"customer": "acme"})
    record(home, provider="localhost:8080", params={})
    result = cli("cost", "--by", "tag:customer")
    assert lines(result) == [
        "tag:customer runs calls input cache read cache write output cost share unpriced calls",
        "acme 1 2 0 2,100 5,120 70 $0.0139 100% 0",
        "(untagged) 1 1 2,100 0 0 50 no price 1",
        "Total: $0.0139 + 1 unpriced call in 2 runs",
    ]
    assert "prices.toml" in result.stderr


def test_each_grouping_has_a_column_and_weeks_and_months_follow_the_time_zone(home, cli):
    new_year = NOON + 108.5 * DAY - 1800  # half an hour before 2027 in UTC
    for time, customer in [(NOON, "acme"), (NOON + DAY, "acme"), (NOON, "globex"), (new_year, None)]:
        record(home, [100], time=time, tags={"customer": customer} if customer else {})

    def rows(zone, *groupings):
        by = [word for name in groupings for word in ("--by", name)]
        found = csv.DictReader(lines(cli("cost", *by, "--time-zone", zone, "--format", "csv")))
        return [" ".join(row[name] for name in (*groupings, "runs")) for row in found]

    assert rows("UTC", "month", "tag:customer") == ["2026-09 acme 2", "2026-09 globex 1", "2026-12  1"]
    assert rows("Europe/Paris", "month", "week") == ["2026-09 2026-W38 3", "2027-01 2026-W53 1"]
    assert rows("UTC", "tool", "agent", "month")[:2] == ["lookup clerk 2026-09 3", "lookup clerk 2026-12 1"]
    assert lines(cli("cost", "--by", "tag", "--by", "agent"))[3].startswith("(untagged) clerk 1")
    for by in (["week", "model", "release"], ["tool", "tag", "agent", "day"]):
        spend = cost.spend(by)
        assert sum(row.cost_usd for row in spend.rows) == pytest.approx(spend.total.cost_usd)
    compared = lines(cli("cost", *TUESDAY, "--by", "agent", "--by", "tag:customer"))
    assert compared[-2].startswith("clerk globex $0.0067 $0.00")


@pytest.mark.parametrize(
    ("limit", "alarm"),
    [
        ("--max 0.0115", ""),
        ("--max 0", "The total, $0.0115, is over $0.00."),
        ("--max-rise 100%", ""),
        ("--max-rise 99%", "by more than 99%."),
        ("--max-rise $0.006 --max 1", ""),
        ("--max-rise .005 --format json", "by more than $0.0050."),
    ],
)
def test_a_threshold_sets_the_exit_status(home, cli, limit, alarm):
    for time in (NOON, NOON + DAY, NOON + DAY):
        record(home, time=time)
    result = cli("cost", *TUESDAY, *limit.split())
    assert (result.exit_code, alarm in result.stderr, "0.0115" in result.stdout) == (bool(alarm), True, True)


def test_unpriced_calls_do_not_pass_a_threshold_for_free(home, cli):
    record(home)
    assert [cli("cost", "--max", most).exit_code for most in (1, 0.001)] == [0, 1]
    record(home, provider="localhost:8080", params={})
    unsure = cli("cost", "--max", 1)
    assert (unsure.exit_code, "--allow-unpriced" in unsure.stderr) == (1, True)
    assert [cli("cost", "--max", most, "--allow-unpriced").exit_code for most in (1, 0.001)] == [0, 1]


def test_text_stays_text_in_a_spreadsheet_and_a_terminal(home, cli):
    record(home, agent="=1+1\x1b[2J[bold]")
    [row] = csv.DictReader(cli("cost", "--by", "agent", "--format", "csv").stdout.splitlines())
    assert (row["agent"], row["cost_usd"]) == ("'=1+1\\x1b[2J[bold]", "0.00575")
    assert lines(cli("cost", "--by", "agent"))[1].startswith("=1+1\\x1b[2J[bold] 1")


def test_one_run_shows_its_items_its_growth_and_its_misses(home, cli):
    run = record(home, [3000, 500], wait=400)
    shown = lines(cli("cost", run.id))
    assert "tool result lookup 1 3,000 2 $0.0150 45%" in shown
    assert "2 claude-sonnet-5 ███████████ 5,120 +3,020 0 20 $0.0130" in shown
    assert "step 2, 2,100 tokens, $0.0048: It came 6 min 40 s after step 1, and the cache lasts 5 min." in shown


def test_a_long_run_is_cut_to_a_screenful_but_not_in_json(home, cli):
    run = record(home, [5] * 40 + [9000] + [5] * 40)
    shown = lines(cli("cost", run.id))
    assert len(shown) < 70
    assert any("+9,020" in line for line in shown)
    assert len(json.loads(cli("cost", run.id, "--format", "json").stdout)["calls"]) == 82


def test_a_comparison_names_the_factor_and_the_release(home, cli):
    record(home, params={}, time=NOON - 86_400, release="v1")
    record(home, params={}, system=7000, release="v2")
    shown = lines(
        cli("cost", "--compare", "previous", "--since", "2026-09-14", "--until", "2026-09-15", "--time-zone", "UTC")
    )
    assert {"Change: +$0.0100", "tokens per step +$0.0100", "New in that run: release v2, system prompt."} <= set(shown)


def test_a_what_if_states_its_assumption(home, cli):
    record(home, [3000], params={})
    shown = lines(cli("cost", "--what-if", "model=claude-opus-5", "--what-if", "tool-output=1000"))
    assert shown[1:3] == [
        "the prices of claude-opus-5 $0.0151 $0.0379 -$0.0227 -150%",
        "tool output capped at 1,000 tokens $0.0151 $0.0111 $0.0040 26%",
    ]
    assert shown[3].startswith("The model's behaviour is held fixed")


@pytest.mark.parametrize("with_runs", [False, True])
@pytest.mark.parametrize(
    "report", ["", "--compare previous --by tool", "--cache-misses", "--what-if cache=1h", "--advice"]
)
def test_every_report_prints_in_every_format(home, cli, report, with_runs):
    if with_runs:
        record(home, [3000, 10], params={})
    table, as_csv, as_json = (cli("cost", *report.split(), "--format", style) for style in ("table", "csv", "json"))
    assert (table.exit_code, as_csv.exit_code, as_json.exit_code) == (0, 0, 0)
    assert table.stdout or table.stderr
    assert len({len(row) for row in csv.reader(as_csv.stdout.splitlines())}) == 1
    assert isinstance(json.loads(as_json.stdout), dict | list)


def test_a_kept_run_can_be_shown_but_is_no_spend(home, cli):
    shutil.move(record(home, [3000]).path, home.kept / "golden.jsonl")
    assert "$0.0139" in cli("cost", "golden").stdout
    assert "No model calls" in cli("cost").stderr
    assert "harness import" in cli("cost", "golden", "--advice").stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--by colour", "tag:NAME"),
        ("--by day --by day", "twice"),
        ("--by tool --by model", "both tool and model"),
        ("--max 20%", "such as 500"),
        ("--max 1,5", "such as 500"),
        ("--max nan", "such as 500"),
        ("--max-rise 20%", "needs --compare"),
        ("--allow-unpriced", "needs --max"),
        ("--advice --max 5", "does not go with"),
        ("last --max 5", "does not go with"),
        ("--since yesterday-ish", "is not a time"),
        ("--since 2026-02-01 --until 2026-01-01", "period is empty"),
        ("--since 0001-01-01 --time-zone America/New_York --compare previous", "year 1"),
        ("--until 9999-12-31T23:00Z --time-zone Asia/Tokyo", "year"),
        ("--time-zone Mars/Olympus", "is no time zone"),
        ("--time-zone Europe", "is no time zone"),
        ("--compare previous --until 1d", "needs a start"),
        ("--what-if model=nonesuch", "prices.toml"),
        ("--what-if cache=2h", "off, 5m, 1h"),
        ("--what-if tool-output=lots", "tool-output=TOKENS"),
        ("--advice --cache-misses", "does not go with"),
        ("last --agent clerk", "does not go with"),
        ("--tag acme", "NAME=VALUE"),
        ("last --by day", "does not go with"),
    ],
)
def test_bad_usage_gets_one_clear_error(cli, words, complaint):
    result = cli("cost", *words.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert complaint in result.stderr


def test_forks_are_told_apart_on_a_customers_bill(home, cli):
    paid = record(home, tags={"customer": "acme"})
    record(home, [3000], tags={"customer": "acme"}, parent_run_id=paid.id, forked_at="1")
    record(home, tags={"customer": "bolt"})
    bill = "cost", "--tag", "customer=acme", "--agent", "clerk"
    assert lines(cli(*bill))[-1] == "Of that, $0.0139 is in 1 fork. --no-forks leaves forks out."
    assert lines(cli(*bill, "--no-forks"))[-1] == "Total: $0.0057 in 1 run"
    assert lines(cli(*bill, "--forks"))[-1] == "Total: $0.0139 in 1 run"


def test_every_total_says_that_a_stream_ended_before_its_count(home, cli):
    with ScriptedModel([Fault("early_end"), "Hello."]).serve() as url:
        run = Agent("mine", base_url=url).run("Hi")
    home.prices.write_text("[mine]\ninput = 3000\noutput = 0\n")  # pricing it afterwards must not hide that
    for words in (
        ["show", run.id],
        ["cost", run.id],
        ["cost"],
        ["cost", "--by", "tool"],
        ["cost", "--advice"],
        ["diff", run.id, run.id],
    ):
        assert "+ 1 unpriced call" in cli(*words).stdout, words
    assert "ended before its final count" in cli("show", run.id, "--step", 1).stdout
    found = cost.of_run(run)
    assert [(call.cost_usd > 0, call.usage_incomplete) for call in found.calls] == [(True, True), (True, False)]
    assert [item.name for item in found.items if item.unpriced_calls] == ["failed attempt"]
    assert cost.spend("tool").total.unpriced_calls == cost.compare().total.unpriced_calls == 1
