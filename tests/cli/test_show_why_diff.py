import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from harness import Agent, Limits
from harness.testing import Fault, Reply, ScriptedModel, call
from tests.analysis.sample import AUSTIN, NOWHERE, TAIPEI, agent, billed, kill_after, planner_run, run


def untimed(text):
    return [" ".join(re.sub(r"\d+ ms|[\d.]+ s\b", "T", line).split()) for line in text.splitlines()]


def test_show_prints_the_tree_with_costs(cli):
    planned = planner_run()
    assert untimed(cli("show", "last").stdout) == [
        f"planner {planned.id} completed (answered)",
        "2 steps · 3 tool calls · 4,000 in, 400 out · $0.0180 · T",
        "Prompt: Where to?",
        "",
        "planner T 4,000 in, 400 out $0.0180 answered",
        "├─ 1 chat scripted T 1,000 in, 100 out $0.0045 tool_use",
        '├─ 1.1 get_weather(city="Austin") T',
        '├─ 1.2 scout(task="Check Taipei") T 2,000 in, 200 out $0.0090',
        "│ └─ 1.2 scout T 2,000 in, 200 out $0.0090 answered",
        "│ ├─ 1.2.1 chat scripted T 1,000 in, 100 out $0.0045 tool_use",
        '│ ├─ 1.2.1.1 get_weather(city="Taipei") T',
        "│ └─ 1.2.2 chat scripted T 1,000 in, 100 out $0.0045 end_turn",
        "└─ 2 chat scripted T 1,000 in, 100 out $0.0045 end_turn",
        "",
        "Answer: Go to **Austin**.",
    ]


def test_show_takes_a_sub_agents_step(cli):
    planner_run()
    shown = cli("show", "last", "--step", "1.2.2").stdout
    for expected in (
        "Step 1.2.2 of scout",
        "system: You scout.",
        "user: Check Taipei",
        "24 C, rain",
        "assistant: It rains.",
    ):
        assert expected in shown
    assert "Where to?" not in shown


@pytest.mark.parametrize("api", ["anthropic", "openai"])
def test_a_step_as_json_is_the_request_that_the_model_got(cli, api):
    stylist = agent(AUSTIN, Fault(529), "A hat.", api=api, system="Be brief.")
    stylist.run("Hi")
    step = json.loads(cli("show", "last", "--step", 2, "--format", "json").stdout)
    assert step["request"] == stylist.model.requests[-1]
    assert "A hat." in json.dumps(step["response"])
    assert [each["failure"]["status"] for each in step["other_attempts"]] == [529]


@pytest.mark.parametrize("step", ["0", "3", "1.2", "x"])
def test_a_step_that_does_not_exist(cli, step):
    planner_run()
    result = cli("show", "last", "--step", step)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "It has 2 steps, and sub-agents' steps such as 1.2.1." in result.stderr


def test_show_marks_what_was_copied_resumed_or_left_unfinished(cli):
    whole = run(AUSTIN, TAIPEI, "A hat.")
    assert cli("show", agent("Boots.").fork(whole, 2).id).stdout.count("copied") == 2
    assert "unfinished" in cli("show", kill_after(whole, "tool_started", 2)).stdout
    assert "└─ resumed" in cli("show", agent("A hat.").resume(whole.id).id).stdout


