"""Replies that are not over, are of no use, or answer without text."""

import json
from base64 import b64decode

import pytest
from google.genai.types import FinishReason

import harness
from harness import Limits, replay_run, tool
from harness.formats import FORMATS, stops
from harness.testing import Reply, call
from tests.formats.reading import events, read
from tests.scenes import requests, scripted

HOPS = [Reply("One, t", stop="CONTINUATION"), Reply("wo, ", stop="CONTINUATION"), "three."]
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,aW1hZ2U="}}
SPEECH = {"id": "audio_1", "data": "c291bmQ=", "expires_at": 1, "transcript": "Hello."}


def said(text, phase):
    return {"type": "message", "role": "assistant", "phase": phase, "content": [{"type": "output_text", "text": text}]}


def replayed(agent, **options):
    run = agent.run("Go.", **options)
    for again in (agent.replay(run.id), replay_run(run.id)):
        assert (again.status, again.reason, again.output) == (run.status, run.reason, run.output)
    return run


@pytest.mark.parametrize("reason", FinishReason.__members__)
def test_each_of_geminis_reasons_has_a_meaning(reason):
    turn = FORMATS["gemini"].interpreted_turn({"parts": [{"text": "A."}]}, {"candidates": [{"finishReason": reason}]})
    assert turn.stop in (["end_turn"] if reason == "STOP" else stops.SHORT_OF_AN_ANSWER)


def test_geminis_continuations_make_one_reply():
    agent = scripted(*HOPS, "Four.", api="gemini")
    run = replayed(agent)
    agent.run("More.", after=run)

    assert (run.output, run.messages[1:]) == ("One, two, three.", [{"role": "model", "parts": [{"text": run.output}]}])
    assert ["continuationToken" in body for body in requests(agent)] == [False, True, True, False]


def test_a_call_before_a_continuation_runs_once_the_reply_is_whole():
    first = Reply(call("echo", text="a"), stop="CONTINUATION")
    run = replayed(scripted(first, call("echo", text="b"), "Done.", api="gemini"))
    assert (run.output, [each.input["text"] for each in run.tool_calls]) == ("Done.", ["a", "b"])


def test_an_action_of_the_text_protocol_may_span_a_continuation():
    hops = Reply('{"action": "final_answer", "ans', stop="CONTINUATION"), 'wer": "Done."}'
    assert replayed(scripted(*hops, api="gemini", protocol="text")).output == "Done."


def test_continuations_keep_to_the_limits_and_can_be_resumed():
    agent = scripted(*HOPS, api="gemini", limits=Limits(steps=2))
    run = replayed(agent)
    assert run.reason == "steps"
    assert agent.resume(run.id, limits=Limits(steps=3)).output == "One, two, three."


@pytest.mark.parametrize("api", ["gemini", "anthropic"])
def test_a_fork_with_other_settings_starts_the_reply_anew(api):
    run = scripted(*HOPS, api="gemini").run("Go.")
    fork = scripted("Uno.", api=api, system="In Spanish.").fork(run, at=2)
    assert (fork.detail, fork.output, replay_run(fork.id).output) == ("", "Uno.", "Uno.")


@pytest.mark.parametrize(
    "item",
    [
        said("I will look.", "commentary"),
        {"type": "program_output", "id": "o", "call_id": "p", "result": "4", "status": "completed"},
    ],
)
def test_a_response_that_is_no_answer_yet_is_sent_back(item):
    agent = scripted(item, said("Four.", "final_answer"), api="openai-responses")
    assert (replayed(agent).output, requests(agent)[1]["input"][-1]) == ("Four.", item)


@pytest.mark.parametrize(
    ("api", "bad", "reason"),
    [
        ("gemini", Reply(call("echo", text="a"), stop="MALFORMED_FUNCTION_CALL"), "malformed_function_call"),
        ("gemini", Reply(stop="UNEXPECTED_TOOL_CALL"), "unexpected_tool_call"),
        ("gemini", Reply("Half", stop="OTHER"), "aborted"),
        ("gemini", Reply(), "empty_reply"),
        ("gemini", Reply(thinking="Hm."), "empty_reply"),
        ("openai", Reply("Half", stop="insufficient_system_resource"), "aborted"),
        ("openai", Reply(thinking="Hm."), "empty_reply"),
        ("openai-responses", Reply(thinking="Hm."), "empty_reply"),
    ],
)
def test_a_bad_turn_is_left_out_and_tried_again_until_three_in_a_row(api, bad, reason):
    agent = scripted(bad, bad, call("echo", text="good"), bad, bad, bad, "Done.", api=api)
    run = replayed(agent)

    assert (run.status, run.reason, len(requests(agent))) == ("stopped", reason, 6)
    assert [each.input for each in run.tool_calls] == [{"text": "good"}]
    assert [FORMATS[api].role(message) for message in run.messages].count("assistant") == 1
    assert agent.resume(run.id).output == "Done."


