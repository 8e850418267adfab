"""Cassettes that release 0762a95 made with a scripted model, known faults included. Add to them, and never edit one.

People keep such cassettes, so each must replay as it was recorded, whatever the loop would decide today.
Where a server bends the format, a loopback server sent hand-made bytes.
"""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

import harness
from harness import Agent
from harness.cassette.loop_versions import RULES, LoopRules
from harness.events import Unknown
from harness.runtime.overrides import with_changes
from tests.cassette.released_agents import ENVIRONMENT, agents

RELEASED = Path(__file__).parent / "frozen" / "0762a95"
AGENTS = agents()

ANSWERED, WAITING = ("completed", "answered"), ("waiting", "approval")

# The start of the file's SHA-256, then the status and reason of each run in it.
CASSETTES = {
    "approval-waiting": ("05c168d5c32f", WAITING),
    "approval-approved": ("00bfcb399a76", ANSWERED),
    "approval-denied": ("26b290414328", ANSWERED),
    "approval-at-once": ("470ec1b9fb96", ANSWERED),
    "approval-two-waiting": ("e7e302f25380", WAITING),
    "approval-two-approved": ("7503fc69f9bd", ANSWERED),
    "approval-one-of-two": ("8dd366752760", WAITING),
    "approval-given-twice": ("80cde7501ac0", ANSWERED),
    "approval-sub-agent-waiting": ("3a48c68514fb", WAITING),
    "approval-sub-agent-approved": ("587bb75b6b9d", ANSWERED),
    "approval-passed-over": ("e103af41a3fc", WAITING, ANSWERED),
    "approval-passed-over-then-approved": ("f7df366e7618", ANSWERED, ANSWERED),
    "approval-without-deps": ("1fa6ef61fa60", ANSWERED),
    "approval-masked-waiting": ("23cb985f9641", WAITING),
    "approval-masked-approved": ("c5d1fb035396", ANSWERED),
    "approval-masked-at-once": ("3b69205cdbce", ANSWERED),
    "mask-system": ("8337e7da87f9", ANSWERED),
    "mask-prompt": ("d2080f60516f", ANSWERED),
    "mask-tool-output": ("1fd759515b38", ANSWERED),
    "mask-tool-error": ("fdf8e7216c5b", ANSWERED),
    "mask-typed-answer": ("76169103306e", ANSWERED),
    "mask-function": ("334c92c44f12", ANSWERED),
    "mask-key-pattern": ("6158f2278ea8", ANSWERED),
    "mask-environment": ("ad30e48f25b7", ANSWERED),
    "mask-conversation": ("d32dee13f2aa", ANSWERED, ANSWERED),
    "mask-needless-url": ("4a283ef6c123", ANSWERED),
    "mask-needless-variables": ("5d3d0815c013", ANSWERED),
    "mask-missed-after-newline": ("4f311bdeba6f", ANSWERED),
    "mask-missed-in-arguments": ("da0a871ab8b0", ANSWERED),
    "mask-missed-password": ("0bfeb0951c94", ANSWERED),
    "mask-missed-cut-pem": ("c5a9a8a4a1d2", ANSWERED),
    "conversation": ("5856f06cd0fe", ANSWERED, ANSWERED, ANSWERED),
    "conversation-branched": ("5bb67d831c81", ANSWERED, ANSWERED, ANSWERED),
    "conversation-from-history": ("05c9a413ec18", ANSWERED),
    "conversation-to-openai": ("5bea7e2cc6b6", ANSWERED, ANSWERED, ANSWERED),
    "conversation-foreign-call-id": ("d7efc36403ec", ANSWERED, ANSWERED),
    "conversation-container": ("9e586141e311", ANSWERED, ANSWERED),
    "fork-foreign-call-id": ("3ec5878cce4a", ANSWERED),
    "fork-to-deepseek": ("69253207e9ab", ANSWERED),
    "text-protocol": ("0fccff5c30c0", ANSWERED),
    "text-protocol-anthropic": ("7dd3cde02826", ANSWERED),
    "text-protocol-thinking": ("7d3fd7260a7e", ANSWERED),
    "text-protocol-corrected": ("1d370c7a7c3a", ANSWERED),
    "text-protocol-format-errors": ("75901fef3d30", ("stopped", "format_errors")),
    "summary-empty": ("309658823dfd", ANSWERED),
    "summary-cut-off": ("c4f1bb274976", ANSWERED),
    "summary-without-params": ("29414c92dafd", ANSWERED),
    "stream-closed": ("456fa1e21662", ("interrupted", "cancelled")),
    "stream-closed-openai": ("0494563f0a5c", ("interrupted", "cancelled")),
    "stream-ended-early": ("279fffbfb7e1", ANSWERED),
    "stream-three-chunk-call": ("7baa843ded1b", ANSWERED),
    "stream-channel-field": ("8babe406039b", ANSWERED),
    "usage-thinking-in-total": ("1b1a150d0914", ANSWERED),
    "usage-stated-cost": ("6703a90d56b8", ANSWERED),
    "error-overflow-wording": ("88a7aff8010b", ("failed", "provider_error")),
    "error-cause-in-metadata": ("41e13c56dc49", ("failed", "provider_error")),
    "error-spend-limit": ("f79ca8ada054", ("failed", "provider_error")),
    "limit-raised-on-resume": ("63d94f82b025", ANSWERED),
    "limit-not-lowered-on-resume": ("cb4dc6e2799c", ANSWERED),
    "limit-daily-cap": ("bf82fdb11143", ("stopped", "daily_usd")),
    "limit-max-tokens-openai": ("14dfd03e8712", ("stopped", "max_tokens")),
    "killed-in-tool": ("786e185e2e3e", ("interrupted", "killed")),
    "killed-in-model-call": ("bea33dd2d334", ("interrupted", "killed")),
    "killed-then-resumed": ("6163cc7bc56c", ANSWERED),
    "clock-steps-back": ("0e0d20f0ed9e", ANSWERED),
    "tool-list-as-string": ("811a74c65381", ("stopped", "tool_errors")),
    "tool-any-of-schema": ("9a8a0df30330", ANSWERED),
    "tool-strict-default": ("a01edc4f9a79", ANSWERED),
    "tool-returns-repr": ("ace113e7717f", ANSWERED),
    "tool-returns-dict": ("73d229abc543", ANSWERED),
    "tool-misnamed-attachment": ("41ac000b8fc0", ANSWERED),
    "tool-empty-error": ("fd83ccab652a", ANSWERED),
    "prompt-misnamed-attachment": ("e21b9e42dd9f", ANSWERED),
    "answer-draft-in-thinking": ("894e3569ae1a", ANSWERED),
    "answer-after-thinking": ("c41522fc85a0", ANSWERED),
    "nudge-pending-server-tool": ("1a7a1c1cb38a", ANSWERED),
    "params-sent-to-another-provider": ("c256864dbea8", ANSWERED),
    "params-temperature": ("0d66aaf7fff6", ANSWERED),
    "params-thinking-budget": ("77db18b99429", ANSWERED),
    "params-five-cache-markers": ("06f160a869ac", ANSWERED),
}

