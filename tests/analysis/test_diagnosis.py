import asyncio
import json
import subprocess

import pytest

import harness
from harness import Limits, ToolError, tool
from harness.analysis.diagnosis import findings
from harness.analysis.diagnosis.commands import Commands
from harness.cassette.locate import locate
from harness.testing import Fault, Reply, call
from harness.traffic.importing import Importer
from tests.analysis.sample import (
    AUSTIN,
    NOWHERE,
    TAIPEI,
    agent,
    billed,
    get_weather,
    kill_after,
    planner_run,
    reading_run,
    run,
)


def found(finished):
    return [(each.severity, each.cause, each.step) for each in harness.why(finished).findings]


def first(finished):
    return harness.why(finished).findings[0]


def commands(finding):
    return [each.command for each in finding.suggestions]


@pytest.mark.parametrize("api", ["anthropic", "openai", "openai-responses", "gemini"])
def test_a_healthy_run_has_no_findings(api):
    diagnosis = harness.why(run([AUSTIN, TAIPEI], "A hat.", api=api))
    assert (diagnosis.healthy, diagnosis.findings) == (True, [])


def test_sub_agents_and_the_text_protocol_are_no_fault():
    action = json.dumps({"action": "get_weather", "args": {"city": "Austin"}})
    assert found(planner_run()) == []
    assert found(run(action, '{"action": "final_answer", "answer": "A hat."}', protocol="text")) == []


def test_a_failing_tool_comes_before_the_limit_that_it_tripped():
    failed = run(AUSTIN, NOWHERE, NOWHERE, [NOWHERE, call("read_page")])
    assert found(failed) == [
        ("error", "tool_error", "2"),
        ("error", "limit", "4"),
        ("warning", "invalid_arguments", "4"),
    ]
    finding = first(failed)
    assert (finding.subject, finding.occurrences) == ("get_weather", 3)
    assert "in get_weather" in finding.evidence[1] and "KeyError: 'Nowhere'" in finding.evidence[1]
    assert commands(finding) == [
        f"harness replay {failed.id} --agent AGENT --live-tools get_weather --pdb",
        f"harness fork {failed.id} --at 2 --agent AGENT",
        f"harness fork {failed.id} --at 3 --agent AGENT --result 2.1=TEXT",
    ]


def test_an_error_that_the_model_got_over_leaves_the_run_healthy():
    recovered = run(NOWHERE, AUSTIN, "A hat.")
    assert found(recovered) == [("note", "tool_error", "1")]
    assert harness.why(recovered).healthy


def test_a_parallel_call_that_worked_is_no_recovery():
    assert found(run([NOWHERE, AUSTIN], "A hat.")) == [("warning", "tool_error", "1")]


def test_a_fatal_tool_error():
    def pay() -> str:
        """Pay."""
        raise ToolError("The card is blocked.", kind="card", fatal=True)

    assert found(run(call("pay"), tools=[pay])) == [("error", "tool_error", "1")]


def test_an_unknown_tool_is_told_with_the_known_ones():
    finding = first(run(call("get_wether"), AUSTIN, "A hat."))
    assert (finding.cause, finding.evidence[-1]) == ("unknown_tool", "Its tools: get_weather, read_page.")


def test_an_answer_after_only_failed_calls():
    assert found(run(NOWHERE, "It is sunny.")) == [("error", "unsupported_answer", "1"), ("warning", "tool_error", "1")]


def test_repeated_calls():
    assert found(run(TAIPEI, AUSTIN, AUSTIN, AUSTIN)) == [("error", "repeated_call", "2"), ("error", "limit", "4")]


def test_the_same_call_much_later_or_in_one_turn_is_no_loop():
    pages = [call("read_page", number=number) for number in range(7)]
    assert found(run([AUSTIN, AUSTIN], *pages, AUSTIN, "A hat.")) == []


def test_a_reply_that_was_cut_off():
    cut = run(AUSTIN, Reply("Wear a", stop="max_tokens"), params={"max_tokens": 2})
    assert found(cut) == [("error", "cut_off", "2")]
    assert first(cut).summary == "The reply was cut off at max_tokens=2."


def test_a_call_that_was_cut_off_is_one_finding():
    cut = run(Reply(AUSTIN, stop="max_tokens"), TAIPEI, "A hat.")
    assert found(cut) == [("warning", "cut_off", "1")]
    assert first(cut).summary.endswith("inside a call to get_weather.")


def test_a_result_that_was_cut():
    assert ("note", "result_cut", "1") in found(reading_run(1, size=1_000_000))


@pytest.mark.parametrize("api", ["anthropic", "openai", "openai-responses", "gemini"])
def test_a_refusal(api):
    assert found(run(Reply("I cannot.", stop="refusal"), api=api)) == [("error", "refusal", "1")]


def test_an_empty_answer():
    assert found(run(AUSTIN, Reply())) == [("warning", "empty_answer", "2")]