def imported(cli, folder, *calls):
    """The last run of a vcrpy file of Gemini calls, each given as its parameters and its reply's candidate."""
    url = "https://generativelanguage.googleapis.com/v1beta/models/gemini-3-flash:generateContent"
    asked = {"contents": [{"role": "user", "parts": [{"text": "Go."}]}]}
    interactions = [
        {
            "request": {"method": "POST", "uri": url, "headers": {}, "body": json.dumps(asked | params)},
            "response": {
                "status": {"code": 200},
                "headers": {},
                "body": {"string": json.dumps({"candidates": [reply]})},
            },
        }
        for params, reply in calls
    ]
    (folder / "calls.yaml").write_text(json.dumps({"interactions": interactions}))
    assert cli("import", folder / "calls.yaml").exit_code == 0
    return harness.load("last")


def test_an_import_of_a_bad_turn_is_stopped_with_the_providers_message(cli, tmp_path):
    run = imported(
        cli, tmp_path, ({}, {"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "Malformed: echo("})
    )
    assert (run.status, run.reason, "Malformed: echo(" in run.detail) == ("stopped", "malformed_function_call", True)


def test_an_import_of_a_continuation_is_one_run_with_the_whole_answer(cli, tmp_path):
    first = {"content": {"parts": [{"text": "One, "}]}, "finishReason": "CONTINUATION", "continuationToken": "ab+/"}
    rest = {"content": {"parts": [{"text": "two."}]}, "finishReason": "STOP"}
    run = imported(cli, tmp_path, ({}, first), ({"continuationToken": "ab-_"}, rest))
    assert (run.status, run.steps, run.output) == ("completed", 2, "One, two.")

    (agent := scripted("Three.", api="gemini")).run("More.", after=run.id)
    assert requests(agent)[0]["contents"][1] == {"role": "model", "parts": [{"text": "One, two."}]}


def test_a_stopped_run_has_the_providers_message():
    run = replayed(scripted({"refusal": "I cannot help with that."}, api="openai"))
    assert (run.reason, run.detail) == ("refusal", "The model refused. I cannot help with that.")


def test_a_picture_is_an_answer():
    agent = scripted({"images": [PICTURE]}, "A cat.", api="openai")
    run = replayed(agent)

    assert (run.status, run.messages[-1]["images"]) == ("completed", [PICTURE])
    assert [part.kind for part in FORMATS["openai"].readable_parts(run.messages[-1])] == ["media"]
    assert agent.run("Of what?", after=run).output == "A cat."


def test_speech_answers_with_its_transcript_which_also_goes_back():
    agent = scripted({"audio": SPEECH}, "Bye.", api="openai")
    run = replayed(agent)

    assert (run.output, run.messages[-1]["audio"], agent.run("Bye.", after=run).output) == ("Hello.", SPEECH, "Bye.")
    assert requests(agent)[1]["messages"][1] == {"role": "assistant", "content": "Hello."}


def test_streamed_speech_joins_into_one_recording():
    pieces = [{"id": "a", "data": "cw==", "transcript": "He"}, {"data": "b3VuZA==", "transcript": "llo."}]
    stream, heard = events(*({"choices": [{"delta": {"audio": piece}}]} for piece in pieces), "[DONE]"), []
    audio = read("openai", stream, on_delta=lambda kind, text: heard.append(text)).message["audio"]
    assert (b64decode(audio["data"]), audio["transcript"], "".join(heard)) == (b"sound", "Hello.", "Hello.")


def test_a_chat_tool_that_takes_free_text_runs_and_its_call_goes_back_as_it_came():
    asked = {"id": "c", "type": "custom", "custom": {"name": "shout", "input": "hi"}}
    tools = [tool(lambda input: input.upper(), name="shout"), {"type": "custom", "custom": {"name": "shout"}}]
    agent = scripted({"tool_calls": [asked]}, "Done.", api="openai", tools=tools)

    assert replayed(agent).output == "Done."
    assert [each.get("tool_calls") or each["content"] for each in requests(agent)[1]["messages"][1:]] == [[asked], "HI"]
