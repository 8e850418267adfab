"""The programs that made tests/cassette/frozen/traffic. Each takes the proxy's URL and returns what it was told."""

import os
from datetime import date
from unittest.mock import patch

import httpx2

from harness import Agent, recorded

SETTINGS = {"model": "claude-sonnet-4-5", "max_tokens": 100}
KEY = "0f0f0f0f-only-in-a-header-0f0f0f0f"
DATE_MASK = r"\d{4}-\d\d-\d\d"


def user(content):
    return {"role": "user", "content": content}


def say(url, *messages, headers=None, **settings):
    body = SETTINGS | {"messages": messages} | settings
    return httpx2.post(f"{url}/v1/messages", json=body, headers=headers).json()


def text_of(reply):
    return reply["content"][0]["text"]


def harness_agent(url):
    return Agent("claude-sonnet-4-5", name="greeter", base_url=url).run("Hi").output


def shared_opening(url):
    say(url, user("Hi"))
    return text_of(say(url, user("Hi"), {"role": "assistant", "content": "Good day, Bo."}, user("Where is my order?")))


def closed_stream(url):
    body = SETTINGS | {"stream": True, "messages": [user("Tell a long story")]}
    with httpx2.stream("POST", f"{url}/v1/messages", json=body) as stream:
        return next(line for line in stream.iter_lines() if "text_delta" in line).count("Once upon")


def masked_date(url, system="Today is 2026-12-26"):
    return text_of(say(url, user("Hi"), system=system))


def masked_key(url):
    return text_of(say(url, user(f"My key is {KEY}"), headers={"x-api-key": KEY}))


def thread_and_markers(url):
    marked = [{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}]
    first = say(url, user(marked), system="Be brief.", thread={"type": "create"})
    return text_of(say(url, user("Go on"), thread={"type": "continue", "previous_message_id": first["id"]}))


def lookup_and_retry(url):
    counted = httpx2.post(f"{url}/v1/messages/count_tokens", json={"messages": [user("Hi")]}).json()
    body = {"model": "gpt-4o", "messages": [{"role": "system", "content": "Be brief."}, user("Busy?")]}
    statuses = [httpx2.post(f"{url}/openai/chat/completions", json=body).status_code for _ in range(2)]
    return counted["input_tokens"], statuses


def responses_in_background(url):
    def ask(**request):
        queued = httpx2.post(f"{url}/openai/responses", json={"model": "gpt-4o", "background": True} | request).json()
        return queued["status"], [httpx2.get(f"{url}/openai/responses/{queued['id']}").json() for _ in range(2)][-1]

    _, first = ask(input="Weather in Oslo?")
    result = {"type": "function_call_output", "call_id": first["output"][-1]["call_id"], "output": "Sunny in Oslo"}
    status, last = ask(input=[result], previous_response_id=first["id"])
    return status, text_of(last["output"][-1])


def responses_conversation(url):
    settings = {"model": "gpt-4o", "conversation": httpx2.post(f"{url}/openai/conversations", json={}).json()["id"]}
    httpx2.post(f"{url}/openai/responses", json=settings | {"input": "Weather in Oslo?"})
    result = {"type": "function_call_output", "call_id": "call_1", "output": "Sunny in Oslo"}
    stream = httpx2.post(f"{url}/openai/responses", json=settings | {"input": [result], "stream": True})
    return "It is sunny in Oslo." in stream.text


def gemini(url):
    model, contents = f"{url}/gemini/v1beta/models/gemini-2.5-flash", [{"parts": [{"text": "Weather in Oslo?"}]}]
    [first] = httpx2.post(f"{model}:generateContent?key={KEY}", json={"contents": contents}).json()["candidates"]
    result = {"functionResponse": {"name": "get_weather", "response": {"output": "Sunny in Oslo"}}}
    contents += [first["content"], {"role": "user", "parts": [result]}]
    stream = httpx2.post(f"{model}:streamGenerateContent?alt=sse&key={KEY}", json={"contents": contents})
    return "sunny in Oslo." in stream.text


def recorded_tools(url, due=None):
    """It was recorded with `due={7: date(2026, 1, 2)}`, so its tool would fail if it ran again."""
    with patch.dict(os.environ, HARNESS_TOOLS_URL=f"{url}/harness/tools"):
        find, outcomes = recorded(lambda order: (order, due[order]), name="find"), []
        for use in (uses := say(url, user("When?"))["content"]):
            try:
                outcomes.append(find(**use["input"]))
            except KeyError as error:
                outcomes.append(error.args)
    pairs = zip(uses, outcomes, strict=True)
    results = [{"type": "tool_result", "tool_use_id": use["id"], "content": str(outcome)} for use, outcome in pairs]
    say(url, user("When?"), {"role": "assistant", "content": uses}, user(results))
    return outcomes == [(7, date(2026, 1, 2)), (8,)]


harness_agent_counted_once = harness_agent