def test_provider_errors_are_a_note_once_a_retry_has_worked():
    assert found(run(Fault(529), "A hat.")) == [("note", "provider_error", "1")]
    refused = run(AUSTIN, Fault(401, "invalid x-api-key"))
    assert found(refused) == [("error", "provider_error", "2")]
    assert first(refused).evidence == ["HTTP 401: invalid x-api-key", "Check the API key."]


def test_growth_names_the_largest_result():
    big = Reply("Done.", usage={"input_tokens": 60_000, "output_tokens": 1})
    grown = run(billed(AUSTIN), billed(call("read_page", number=1, size=9000)), big)
    assert found(grown) == [("note", "context_growth", "3")]
    assert first(grown).evidence[0] == "read_page(number=1, size=9000) added 9,008 characters at step 2."


def test_overflow():
    assert found(run("Never said.", prompt="word " * 5000, window=1000)) == [("error", "context_overflow", "1")]
    assert found(run(Reply("So", stop="model_context_window_exceeded"))) == [("error", "context_overflow", "1")]


def test_compaction_names_what_it_dropped_and_what_was_missed():
    pages = [call("read_page", number=number, size=2000) for number in (*range(1, 16), 1)]
    finding = first(run(*pages, "The end.", context_window=6000, limits=Limits(steps=None)))
    assert (finding.severity, finding.cause) == ("warning", "compaction")
    assert finding.evidence[1].startswith("Dropped: read_page(number=1, size=2000), read_page(number=2, size=2000)")
    assert finding.evidence[2] == "Asked for again: read_page(number=1, size=2000)."


def test_a_model_too_weak_for_the_text_protocol():
    weak = run("Sure!", "Let me see.", "{action: x}", protocol="text")
    assert found(weak)[0] == ("error", "text_protocol", "1")
    assert "too weak" in first(weak).summary and first(weak).evidence[0] == "It wrote: Sure!"


def test_rejected_answers():
    assert found(run("a", "b", "c", check=lambda _: "Say more."))[0] == ("error", "answer_rejected", "1")


@pytest.mark.parametrize(
    ("limits", "option"),
    [(Limits(steps=1), "--steps 2"), (Limits(cost_usd=0.001), "--cost-usd 0.009"), (Limits(tokens=5), "--tokens 2200")],
)
def test_a_limit_comes_with_one_that_is_high_enough_to_go_on(limits, option):
    stopped = run(billed(AUSTIN), limits=limits)
    assert found(stopped) == [("error", "limit", "1")]
    assert commands(first(stopped))[0] == f"harness resume {stopped.id} --agent AGENT {option}"


def test_a_limit_is_a_note_once_the_run_was_resumed():
    stylist = agent(AUSTIN, "A hat.", limits=Limits(steps=1))
    assert found(stylist.resume(stylist.run("Hi"), limits=Limits(steps=2))) == [("note", "limit", "1")]


def test_a_fault_inside_a_sub_agent_has_its_path_and_name():
    scout = agent(TAIPEI, Reply("It", stop="max_tokens"), name="scout")
    parent = run([AUSTIN, call("scout", task="Go")], "A hat.", tools=[get_weather, scout.as_tool()])
    assert [(each.cause, each.step, each.agent) for each in harness.why(parent).findings] == [
        ("sub_agent_stopped", "1", "stylist"),
        ("cut_off", "1.2.2", "scout"),
    ]


def test_a_fork_is_judged_by_its_own_end():
    failed = run(AUSTIN, Fault(401))
    assert found(agent("A hat.").fork(failed, 2)) == []


def test_waiting_for_approval_and_denial():
    stylist = agent(AUSTIN, "I may not look.", tools=[tool(get_weather, approval=True)])
    waiting = stylist.run("Hi")
    assert found(waiting) == [("error", "approval", "1")]
    assert commands(first(waiting))[0].endswith("--approve --call 1.1")
    assert found(stylist.resume(waiting, approve=False)) == [("note", "denied", "1")]


def test_a_sub_agent_that_waits_is_no_failed_tool():
    scout = agent(AUSTIN, "Sunny.", name="scout", tools=[tool(get_weather, approval=True)])
    planner = agent(call("scout", task="Go"), "A hat.", tools=[scout.as_tool()])
    waiting = planner.run("Hi")
    assert found(waiting) == [("error", "approval", "1.1.1")]
    assert found(planner.resume(waiting, approve=True)) == []


async def test_a_cancelled_run_names_the_call_in_flight():
    entered = asyncio.Event()

    async def wait() -> str:
        """Wait."""
        entered.set()
        return await asyncio.Future()

    running = asyncio.create_task(agent(call("wait"), tools=[wait]).arun("Hi"))
    await entered.wait()
    running.cancel()
    await asyncio.wait([running])
    assert (found("last"), first("last").summary) == (
        [("error", "cancelled", "1")],
        "The run was cancelled during wait().",
    )


@pytest.mark.parametrize(
    ("event", "occurrence", "step", "summary"),
    [
        ("run_started", 1, "", "The process died with no call in flight."),
        ("model_requested", 2, "2", "The process died during a call to scripted."),
        ("tool_started", 2, "2", 'The process died during get_weather(city="Taipei").'),
    ],
)
def test_a_killed_run_names_the_call_in_flight(event, occurrence, step, summary):
    killed = kill_after(run(AUSTIN, TAIPEI, "A hat."), event, occurrence)
    assert (found(killed), first(killed).summary) == ([("error", "killed", step)], summary)


