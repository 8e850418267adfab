"""GPT-4o's recorded conversations at tau-bench's airline desk, with the rewards that its authors gave them."""

import json
import random
import sys
from pathlib import Path

import pytest

import harness
from harness import Agent, Limits, Tool
from harness.analysis.significance import overrepresented
from harness.reports.patterns.report import patterns
from harness.store.filters import RunFilter
from harness.testing import ScriptedModel, call

FOLDER = Path(__file__).parents[3] / "shared" / "airline"


@pytest.fixture
def airline(monkeypatch):
    if not FOLDER.is_dir():
        pytest.skip("../shared/airline is absent")
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return __import__("airline")


def recorded_tools(airline, conversations):
    """They give the recorded results in order, which spares each conversation a database."""
    results = (m["content"] for each in conversations for m in each["messages"] if m["role"] == "tool")
    return [
        Tool(
            lambda **_: next(results),
            name=s["name"],
            description=s["description"],
            schema=s["parameters"],
            read_only=s["name"] not in airline.WRITES,
        )
        for s in airline.SCHEMAS
    ]


def drive(conversation, tools):
    """Through the loop, a run for each user message. Returns the last."""
    system, *messages = conversation["messages"]
    replies = [
        [call(c["function"]["name"], **json.loads(c["function"]["arguments"])) for c in m.get("tool_calls") or ()]
        or m["content"]
        for m in messages
        if m["role"] == "assistant"
    ]
    limits = Limits(steps=None, tool_errors=None, repeats=None)
    desk = Agent(ScriptedModel([*replies, "Goodbye."]), system=system["content"], tools=tools, limits=limits)
    last = None
    for message in messages[:-1]:
        if message["role"] == "user":
            last = desk.run(message["content"], after=last, tags={"eval.case": str(conversation["task"])})
    harness.score(last, "reward", conversation["reward"] == 1)
    return last


def wrong_or_missing_writes(airline, conversation):
    """By the task's right actions, which `why` never sees."""
    messages = conversation["messages"]
    made = [
        (c["function"]["name"], json.loads(c["function"]["arguments"]))
        for number, message in enumerate(messages)
        for position, c in enumerate(message.get("tool_calls") or (), 1)
        if not messages[number + position]["content"].startswith("Error")
    ]
    right = [(action["name"], action["kwargs"]) for action in conversation["right_actions"]]
    return {
        name for name, arguments in made + right if ((name, arguments) in made) != ((name, arguments) in right)
    } & airline.WRITES


def test_why_finds_the_wrong_write_and_turns_the_failures_into_a_few_causes(airline, cli):
    conversations = airline.conversations()
    tools = recorded_tools(airline, conversations)
    runs = [drive(each, tools) for each in conversations]
    passable = {each["task"] for each in conversations if each["reward"]}
    named, blameless = [], []
    for conversation, run in zip(conversations, runs, strict=True):
        if conversation["task"] in passable and not conversation["reward"]:
            diagnosis = harness.why(run)
            assert not diagnosis.healthy
            blamed = [each.subject for each in diagnosis.findings if each.cause == "unlike_passing"]
            if wrong := wrong_or_missing_writes(airline, conversation):
                named.append(wrong <= set(blamed) and blamed[0] in wrong)
            else:
                blameless.append(not blamed)
    assert (len(named), sum(named), blameless) == (38, 38, [True] * 4)

    counts = harness.connect().sql("SELECT count_if(is_text_error), count_if(is_error) FROM tool_calls").fetchall()
    assert counts == [(64, 0)]
    groups = json.loads(cli("why", "--all", "--format", "json").stdout)
    wrong = [group["runs"] for group in groups if group["cause"] in ("unlike_passing", "failed_score")]
    assert (sum(wrong), len(wrong)) == (82, 6)
    check_patterns()


def check_patterns():
    with harness.connect() as db:
        report = patterns(db, "reward", RunFilter())
        having = db.sql("SELECT list(number) FROM features GROUP BY kind, subject, detail ORDER BY ALL").fetchall()
    first = report.patterns[0]
    assert (report.failed, first.kind, first.subject) == (82, "called", "book_reservation")
    assert (first.failed, first.total) == (21, 22)

    def finds_any(failed):
        counts = {feature: (len(failed.intersection(each)), len(each)) for feature, (each,) in enumerate(having)}
        return bool(overrepresented(counts, 82, 140))

    shuffled = random.Random(0)
    false_alarms = sum(finds_any(set(shuffled.sample(range(1, 141), 82))) for _ in range(1000))
    print(f"{len(report.patterns)} patterns, and any in {false_alarms} of 1,000 shuffles")
    assert false_alarms <= 50
