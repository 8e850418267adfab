"""Runs that finished and were wrong: failed scores, and how a trial is unlike those that passed."""

import json
import shlex

import pytest

import harness
from harness import SetupError, tool
from harness.testing import Fault, call
from tests.analysis.sample import NOWHERE, agent, run


@tool(read_only=True)
def get_order(order: int) -> str:
    """Look an order up."""
    return "Paid $5"


def refund(order: int, amount: float = 5) -> str:
    """Pay an order back."""
    return "Done" if amount <= 100 else "Error: more than was paid"


def email(text: str) -> str:
    """Write to the customer."""
    return "Sent"


LOOK, RIGHT, WRONG = call("get_order", order=7), call("refund", order=7, amount=5), call("refund", order=7, amount=50)


def trial(passed, *turns, tools=(get_order, refund, email), **tags):
    """Each turn is a list of calls, one a step. The score is on the last turn."""
    last = None
    for calls in turns:
        labels = {"eval.case": "late"} | {f"eval.{name}": value for name, value in tags.items()}
        last = agent(*calls, "Anything else?", tools=tools).run("Refund order 7.", after=last, tags=labels)
    if passed is not None:
        harness.score(last, "resolved", passed, comment="" if passed else "The books do not balance.")
    return last


def found(finished, **options):
    return [(each.severity, each.cause, each.subject) for each in harness.why(finished, **options).findings]


FAILED = ("error", "failed_score", "resolved")


def test_a_failed_score_is_never_healthy_and_points_where_the_scorer_did():
    finished = trial(None, [LOOK, WRONG])
    assert (harness.why(finished).healthy, harness.why(finished).judged) == (True, False)
    harness.score(finished, "resolved", True, who="bob")
    harness.score(finished, "resolved", False, comment="Paid too much.", who="ann", at="2.1")
    diagnosis = harness.why(finished)
    [finding] = diagnosis.findings
    assert (diagnosis.healthy, diagnosis.judged, finding.step) == (False, True, "2")
    assert finding.summary == "The run failed the score resolved: Paid too much."
    assert harness.connect().sql("SELECT cause FROM findings").fetchall() == [("failed_score",)]
    harness.score(finished, "resolved", True, who="ann")
    assert harness.why(finished).healthy


def test_what_ended_the_run_comes_before_its_failed_score():
    failed = run(Fault(401))
    harness.score(failed, "resolved", False)
    assert [cause for _, cause, _ in found(failed)] == ["provider_error", "failed_score"]


def test_an_honest_answer_after_a_failed_call_is_no_error_once_it_has_passed():
    honest = run(NOWHERE, "I could not find that city.")
    assert found(honest)[0] == ("error", "unsupported_answer", "get_weather")
    later = agent("Goodbye.").run("Thanks.", after=honest)
    harness.score(later, "resolved", True)
    assert harness.why(honest).healthy and harness.why(later, whole=True).healthy
    harness.score(honest, "resolved", True)
    assert found(honest)[0] == ("note", "unsupported_answer", "get_weather")


def test_a_wrong_argument_is_named_with_its_turn_and_step():
    passing = trial(True, [RIGHT])
    failing = trial(False, [call("get_order", order=8)], [LOOK, WRONG], [])
    finding, score = harness.why(failing).findings
    assert (finding.cause, finding.subject, finding.turn, finding.step) == ("unlike_passing", "refund", 2, "2")
    assert finding.evidence == [
        "This trial, in turn 2, step 2: refund(order=7, amount=50)",
        f"Passing run {passing.id}, in turn 1, step 1: refund(order=7, amount=5)",
        "amount: 50 here, 5 when passing",
    ]
    assert harness.load(finding.run_id).tool_calls[1].input["amount"] == 50
    assert (score.cause, score.turn) == ("failed_score", 3)


TOO_MUCH, AS_FLOAT = call("refund", order=7, amount=500), call("refund", amount=5.0, order=7)
SORRY, APOLOGY = call("email", text="Sorry!"), call("email", text="We apologise.")


@pytest.mark.parametrize(
    ("passing", "failing", "summary"),
    [
        ([[RIGHT]], [LOOK], "left out a call to refund that the passing trial made."),
        ([[RIGHT]], [TOO_MUCH], "failed in a call to refund that the passing trial made."),
        ([[RIGHT]], [RIGHT, RIGHT], "made a call to refund that the passing trial did not make."),
        ([[SORRY], [APOLOGY]], [], "left out a call to email that the 2 passing trials made."),
        ([[RIGHT]], [TOO_MUCH, LOOK, AS_FLOAT], None),
        ([[RIGHT, SORRY]], [SORRY, RIGHT], None),
        ([[RIGHT], [RIGHT, SORRY]], [RIGHT], None),
        ([[RIGHT], [RIGHT, SORRY]], [RIGHT, SORRY], None),
    ],
    ids=["missing", "refused", "twice", "free text", "got over", "order", "optional", "allowed"],
)
def test_only_what_the_trials_changed_is_compared(passing, failing, summary):
    for calls in passing:
        trial(True, calls)
    unlike = [each for each in harness.why(trial(False, failing)).findings if each.cause == "unlike_passing"]
    assert [each.summary for each in unlike] == ([f"The model {summary}"] if summary else [])


