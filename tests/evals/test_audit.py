"""The audit's mechanics. The judge is scripted, so none of this shows that a model judges well."""

import json

import pytest

import harness
from harness import Agent, Price
from harness.evals import Case, Eval, audit
from harness.evals.scoring import Scorer
from harness.testing import Reply, ScriptedModel, call

RULE = "Look an order up before you refund it."
SEEN = []


def get_order(order: int) -> str:
    """Look an order up."""
    return "Paid $5"


def refund(order: int) -> str:
    """Pay an order back."""
    return "Done"


def talk(*tools, system=RULE, **options):
    """The tools are called in the second of three turns."""
    script = ["Which order?", *(call(name, order=7) for name in tools), "Refunded.", "You're welcome!"]
    agent = Agent(ScriptedModel(script), system=system, tools=[get_order, refund], **options)
    middle = agent.run("Order 7.", after=agent.run("I am Ann Lee. Refund me."))
    return middle, agent.run("Thanks.", after=middle)


def verdict(body):
    content = body["messages"][0]["content"]
    SEEN.append(evidence := json.loads(content if isinstance(content, str) else content[0]["text"]))
    first = next(each for each in evidence["transcript"] if "tool" in each)
    fault = {"step": first["step"], "label": "Refund_without look-up #7."} if first["tool"] == "refund" else {}
    answer = {"reason": "So it went.", "step": None, "label": None} | fault
    return Reply(json.dumps(answer), usage={"input_tokens": 1_000_000, "output_tokens": 0})


def policy() -> "Scorer":
    return audit(model=ScriptedModel(verdict), price=Price(1, 1))


@pytest.fixture
def rescore(cli):
    SEEN.clear()
    return lambda *words: cli("rescore", "--scorer", f"{__name__}:policy", "--concurrency", 1, *words)


def test_it_names_a_step_of_an_earlier_turn_and_patterns_counts_its_labels(cli, rescore):
    talk("get_order", "refund")
    broken, last = talk("refund")
    talk("refund")
    result = rescore()
    assert (result.exit_code, "--agrees-with" in result.stderr) == (0, True)
    assert SEEN[1]["transcript"][:3] == [
        {"instructions_to_agent": RULE},
        {"user": "I am Ann Lee. Refund me."},
        {"step": 1, "agent": "Which order?"},
    ]
    assert [each["known_labels"] for each in SEEN] == [[], [], ["refund without look up"]]

    [finding] = harness.why(last.id).findings
    assert (finding.run_id, finding.turn, finding.step) == (broken.id, 2, "1")
    assert "model-labelled score audit (refund without look up)" in finding.summary
    for score in (["audit"], []):
        found = json.loads(cli("patterns", *score, "--format", "json").stdout)
        [label] = found["labels"]
        assert (label["subject"], label["failed"], label["total"]) == ("refund without look up", 2, 3)
        assert (label["examples"][1], found["patterns"]) == (broken.id, [])

    harness.score(last, "review", False)
    assert json.loads(cli("quality", "audit", "--agrees-with", "review", "--format", "json").stdout)["rate"] == 1
    assert (rescore().exit_code, SEEN[3]["known_labels"]) == (0, ["refund without look up"])


def test_a_sample_keeps_to_its_budget_goes_on_and_pays_for_nothing_twice(rescore):
    for _ in range(6):
        talk("refund")
    stopped = rescore("--sample", 4, "--budget", 2)
    assert (stopped.exit_code, len(SEEN), "budget" in stopped.stderr) == (1, 2, True)
    assert (rescore("--sample", 4).exit_code, len(SEEN)) == (0, 4)
    assert ("Skipped 4 conversations" in rescore("--sample", 4).stderr, len(SEEN)) == (True, 4)
    assert (rescore("--sample", 99).exit_code, len(SEEN)) == (0, 6)


def test_without_a_system_prompt_it_gives_no_score_and_pays_nothing(cli, rescore):
    talk("refund", system=None)
    for result in (rescore(), cli("rescore", "--scorer", "audit")):
        assert (result.exit_code, "no system prompt" in result.stderr, SEEN) == (1, True, [])


@pytest.mark.parametrize(
    "unfit", [{"step": 9, "label": "rude"}, {"step": None, "label": "rude"}, {"step": 1, "label": "7"}]
)
def test_a_verdict_that_does_not_fit_is_sent_back(unfit):
    answers = [json.dumps({"reason": "Hm."} | each) for each in (unfit, {"step": 4, "label": "rude"})]
    [trial] = Eval("audit", [], [audit(model=ScriptedModel(answers))]).score([talk("refund")[1]])
    assert (trial.scores["audit"].turn, trial.scores["audit"].at, trial.scores["audit"].label) == (3, "1", "rude")


def test_a_label_is_masked_before_it_is_stored_or_shown_to_the_next_judge(home):
    answer = json.dumps({"reason": "Rude.", "step": 1, "label": "rude to Ann Lee"})
    agent = Agent(ScriptedModel(lambda body: "No."), system="Be kind.", mask=["Ann Lee"])
    cases = [Case("one", "I am Ann Lee."), Case("two", "Hi.")]
    report = Eval("tone", cases, [audit(model=ScriptedModel(lambda body: answer))]).run(agent, concurrency=1)
    assert [trial.scores["audit"].label for trial in report.trials] == ["rude to «masked»"] * 2
    assert [path for path in home.root.rglob("*") if path.is_file() and b"ann lee" in path.read_bytes().lower()] == []