# Their recorded tool results show a fault, so a later release may rightly give other results.
FAULTY_RESULTS = {
    "approval-masked-approved",
    "approval-without-deps",
    "mask-missed-cut-pem",
    "tool-empty-error",
    "tool-list-as-string",
    "tool-misnamed-attachment",
    "tool-returns-repr",
}


def path_of(name):
    return RELEASED / f"{name}.jsonl"


def runs_in(name):
    """Each run's reference, the agent that made it, and its status and reason."""
    endings, made_by = CASSETTES[name][1:], AGENTS[name]
    for index, ending in enumerate(endings):
        yield f"{path_of(name)}#{index + 1}", made_by[index] if isinstance(made_by, list) else made_by, ending


def lines_of(name, run):
    """The run's events as plain JSON, so that they do not depend on today's reader."""
    lines = map(json.loads, path_of(name).read_bytes().splitlines())
    return [line for line in lines if line.get("run_id") == run.id]


def assert_as_recorded(name, replayed, reference, ending):
    stored = harness.load(reference)
    assert (replayed.id, replayed.status, replayed.reason) == (stored.id, *ending)
    if (last := lines_of(name, stored)[-1])["type"] == "run_ended":  # a killed run has no such line
        output = replayed.output.model_dump() if hasattr(replayed.output, "model_dump") else replayed.output
        assert output == stored.output == last.get("output")
        assert replayed.messages == stored.messages


@pytest.fixture
def recorded_environment(monkeypatch):
    for variable, value in ENVIRONMENT.items():
        monkeypatch.setenv(variable, value)


def test_every_file_is_listed():
    assert {path.stem for path in RELEASED.iterdir()} == CASSETTES.keys() == AGENTS.keys()


@pytest.mark.parametrize("name", CASSETTES)
def test_it_is_unchanged_and_opens_whole(name):
    content = path_of(name).read_bytes()
    assert hashlib.sha256(content).hexdigest().startswith(CASSETTES[name][0])

    events = 0
    for reference, _, ending in runs_in(name):
        run = harness.load(reference)
        assert (run.status, run.reason) == ending
        assert [event.type for event in run.events] == [line["type"] for line in lines_of(name, run)]
        assert not any(isinstance(event, Unknown) for event in run.events)
        events += len(run.events)
    assert events == len(content.splitlines()) - 1


