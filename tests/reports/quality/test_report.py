"""Reports over ordinary runs that were tagged and scored by hand, as production's are."""

import json
from pathlib import Path

import pytest

import harness
from harness import Agent, Price, SetupError, tool
from harness.reports.dashboards.panels import find_dashboards, load_dashboard, run_dashboard
from harness.reports.quality.report import quality
from harness.testing import Reply, ScriptedModel, call

AIRLINE = Path(__file__).parents[4] / "shared" / "airline" / "conversations.jsonl"
A_DOLLAR = {"input_tokens": 1_000_000, "output_tokens": 0}

desk = Agent(ScriptedModel(lambda body: Reply("Done.", usage=A_DOLLAR)), name="desk", price=Price(1, 1))


def scored(value, case=None, variant=None, agent=desk, **options):
    tags = {name: tag for name, tag in {"eval.case": case, "eval.variant": variant}.items() if tag is not None}
    run = agent.run("Help.", tags=tags, **options)
    if value is not None:
        harness.score(run, "ok", value)
    return run


@pytest.fixture
def report(cli):
    return lambda *options: json.loads(cli("quality", "ok", "--format", "json", *options).stdout)


def test_the_airline_table(report):
    if not AIRLINE.exists():
        pytest.skip("../shared/airline is absent")
    for conversation in map(json.loads, AIRLINE.read_text().splitlines()):
        scored(bool(conversation["reward"]), conversation["task"])

    (group,) = report()["groups"]
    assert (group["cases"], group["trials"], group["unscored"]) == (35, 140, 0)
    assert group["pass_all"] == pytest.approx([0.4143, 0.2571, 0.1929, 0.1714], abs=5e-5)
    assert group["pass_any"] == pytest.approx([0.4143, 0.5714, 0.6643, 0.7143], abs=5e-5)
    assert (group["low"], group["high"]) == pytest.approx((0.2676, 0.5779), abs=1e-4)
    assert group["cost_per_pass_usd"] == pytest.approx(140 / 58)


def test_a_conversation_counts_once_and_costs_all_its_turns_and_the_runs_of_its_tools(report):
    @tool
    def ask_around() -> str:
        """Starts a run of its own."""
        return desk.run("Well?").output

    scored(False, "chat", after=scored(True, "chat", after=scored(None, "chat")))
    scored(True, "easy", agent=Agent(ScriptedModel([call("ask_around"), "Done."]), name="desk", tools=[ask_around]))
    scored(True, "easy")
    scored(None, "easy")
    harness.score(desk.fork(scored(True, "easy"), 1), "ok", False)

    (group,) = report()["groups"]
    assert (group["cases"], group["trials"], group["unscored"], group["mean"]) == (2, 4, 1, 0.75)
    assert (group["pass_all"], group["cost_usd"], group["cost_per_pass_usd"]) == ([0.5], 7, 6 / 3)


def test_feedback_on_a_sample_says_how_much_went_unscored_and_is_not_charged_for_it(report):
    for value in (True, False, None, None, None):
        scored(value)
    Agent(ScriptedModel(["Hi."]), name="another").run("Hi.")

    found = report()
    (group,) = found["groups"]
    assert (group["name"], group["cases"], group["unscored"], group["cost_per_pass_usd"]) == ("all", 2, 3, 2)
    assert [note.startswith("3 unscored") for note in found["notes"]] == [True]


def test_a_number_has_no_pass_rates_and_what_has_no_price_has_no_cost(report, moves):
    moves += ["Done."] * 3
    for value in (2, 4, 9):
        scored(value, agent=Agent("unheard-of"))

    (group,) = report()["groups"]
    assert (group["mean"], group["low"]) == pytest.approx((5, -3.9567), abs=1e-4)
    assert [group[name] for name in ("pass_all", "pass_any", "cost_usd", "unpriced_calls")] == [None, None, None, 3]


def test_variants_are_compared_on_the_cases_that_both_have(cli, report, home):
    for case in range(8):
        scored(True, case, "old")
        failed = scored(case == 0, case, "new\x1b[2J")
    scored(True, "only new", "new\x1b[2J")
    scored(True, "elsewhere", "apart")

    found = report("--by", "variant")
    (comparison,) = found["comparisons"]
    assert (comparison["a"], comparison["difference"], comparison["better"]) == ("old", -0.875, [])
    assert (comparison["worse"], comparison["high"] < 0) == ([str(case) for case in range(1, 8)], True)
    assert comparison["p"] == pytest.approx(2 / 2**7, abs=0.005)
    assert ["for lack of a case in common" in found["notes"][0], "leaves out 1 case" in found["notes"][1]] == [True] * 2

    shown = cli("quality", "ok", "--by", "variant", "--home", home.root).stdout
    assert shown.startswith("new\\x1b[2J is worse than old on ok: -87.5 points (95% interval -100 to")
    command = next(line[line.index("harness why") :] for line in shown.splitlines() if failed.id in line)
    assert cli(*command.split()[1:]).stderr == ""

    with harness.connect() as db:
        panels = run_dashboard(db, load_dashboard(find_dashboards(home)["quality"]))
        assert [(panel.panel.title, panel.error) for panel in panels if not panel.rows] == []
        by_variant = next(panel for panel in panels if panel.panel.title == "Variants")
        means = {
            row[by_variant.columns.index("variant")]: row[by_variant.columns.index("mean")] for row in by_variant.rows
        }
        assert means == pytest.approx({group["name"]: group["mean"] for group in found["groups"]})


def test_several_comparisons_are_corrected_together_and_every_grouping_works():
    for case in range(6):
        for variant in ("a", "b", "c"):
            scored(variant != "c", case, variant)

    with harness.connect() as db:
        together, against_b = quality(db, "ok", "variant"), quality(db, "ok", "variant", baseline="b")
        assert [(each.a, each.b) for each in against_b.comparisons] == [("b", "a"), ("b", "c")]
        assert [each.p for each in together.comparisons] == pytest.approx([1, 3 * 2 / 64, 3 * 2 / 64], abs=0.02)
        assert all(each.verdict == "cannot tell" and each.low < 0 <= each.high for each in together.comparisons)
        sizes = {
            "day": 1,
            "model": 1,
            "agent": 1,
            "tool": 1,
            "release": 1,
            "conversation": 18,
            "tag": 9,
            "tag:eval.case": 6,
        }
        assert {by: len(quality(db, "ok", by).groups) for by in sizes} == sizes
        for mistake, told in (({"name": "okay"}, "The scores are: ok"), ({"by": "colour"}, "Choose variant")):
            with pytest.raises(SetupError, match=told):
                quality(db, **{"name": "ok"} | mistake)


def test_agreement_with_another_score(cli, report):
    verdicts = [(True, True)] * 4 + [(False, False)] * 3 + [(True, False)] * 2 + [(False, True), (True, None)]
    runs = [scored(ours) for ours, _ in verdicts]
    for run, (_, theirs) in zip(runs[:-1], verdicts, strict=False):
        harness.score(run, "thumbs", theirs)

    found = report("--agrees-with", "thumbs")
    assert (found["conversations"], found["rate"], found["kappa"]) == (10, 0.7, pytest.approx(0.4))
    assert (found["passed_only_here"], found["failed_only_here"]) == ([runs[7].id, runs[8].id], [runs[9].id])
    assert (
        "ok agrees with thumbs on 70.0% of 10 conversations" in cli("quality", "ok", "--agrees-with", "thumbs").stdout
    )