def test_show_imports_nothing_slow():
    run(AUSTIN, "A hat.")
    command = [sys.executable, "-X", "importtime", "-m", "harness", "show", "last"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "harness.cli.views" in imported
    assert not re.findall(r"\| +(anthropic|openai|duckdb|structlog|genai_prices|opentelemetry)\b", imported)


def test_recorded_text_never_acts_on_the_terminal(cli):
    loud = "[red]x[/red]\x1b[2J"
    a, b = run(call(loud, text=loud), loud, prompt=loud, system=loud), run("Hi")
    for words in (["show", a.id], ["show", a.id, "--step", 2], ["why", a.id], ["why", "--all"], ["diff", a.id, b.id]):
        shown = cli(*words).stdout
        assert "\x1b" not in shown
        assert "[red]x[/red]\\x1b[2J" in shown


def test_why_calls_a_run_right_only_once_it_was_judged(cli):
    healthy = run(AUSTIN, "A hat.")
    assert cli("why", "last").stdout.splitlines() == [
        f"stylist  {healthy.id}  completed (answered)",
        "",
        "The run finished. Its answer was not judged, so it may still be wrong.",
        "  If it is wrong, say so:",
        f"    harness score {healthy.id} correct false",
    ]
    cli("score", healthy.id, "tone", "0.4")
    assert "Its scores do not say whether the answer passed." in cli("why", "last").stdout
    cli("score", healthy.id, "correct", "true")
    assert cli("why", "last").stdout.endswith("Nothing went wrong, and the answer passed.\n")


def test_why_gives_the_step_the_evidence_and_what_to_try(cli):
    stopped = run(AUSTIN, TAIPEI, limits=Limits(steps=2))
    assert cli("why", "last").stdout.splitlines()[2:] == [
        "Error at step 2: limit",
        "  The run reached its limit on steps.",
        "  │ Reached the limit of 2 steps.",
        "  │ Calls until then: get_weather ×2.",
        "  Continue with a higher limit:",
        f"    harness resume {stopped.id} --agent AGENT --steps 4",
        "  See what the model was sent:",
        f"    harness show {stopped.id} --step 2",
        "",
        "AGENT is your agent, as file.py:name, module:name or an example's name.",
    ]


def test_suggestions_find_a_cassette_that_lies_elsewhere(cli, tmp_path):
    path = shutil.move(run(AUSTIN, limits=Limits(steps=1)).cassette, tmp_path / "last night's.jsonl")
    diagnosis = json.loads(cli("why", path, "--home", tmp_path, "--format", "json").stdout)
    words = shlex.split(diagnosis["findings"][0]["suggestions"][-1]["command"])
    assert words == ["harness", "show", str(path), "--home", str(tmp_path), "--step", "1"]
    assert cli(*words[1:]).exit_code == 0


def test_why_all_counts_each_run_once_under_its_likeliest_cause(cli):
    assert cli("why", "--all").stderr == "No run has gone wrong.\n"
    failed = [run(*[billed(NOWHERE)] * 3) for _ in range(2)]
    run(AUSTIN, limits=Limits(steps=1))
    run(NOWHERE, AUSTIN, "A hat.")
    groups = json.loads(cli("why", "--all", "--format", "json").stdout)
    assert [(g["cause"], g["subject"], g["runs"]) for g in groups] == [
        ("tool_error", "get_weather", 2),
        ("limit", "steps", 1),
    ]
    assert (groups[0]["latest_run_id"], groups[0]["cost_usd"]) == (failed[1].id, pytest.approx(0.027))


@pytest.mark.parametrize("words", [[], ["last", "--all"]])
def test_why_takes_one_run_or_all(cli, words):
    assert cli("why", *words).exit_code == 2


def test_diff_leads_with_where_the_runs_part(cli):
    a, b = run(billed(AUSTIN), billed("A hat.")), run(billed(AUSTIN), billed(TAIPEI), billed("Boots."))
    shown = untimed(cli("diff", a.id, b.id).stdout)
    assert shown[0] == "The runs part at step 2, which only B took."
    assert {"= 1 step the same", '+ 2 get_weather(city="Taipei")', "-A hat.", "+Boots."} <= set(shown)
    assert {"input tokens 2,000 3,000 +50%", "cost $0.0090 $0.0135 +50%"} <= set(shown)
    assert json.loads(cli("diff", a.id, a.id, "--format", "json").stdout)["same"]


AGENT_FILE = """
from harness import Agent
from harness.testing import ScriptedModel
from tests.analysis.sample import PRICE, get_weather, read_page

agent = Agent(ScriptedModel(lambda _: "A hat."), name="stylist", tools=[get_weather, read_page], price=PRICE)
"""


@pytest.mark.parametrize(
    "go_wrong",
    [
        lambda: run(AUSTIN, NOWHERE, NOWHERE, NOWHERE).id,
        lambda: run(NOWHERE, "It is sunny.").id,
        lambda: run(AUSTIN, AUSTIN, AUSTIN).id,
        lambda: run(AUSTIN, Fault(401)).id,
        lambda: run(billed(AUSTIN), limits=Limits(cost_usd=0.001)).id,
        lambda: kill_after(run(AUSTIN, TAIPEI, "A hat."), "tool_started", 2),
    ],
    ids=["tool errors", "unsupported answer", "repeats", "provider error", "limit", "killed"],
)
def test_the_suggested_forks_and_resumes_finish_the_run(cli, tmp_path, go_wrong):
    (tmp_path / "fixed.py").write_text(AGENT_FILE)
    found = json.loads(cli("why", go_wrong(), "--format", "json").stdout)["findings"]
    commands = [
        each["command"] for finding in found for each in finding["suggestions"] if "--pdb" not in each["command"]
    ]
    assert any(command.startswith(("harness fork", "harness resume")) for command in commands)
    for command in commands:
        result = cli(*shlex.split(command.replace("AGENT", f"{tmp_path}/fixed.py:agent"))[1:])
        assert result.exit_code == 0, (command, result.stderr)


def test_show_and_diff_use_a_price_that_was_added_later(cli, home):
    with ScriptedModel([Reply("Hi.", usage={"input_tokens": 1000, "output_tokens": 0})]).serve() as url:
        Agent("mine", base_url=url).run("Hello")
    home.prices.write_text("[mine]\ninput = 3\noutput = 0\n")
    assert "$0.0030" in cli("show", "last").stdout
    assert "$0.0030" in cli("diff", "last", "last").stdout


SHOP_FILE = """
import harness
from harness.testing import ScriptedModel, call

@harness.tool(approval=True)
def refund(order: int) -> str:
    'Pay an order back.'
    return "Paid"

moves = lambda body: "Done." if "Paid" in str(body) else [call("refund", order=n) for n in (7, 8)]
shop = harness.Agent(ScriptedModel(moves), tools=[refund])
"""


def test_each_waiting_call_has_commands_that_run_as_pasted_and_show_says_who_decided(cli, home, monkeypatch, tmp_path):
    (home.root / "shop.py").write_text(SHOP_FILE)
    monkeypatch.chdir(home.root)
    cli("run", "shop.py:shop", "Refund both.")
    monkeypatch.chdir(tmp_path)
    [finding] = json.loads(cli("why", "last", "--format", "json").stdout)["findings"]
    approve_first, _, _, deny_second = (shlex.split(each["command"])[1:] for each in finding["suggestions"])
    cli(*approve_first, "--who", "ann")
    assert "Approval: 1.2 refund(order=8) · waiting" in cli("show", "last").stdout
    assert cli(*deny_second, "--who", "bob", "--note", "Too late.").exit_code == 0
    shown = cli("show", "last").stdout
    assert "Approval: 1.1 refund(order=7) · approved by ann\n" in shown
    assert "Approval: 1.2 refund(order=8) · denied by bob · Too late.\n" in shown
    step = json.loads(cli("show", "last", "--step", 1, "--format", "json").stdout)
    assert sorted(step["notes"]) == [
        *["Approval asked for refund."] * 2,
        "Approved call 1.1, by ann.",
        "Denied call 1.2, by bob: Too late.",
    ]


def test_a_clock_that_steps_back_gives_no_negative_time(cli):
    cassette = planner_run().cassette
    times = iter(range(2_000_000_000, 0, -60))
    cassette.write_text(re.sub(r'"time":[\d.]+', lambda _: f'"time":{next(times)}', cassette.read_text()))
    shown = json.loads(cli("show", "last", "--format", "json").stdout)
    assert {shown["duration_ms"], *(span[key] for span in shown["spans"] for key in ("offset_ms", "duration_ms"))} == {
        0
    }


def test_a_call_that_was_lost_in_a_crash_is_unpriced_in_every_span_above_it(cli):
    shown = json.loads(cli("show", kill_after(planner_run(), "model_requested", 3), "--format", "json").stdout)
    assert [span["at"] for span in shown["spans"] if span["unpriced_calls"]] == ["", "1.2", "1.2", "1.2.2"]
