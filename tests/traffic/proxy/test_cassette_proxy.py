import os
from contextlib import suppress

import anthropic
import openai
import pytest
from aiohttp import web

from harness.core.errors import CassetteError, Divergence
from harness.testing.sdk import cassette_proxy


@pytest.fixture
def path(tmp_path):
    with cassette_proxy(tmp_path / "weather.jsonl", "missing"):
        ask("Oslo", "Lima")
    return tmp_path / "weather.jsonl"


def ask(*cities):
    client = anthropic.Anthropic(max_retries=0)
    replies = (
        client.messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": f"Weather in {city}"}])
        for city in cities
    )
    return [reply.content[0].input["city"] for reply in replies]


@pytest.mark.parametrize("mode", [None, "missing", "diverged"])
def test_a_matching_cassette_is_replayed_and_left_alone(path, upstream, mode):
    before = path.read_bytes()
    with cassette_proxy(path, mode):
        assert ask("Lima", "Oslo") == ["Lima", "Oslo"]
    assert (len(upstream.seen), path.read_bytes()) == (2, before)
    assert os.environ["ANTHROPIC_BASE_URL"] == upstream.url


def test_a_missing_cassette_says_how_to_record_it(tmp_path):
    with pytest.raises(CassetteError, match="--harness-record=missing"), cassette_proxy(tmp_path / "none.jsonl"):
        pass


def test_a_swallowed_divergence_and_an_unused_call_both_fail(path):
    with pytest.raises(Divergence, match="Pune"), cassette_proxy(path), suppress(anthropic.APIError):
        ask("Oslo", "Pune")
    with pytest.raises(Divergence, match="without making 1 of 2"), cassette_proxy(path):
        ask("Oslo")


def test_diverged_pays_only_for_what_changed(path, upstream):
    with cassette_proxy(path, "diverged"):
        ask("Oslo", "Pune")
    with cassette_proxy(path):
        assert ask("Oslo", "Pune") == ["Oslo", "Pune"]
    assert len(upstream.seen) == 3


def test_a_failed_recording_never_replaces_a_good_one(path, upstream):
    async def refuse(request, body):
        return web.json_response({"error": {"type": "authentication_error", "message": "No"}}, status=401)

    before = path.read_bytes()
    with pytest.raises(ZeroDivisionError), cassette_proxy(path, "all"):
        _ = len(ask("Pune")) / 0
    with cassette_proxy(path, "all") as proxy:
        proxy.failed = bool(ask("Pune"))
    upstream.handler = refuse
    with (
        pytest.raises(CassetteError, match="stays as it was"),
        cassette_proxy(path, "all"),
        suppress(anthropic.APIError),
    ):
        ask("Pune")
    assert path.read_bytes() == before


def test_a_client_may_be_given_the_url(tmp_path, upstream):
    for _ in range(2):
        with cassette_proxy(tmp_path / "openai.jsonl", "missing") as proxy:
            client = openai.OpenAI(base_url=proxy.url + "/v1")
            reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi in Oslo"}])
            assert "Oslo" in reply.choices[0].message.content
    assert [request.path for request, _ in upstream.seen] == ["/v1/chat/completions"]


def test_the_fixture_records_and_then_replays(pytester, upstream):
    pytester.makepyfile(
        """
        import httpx2

        def test_weather(cassette_proxy):
            body = {"model": "m", "messages": [{"role": "user", "content": "Weather in Oslo"}]}
            assert httpx2.post(cassette_proxy.url + "/v1/messages", json=body).json()["stop_reason"] == "tool_use"
        """
    )
    options = ("-p", "no:asyncio", "-p", "no:hypothesispytest")
    pytester.runpytest(*options).assert_outcomes(errors=1)
    pytester.runpytest(*options, "--harness-record=missing").assert_outcomes(passed=1)
    upstream.stop()
    pytester.runpytest(*options).assert_outcomes(passed=1)
