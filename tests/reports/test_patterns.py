import json
import time

import pytest

import harness
from harness import Agent
from harness.testing import ScriptedModel, call

DAY = 86_400


def get_order(order: str) -> str:
    """Look an order up."""
    return "Paid"


def refund(order: str) -> str:
    """Pay an order back."""
    return REPLIES.pop() if REPLIES else "Done"


REPLIES = []
LOOK, REFUND = call("get_order", order="A-7"), call("refund", order="ZFAKEY")


def talk(*turns, **tags):
    """Each turn is a list of calls. Returns the turns' runs."""
    runs = []
    for calls in turns:
        agent = Agent(ScriptedModel([*calls, "Anything else?"]), name="desk", tools=[get_order, refund])
        runs.append(agent.run("Help.", after=runs[-1] if runs else None, tags=tags))
    return runs


def report(cli, *words):
    result = cli("patterns", *words, "--format", "json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refunds_fail():
    """Seven conversations refund twice, over two turns, and fail. Of nine others, one fails. Returns the former."""
    failing = [talk([LOOK, REFUND], [REFUND], ticket=str(n), resolved="no", desk="<b>\x1b[2J") for n in range(7)]
    for number, turns in enumerate([*failing, *(talk([LOOK], resolved="yes") for _ in range(9))]):
        harness.score(turns[-1], "resolved", number > 7)
        harness.score(turns[-1], "tone", 0.2 if number < 7 else 0.9)
    return failing


def test_it_counts_conversations_and_folds_what_covers_the_same_ones(cli):
    failing = refunds_fail()
    talk([REFUND])  # not scored
    harness.score(Agent(ScriptedModel(["Done."]), tools=[get_order, refund]).fork(failing[0][0], 3), "resolved", True)

    found = report(cli, "resolved")
    [pattern] = found["patterns"]
    assert (found["conversations"], found["failed"]) == (16, 8)
    assert pattern == {
        "kind": "called",
        "subject": "refund",
        "detail": "",
        "failed": 7,
        "total": 7,
        "failed_without": 1,
        "total_without": 9,
        "p": pytest.approx(8 / 11440),
        "examples": [turns[0].id for turns in failing[:-4:-1]],
        "also": [
            {"kind": "called_again", "subject": "refund", "detail": ""},
            {"kind": "tag", "subject": "desk=<b>\x1b[2J", "detail": ""},
        ],
    }
    shown = cli("patterns", "resolved").stdout
    assert "7 of 7 (100%)" in shown and "1 of 9 (11%)" in shown and "\x1b" not in shown

    assert report(cli, "tone<0.5")["patterns"][0]["failed_without"] == 0
    assert "say what fails" in cli("patterns", "tone").stdout
    assert "needs both failures and passes" in cli("patterns", "resolved", "--tag", "resolved=no").stdout
    for wrong, advice in [("resolvd", "The scores are"), ("resolved=true", "tone<0.5"), ("<1", "Name a score")]:
        result = cli("patterns", wrong)
        assert (result.exit_code, advice in result.stderr) == (2, True)


def test_errors_are_grouped_without_their_ids_and_numbers(cli):
    assert "No conversation matches." in cli("patterns").stdout
    talk([REFUND])
    assert "No tool gave an error in 1 conversation." in cli("patterns").stdout
    for reply in (
        "Error: order ZFAKEY of ann.lee@example.com is $1,200.50 short since 2026-03-01T09:30.",
        "Error: order 4f1c-77ab of mia_li_3668 is $5 short since 1/2/26.",
        'Traceback (most recent call last):\n  File "desk.py", line 9\nKeyError: 12\n',
    ):
        REPLIES.extend([reply] * 2)
        talk([REFUND], [REFUND])
    found = [(e["subject"], e["detail"], e["failed"], e["total"], e["trend"]) for e in report(cli)["patterns"]]
    assert found == [
        ("refund", "Error: order # of # is $# short since #.", 2, 4, None),
        ("refund", "KeyError: #", 1, 4, None),
    ]


def test_an_error_grows_by_its_share_of_conversations_and_not_with_traffic(cli, monkeypatch):
    now = time.time
    weeks = {20: {"steady": 5, "rising": 1, None: 6}, 0: {"steady": 10, "rising": 13, "fresh": 1}}
    for days_ago, errors in weeks.items():
        monkeypatch.setattr(time, "time", lambda back=days_ago * DAY: now() - back)
        for error in (error for error, times in errors.items() for _ in range(times)):
            REPLIES.append(f"Error: {error}" if error else "Done")
            talk([REFUND])
    assert [(each["detail"], each["this_week"], each["trend"]) for each in report(cli)["patterns"]] == [
        ("Error: rising", 13, "growing"),
        ("Error: fresh", 1, "new"),
        ("Error: steady", 10, None),
    ]
    assert "nothing counts as new" in cli("patterns", "--until", "15d").stdout