def test_a_trial_is_not_compared_with_another_case_a_fork_or_one_that_passed_another_score():
    trial(True, [RIGHT], case="early", hash="b")
    trial(True, [RIGHT], hash="edited")
    trial(True, [RIGHT], suite="other", hash="a")
    harness.score(trial(None, [RIGHT], hash="a"), "polite", True)
    failing = trial(False, [WRONG], hash="a")
    harness.score(agent(RIGHT, "Done.", tools=[get_order, refund, email]).fork(failing, 1), "resolved", True)
    assert found(failing) == [FAILED]


@pytest.mark.parametrize("passed", [True, False])
def test_a_reviewers_verdict_that_no_other_trial_has_keeps_the_comparison(cli, passed):
    trial(True, [RIGHT])
    failing = trial(passed, [WRONG])
    harness.score(failing, "review", False, who="ann")
    assert found(failing)[0] == ("error", "unlike_passing", "refund")
    assert json.loads(cli("why", "--all", "--format", "json").stdout)[0]["cause"] == "unlike_passing"


def test_missing_calls_come_before_another_wording_and_point_at_the_last_work():
    trial(True, [SORRY], [RIGHT, call("refund", order=8)], [])
    missing, wording, score = harness.why(trial(False, [APOLOGY], [LOOK], [])).findings
    assert (missing.subject, missing.occurrences, missing.turn, missing.step) == ("refund", 2, 2, "2")
    assert [line.rpartition(": ")[2] for line in missing.evidence] == ["refund(order=7, amount=5)", "refund(order=8)"]
    assert (wording.subject, wording.turn, score.cause) == ("email", 1, "failed_score")


def test_a_call_that_was_made_wrongly_is_not_missing_too():
    for calls in ([RIGHT, SORRY], [APOLOGY, RIGHT]):
        trial(True, calls)
    assert [each.summary for each in harness.why(trial(False, [WRONG, SORRY])).findings[:-1]] == [
        "The model called refund with other arguments than the 2 passing trials: amount."
    ]


def test_where_it_finds_nothing_it_says_why_and_does_not_blame_the_goodbye(cli):
    alone = run("Done.")
    harness.score(alone, "resolved", False)
    assert "no tag eval.case" in harness.why(alone).comparison
    failing = trial(False, [RIGHT], [])
    assert "no other trial of its case has passed" in harness.why(failing).comparison
    assert harness.why(trial(True, [RIGHT])).comparison is None
    shown = cli("why", failing.id).stdout
    assert "compared with 1 passing trial" in shown and "Error in turn 2: failed_score" in shown
    assert "Anything else?" not in shown.partition("failed_score")[2]


def test_a_fork_of_a_later_turn_has_the_earlier_turns_calls_in_its_history():
    right = trial(True, [RIGHT], [])
    forked = agent("Bye.", tools=[get_order, refund, email]).fork(right, 1)
    assert found(forked, against=right) == []


def test_against_needs_no_case_and_no_score_and_read_only_names_unmarked_tools(cli):
    def get_price(order: int) -> str:
        """Look a price up."""
        return "$5"

    right = run(RIGHT, "Done.", tools=[get_price, refund])
    wrong = run(call("get_price", order=7), WRONG, "Done.", tools=[get_price, refund])
    finding, _ = harness.why(wrong, against=right).findings
    assert (finding.severity, finding.subject) == ("warning", "get_price")
    assert "--read-only" in finding.evidence[-1]
    shown = cli("why", wrong.id, "--against", right.id, "--read-only", "search_*, get_*", "--format", "json")
    [finding] = json.loads(shown.stdout)["findings"]
    assert finding["subject"] == "refund"
    assert cli(*shlex.split(finding["suggestions"][1]["command"])[1:]).stdout.startswith("The runs part at step 1")
    with pytest.raises(SetupError, match="same conversation"):
        harness.why(wrong, against=wrong)


def test_a_sub_agent_is_judged_by_its_calls_and_not_by_its_task():
    def delegate(passed, task, made):
        clerk = agent(made, "Done.", name="clerk", tools=[refund])
        return trial(passed, [call("clerk", task=task)], tools=[get_order, clerk.as_tool()])

    delegate(True, "Refund it", RIGHT)
    finding = harness.why(delegate(False, "Pay it back", WRONG)).findings[0]
    assert (finding.subject, finding.step, finding.agent) == ("refund", "1.1.1", "clerk")


def test_why_all_groups_wrong_answers_by_tool_or_else_by_score(cli):
    trial(True, [TOO_MUCH], [RIGHT])
    for calls in ([WRONG], [], [RIGHT, SORRY], [RIGHT]):
        trial(False, calls, [])
    trial(False, [WRONG], case="never passed")
    groups = json.loads(cli("why", "--all", "--format", "json").stdout)
    assert [(group["cause"], group["subject"], group["runs"]) for group in groups] == [
        ("failed_score", "resolved", 2),
        ("unlike_passing", "refund", 2),
        ("unlike_passing", "email", 1),
    ]
