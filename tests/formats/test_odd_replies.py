"""Replies that are more than text and calls, through the loop and the real clients."""

import json
from contextlib import contextmanager

import pytest

from harness import Agent
from harness.testing import ScriptedModel, call
from harness.testing.server import Rendered, serve
from tests.scenes import echo, events, outcome, replays, results

IMAGE = "aW1hZ2U="


@contextmanager
def answering(model, *bodies):
    """An agent whose server sends these bodies in turn."""
    left = iter(bodies)

    def respond(*request, **in_url):
        body = next(left)
        status = body.get("error", {}).get("code", 200)
        return Rendered(status, {"content-type": "application/json"}, [json.dumps(body).encode()])

    with serve(respond) as url:
        yield Agent(model, base_url=url, tools=[echo])


def gemini(*parts):
    return {"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}


def response(*items):
    return {"status": "completed", "output": items}


def said(text, phase):
    return {"type": "message", "role": "assistant", "phase": phase, "content": [{"type": "output_text", "text": text}]}


def chat(**message):
    return {"choices": [{"message": message, "finish_reason": "stop"}]}


@pytest.mark.parametrize("wrapped", [json.dumps('{"text": "hi"}'), '```json\n{"text": "hi"}\n```'])
@pytest.mark.parametrize("api", ["openai", "openai-responses"])
def test_wrapped_arguments_reach_the_tool_and_go_back_plain(api, wrapped):
    asked = {"name": "echo", "arguments": wrapped}
    bodies = {
        "openai": [chat(tool_calls=[{"id": "a", "function": asked}]), chat(content="Done.")],
        "openai-responses": [
            response({"type": "function_call", "call_id": "a"} | asked),
            response(said("Done.", None)),
        ],
    }
    with answering(f"{api}:m", *bodies[api]) as agent:
        run = replays(agent, agent.run("Go"))
    assert [result.error for result in results(run)] == [None]
    assert json.dumps('{"text": "hi"}') in json.dumps(run.messages)


def test_commentary_is_no_part_of_a_final_answer():
    with answering(
        "openai-responses:m", response(said("I will look.", "commentary"), said("42", "final_answer"))
    ) as agent:
        run = replays(agent, agent.run("Go"))
    assert run.output == "42"
    assert "I will look." in json.dumps(run.messages)


@pytest.mark.parametrize(
    ("model", "body"),
    [
        ("gemini:m", gemini({"inlineData": {"mimeType": "image/png", "data": IMAGE}})),
        ("openai-responses:m", response({"type": "image_generation_call", "result": IMAGE})),
    ],
)
def test_a_reply_that_is_only_an_image_is_kept_and_pointed_out(model, body):
    with answering(model, body) as agent:
        run = agent.run("Draw")
    assert IMAGE in json.dumps(replays(agent, run).messages[-1])
    assert "no_text" in [each.kind for each in events(run, "warned")]


def test_a_request_for_approval_on_the_server_stops_the_run():
    with answering("openai-responses:m", response({"type": "mcp_approval_request", "id": "a", "name": "x"})) as agent:
        run = replays(agent, agent.run("Go"))
    assert outcome(run) == ("stopped", "mcp_approval_request")
    assert "require_approval" in run.detail


def test_the_delay_in_googles_error_is_waited_for():
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.012s"}]
    with answering("gemini:m", {"error": {"code": 429, "details": details}}, gemini({"text": "Hi."})) as agent:
        assert [each.retry_in for each in events(agent.run("Go"), "model_failed")] == [0.012]


@pytest.mark.parametrize("to_vertex", [False, True])
def test_signatures_do_not_cross_from_the_gemini_api_to_vertex(to_vertex, monkeypatch):
    signed = {"functionCall": {"name": "echo", "args": {"text": "x"}}, "thoughtSignature": "U0lHTkVE"}
    model = ScriptedModel([[signed], "Done.", "Again.", "Forked."])
    with model.serve() as url:
        for name in ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"):
            monkeypatch.setenv(name, url)
        monkeypatch.setenv("GOOGLE_API_KEY", "a-made-up-key")
        monkeypatch.delenv("GOOGLE_CLOUD_PROJECT", raising=False)
        monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "false")
        agent = Agent("gemini:m", tools=[echo])
        first = agent.run("Go")
        monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", str(to_vertex))
        for run in (agent.run("More", after=first), agent.fork(first, 2)):
            assert replays(agent, run).status == "completed"
    assert ["U0lHTkVE" in json.dumps(body) for body in model.requests[2:]] == [not to_vertex] * 2


def test_the_scripted_server_takes_what_googles_sdk_sends():
    from google import genai

    def weather(city: str) -> str:
        return "Cold."

    unsigned = {"function_call": {"name": "weather"}, "thought_signature": b"skip_thought_signature_validator"}
    history = [
        {"role": "user", "parts": [{"text": "Hi."}]},
        {"role": "model", "parts": [unsigned]},
        {"role": "user", "parts": [{"function_response": {"name": "weather", "response": {}}}]},
    ]
    model = ScriptedModel([[call("weather", city="Oslo"), call("weather", city="Bern")], "Cold."])
    with model.serve() as url, genai.Client(vertexai=False, api_key="none", http_options={"base_url": url}) as client:
        talk = client.chats.create(model="m", config={"tools": [weather]}, history=history)
        assert [each.text for each in talk.send_message_stream("Go")][-1] == "Cold."