@pytest.mark.parametrize("name", CASSETTES)
def test_it_replays_from_the_cassette_alone(name):
    for reference, _, ending in runs_in(name):
        assert_as_recorded(name, harness.replay_run(reference), reference, ending)


@pytest.mark.parametrize("name", CASSETTES)
def test_it_replays_with_the_agent_that_made_it(name, recorded_environment):
    for reference, agent, ending in runs_in(name):
        assert_as_recorded(name, agent.replay(reference), reference, ending)
        if name not in FAULTY_RESULTS:
            assert_as_recorded(name, agent.replay(reference, live_tools=True), reference, ending)


@pytest.mark.parametrize(
    ("name", "refunds"),
    [
        ("approval-waiting", ["Refunded $5."]),
        ("approval-two-waiting", ["Refunded $5.", "Refunded $7."]),
        ("approval-one-of-two", ["Refunded $5.", "Refunded $7."]),
        ("approval-sub-agent-waiting", ["Refunded $5."]),
    ],
)
def test_a_waiting_run_can_still_be_approved(name, refunds, tmp_path):
    agent, copy = agents(lambda body: "Done.")[name], shutil.copy(path_of(name), tmp_path)

    run = agent.resume(harness.load(copy), approve=True)

    outputs = [event.result.output for event in run.events if event.type == "tool_finished"]
    assert (run.status, run.output) == ("completed", "Done.")
    assert sorted(output for output in outputs if output.startswith("Refunded")) == refunds
    assert agent.replay(copy).output == "Done."


def test_a_run_under_another_model_replays_with_the_settings_that_it_sent(cli, tmp_path):
    (source := tmp_path / "tuned.py").write_text("from harness import Agent\nagent = Agent(params={'top_k': 1})")
    cassette = path_of("params-sent-to-another-provider")

    result = cli("replay", cassette, "--agent", f"{source}:agent", "--model", "openai:m")

    assert result.exit_code == 0, result.output


def test_they_are_imported_and_indexed(cli):
    assert cli("import", RELEASED).exit_code == 0

    with harness.connect() as database:
        indexed = database.sql("SELECT run_id, status, reason FROM runs").fetchall()

    recorded = [(harness.load(reference).id, *ending) for name in CASSETTES for reference, _, ending in runs_in(name)]
    assert sorted(indexed) == sorted(recorded)


def replays_under_another_model(name):
    with_changes(Agent(params={"top_k": 1}), {"model": "openai:m"}).replay(path_of(name))


def is_not_continued_with_masked_text(name):
    with pytest.raises(harness.SetupError, match="mask"):
        Agent("test").run("And then?", after=path_of(name))


def replays_with_its_agent(name):
    test_it_replays_with_the_agent_that_made_it(name, None)


ODD_REPLIES = {  # as release 9ccd37e read them
    "aborted": ("insufficient_system_resource", "Half"),
    "apply-patch": ("provider_error", None),
    "commentary": ("answered", "I will look."),
    "continuation": ("continuation", "One, t"),
    "empty-stop": ("answered", ""),
    "malformed-call": ("schema_enforcement_failed", None),
}


@pytest.mark.parametrize("name", ODD_REPLIES)
def test_a_reply_that_is_read_otherwise_today_replays_as_it_did(name):
    run = harness.replay_run(RELEASED.with_name("9ccd37e-replies") / f"{name}.jsonl")
    assert (run.reason, run.output) == ODD_REPLIES[name]


NEEDED_BY = {
    "interprets_replies": (test_a_reply_that_is_read_otherwise_today_replays_as_it_did, "commentary"),
    "cleans_replies": (replays_with_its_agent, "answer-after-thinking"),
    "takes_last_json": (replays_with_its_agent, "answer-draft-in-thinking"),
    "checks_summaries": (replays_with_its_agent, "summary-empty"),
    "drops_foreign_settings": (replays_under_another_model, "params-sent-to-another-provider"),
    "notes_masks": (is_not_continued_with_masked_text, "mask-prompt"),
}


@pytest.mark.parametrize("rule", LoopRules._fields)
def test_each_old_rule_is_needed_by_a_cassette_of_that_release(rule, monkeypatch):
    check, name = NEEDED_BY[rule]
    check(name)

    for version, rules in RULES.items():
        monkeypatch.setitem(RULES, version, rules._replace(**{rule: True}))
    with pytest.raises((harness.Divergence, AssertionError, pytest.fail.Exception)):
        check(name)