def test_a_run_killed_inside_a_sub_agent_points_there():
    assert found(kill_after(planner_run(), "model_requested", 3)) == [("error", "killed", "1.2.2")]


def test_a_killed_run_that_was_resumed():
    killed = kill_after(run(AUSTIN, TAIPEI, "A hat."), "tool_started", 2)
    assert found(agent("A hat.").resume(killed)) == [("note", "in_flight", "2")]


def test_an_end_that_no_check_knows():
    odd = run(Reply("So", stop="solar_flare"))
    assert (found(odd), first(odd).subject) == ([("error", "other", "1")], "solar_flare")


USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "f", "input": {}}]}
RESULT = {"type": "tool_result", "tool_use_id": "t1", "content": "ok"}
TEXT = {"type": "text", "text": "Go on."}


def foreign(home, messages, status, body):
    request = {"model": "claude-sonnet-4-5", "messages": [{"role": "user", "content": "Hi"}, *messages]}
    interaction = {
        "request": {"method": "POST", "uri": "https://api.anthropic.com/v1/messages", "body": json.dumps(request)},
        "response": {"status": {"code": status}, "headers": {}, "body": {"string": json.dumps(body)}},
    }
    path = home.root / "traffic.json"
    path.write_text(json.dumps({"version": 1, "interactions": [interaction]}))
    return Importer(home).add(path).run_ids[0]


@pytest.mark.parametrize(
    ("messages", "fault"),
    [
        ([USE, {"role": "user", "content": "And?"}], "the call to f has no result before message 3"),
        ([USE], "the call to f has no result"),
        ([{"role": "user", "content": [RESULT]}], "message 2 holds a result for 't1', which no open call has"),
        ([USE, {"role": "user", "content": [TEXT, RESULT]}], "message 3 has text before its tool results"),
        ([{"role": "assistant", "content": []}, {"role": "user", "content": "And?"}], "message 2 is empty"),
    ],
)
def test_a_malformed_history_that_a_lenient_server_took(home, messages, fault):
    finding = first(foreign(home, messages, 200, {"content": [TEXT], "stop_reason": "end_turn"}))
    assert (finding.severity, finding.summary) == ("warning", f"The history was malformed: {fault}.")


def test_a_malformed_history_explains_the_providers_refusal(home):
    message = "messages.1: `tool_use` ids were found without `tool_result` blocks immediately after: t1"
    refused = foreign(home, [USE], 400, {"error": {"type": "invalid_request_error", "message": message}})
    assert found(refused) == [("error", "malformed_history", "1")]
    assert commands(first(refused))[-1] == f"harness fork {refused} --at 1 -- COMMAND"


@pytest.mark.parametrize("name", ["a b", "$(echo x)", "it's; true", "`true`", "a\nb", "*"])
def test_a_shell_reads_a_suggested_command_as_it_was_meant(home, name):
    command = Commands(locate(run("Hi").id, home), [name]).debug(name).command
    echoed = subprocess.run(["sh", "-c", f"harness() {{ printf '%s\\0' \"$@\"; }}; {command}"], capture_output=True)
    assert echoed.stdout.decode().split("\0")[:-1] == [
        "replay",
        name,
        "--agent",
        "AGENT",
        "--live-tools",
        name,
        "--pdb",
    ]


def test_a_run_cut_at_any_event_is_explained(home):
    recording = locate(planner_run().id, home)
    for length in range(1, len(recording.events)):
        so_far = type(recording)(recording.started, recording.events[:length])
        assert findings(so_far)[0].cause == "killed"
        so_far.being_written = True
        assert findings(so_far) == []


def test_a_call_that_the_conversation_went_on_without():
    stylist = agent(AUSTIN, "Never mind.", tools=[tool(get_weather, approval=True)])
    waiting = stylist.run("Hi")
    later = stylist.run("Forget it.", after=waiting)
    [finding] = harness.why(waiting.id).findings
    assert (finding.cause, finding.subject) == ("superseded", "get_weather")
    assert finding.evidence[-1] == f"It went on with run {later.id}."
    assert not any("resume" in command for command in commands(finding))


@pytest.mark.parametrize(("url", "shown"), [("http://127.0.0.1:8080/v1",) * 2, ("https://elsewhere.example/v1", "URL")])
def test_commands_repeat_what_the_run_was_started_with_but_no_strangers_url(home, url, shown):
    recording = locate(run("Hi").id, home)
    recording.started.defined_at, recording.started.had_deps = "shop.agents:clerk", True
    recording.started.rerouted = {"model": "small", "base_url": url}
    suggest = Commands.of(recording, home)
    assert suggest.resume("").command == (
        f"harness resume {recording.id} --home {home.root} --agent shop.agents:clerk --deps DEPS"
        f" --model small --base-url {shown}"
    )
    assert suggest.at_step("1")[-1].command.endswith(f" stylist-{recording.id[-6:]}")
