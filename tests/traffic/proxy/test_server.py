import asyncio
import http.client
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import anthropic
import httpx2
import pytest
from aiohttp import web

from harness.cassette.locate import captured_with
from harness.core.errors import Divergence, SetupError
from harness.events import RunStarted
from harness.formats import FORMATS
from harness.traffic.exchanges import recorded_exchanges
from harness.traffic.proxy.capture import Capture
from harness.traffic.proxy.forking import ProxyFork
from harness.traffic.proxy.playback import ProxyPlayback
from harness.traffic.proxy.server import Proxy
from harness.traffic.proxy.upstreams import Upstreams
from harness.traffic.requests import Request
from tests.traffic.proxy import frozen_programs
from tests.traffic.proxy.stand_ins import UNWRAPPED

SETTINGS = {"model": "claude-sonnet-4-5", "max_tokens": 100}
HELLO = SETTINGS | {"messages": [{"role": "user", "content": "Hello in Oslo"}]}


def attempts(run):
    return [attempt for each in captured_with(run) for attempt in each.model_attempts]


def client(url, **options):
    return anthropic.Anthropic(base_url=url, **options)


def converse(sdk, city, between=lambda: None, **options):
    messages = [{"role": "user", "content": f"Weather in {city}?"}]
    [use] = sdk.messages.create(**SETTINGS, messages=messages, **options).content
    between()
    result = {"type": "tool_result", "tool_use_id": use.id, "content": f"Sunny in {use.input['city']}"}
    messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    return sdk.messages.create(**SETTINGS, messages=messages, **options).content[0].text


def interleave(url, cities):
    barrier, sdk = threading.Barrier(len(cities), timeout=30), client(url)
    with ThreadPoolExecutor(len(cities)) as pool:
        return list(pool.map(lambda city: converse(sdk, city, barrier.wait), cities))


def test_interleaved_conversations_are_told_apart_and_replay_in_any_order(recording, upstream, last_run):
    cities = ["Oslo", "Lima", "Oslo", "Pune", "Kyiv"]
    with recording() as url:
        interleave(url, cities)
    run = last_run()
    runs = captured_with(run)
    assert sorted(each.started.prompt for each in runs) == sorted(f"Weather in {city}?" for city in cities)
    assert [each.steps for each in runs] == [2] * 5 and len({each.conversation_id for each in runs}) == 5
    for [tool] in (each.tool_attempts for each in runs):
        assert tool.finish.result.output == f"Sunny in {tool.start.call.input['city']}"
    upstream.stop()
    with Proxy(playback := ProxyPlayback(run, live_tools=UNWRAPPED)).serving() as url:
        assert interleave(url, cities[::-1]) == [f"It is sunny in {city}." for city in cities[::-1]]
    playback.require_all_used()


def test_a_tool_lasts_from_the_reply_to_the_request_with_its_result(recording, last_run):
    with recording() as url:
        converse(client(url), "Oslo")
    [tool], (first, second) = last_run().tool_attempts, last_run().model_attempts
    assert first.result.time == tool.start.time < tool.finish.time <= second.request.time


def test_the_standing_proxy_gives_each_conversation_a_tagged_run_that_ends_in_silence(recording, all_runs):
    with recording(idle=1) as url:
        for city in ("Oslo", "Lima"):
            converse(client(url), city, extra_headers={"x-harness-tags": f"city={city}, note=a%2Cb"})
        with pytest.raises(anthropic.BadRequestError, match="NAME=VALUE"):
            converse(client(url), "Pune", extra_headers={"x-harness-tags": "oops"})
        while any(run.status == "running" for run in all_runs()):
            time.sleep(0.05)
        assert [(run.started.tags, run.steps, run.status) for run in all_runs()] == [
            ({"city": city, "note": "a,b"}, 2, "completed") for city in ("Oslo", "Lima")
        ]


def test_a_client_whose_run_has_ended_is_not_filed_in_the_run_of_one_that_opened_alike(recording, upstream, all_runs):
    async def greet(request, body):
        return web.json_response(upstream.message("Hello."))

    upstream.handler = greet
    with recording(idle=60) as url:
        frozen_programs.shared_opening(url)
    assert [(run.started.prompt, run.steps) for run in all_runs()] == [("Hi", 1), ("Where is my order?", 1)]


def test_200_streams_at_once_are_neither_lost_nor_mixed(recording, upstream, last_run):
    barrier = asyncio.Barrier(200)

    async def echo(request, body):
        first, *rest = FORMATS["anthropic"].frames(upstream.message(body["messages"][0]["content"]))
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        await response.write(first)
        await barrier.wait()
        await response.write(b"".join(rest))
        return response

    def ask(number):
        connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
        body = SETTINGS | {"stream": True, "messages": [{"role": "user", "content": f"<{number}>"}]}
        connection.request("POST", "/v1/messages", json.dumps(body))
        return f"<{number}>" in connection.getresponse().read().decode()

    upstream.handler = echo
    with recording() as url, ThreadPoolExecutor(200) as pool:
        assert all(pool.map(ask, range(200)))
    pairs = [
        (a.request.history.message["content"], a.reply.message["content"][0]["text"]) for a in attempts(last_run())
    ]
    assert sorted(pairs) == sorted((f"<{number}>",) * 2 for number in range(200))


@pytest.fixture
def stalls(upstream):
    """The upstream sends the start of a reply. It then loses the connection if told to, and otherwise waits."""

    async def stall(request, body):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b"".join(list(FORMATS["anthropic"].frames(upstream.message("Hel")))[:3]))
        if "x-break" in request.headers:
            await asyncio.sleep(0.2)
            request.transport.close()
        await asyncio.sleep(60)

    upstream.handler = stall


def test_a_stream_arrives_before_it_ends_and_hanging_up_is_recorded(recording, stalls, last_run):
    with recording() as url, client(url).messages.stream(**HELLO) as stream:
        assert next(iter(stream.text_stream)) == "Hel"
    [attempt] = last_run().model_attempts
    assert (attempt.failed.failure.kind, attempt.tokens.input, last_run().status) == ("interrupted", 100, "interrupted")
    assert (attempt.result.usage_incomplete, last_run().unpriced_calls) == (True, 1)


def test_a_stream_that_breaks_upstream_breaks_for_the_program_and_again_in_replay(recording, stalls, last_run):
    def read_stream(url):
        with pytest.raises(httpx2.RemoteProtocolError):
            httpx2.post(f"{url}/v1/messages", json=HELLO | {"stream": True}, headers={"x-break": "1"})

    with recording() as url:
        read_stream(url)
    assert last_run().model_attempts[0].failed.failure.kind == "connection"
    with Proxy(ProxyPlayback(last_run(), live_tools=UNWRAPPED)).serving() as url:
        read_stream(url)


def test_errors_and_rate_limits_pass_through_and_a_retry_is_an_attempt(recording, upstream, last_run):
    async def limited_once(request, body):
        upstream.handler = None
        headers = {"retry-after-ms": "1", "anthropic-ratelimit-requests-remaining": "0", "set-cookie": "s=private"}
        return web.json_response(
            {"error": {"type": "rate_limit_error", "message": "Slow"}}, status=429, headers=headers
        )

    def call_twice(url):
        with pytest.raises(anthropic.RateLimitError, match="Slow") as raised:
            client(url, max_retries=0).messages.create(**HELLO)
        assert raised.value.response.headers["anthropic-ratelimit-requests-remaining"] == "0"
        assert client(url).messages.create(**HELLO).stop_reason == "tool_use"

    upstream.handler = limited_once
    with recording() as url:
        call_twice(url)
    run = last_run()
    assert [(a.request.at, a.request.attempt, a.cost_usd) for a in run.spent] == [("1", 1, 0), ("1", 2, 0.00045)]
    assert "private" not in run.path.read_text()
    assert "cookie" not in upstream.seen[1][0].headers
    with Proxy(ProxyPlayback(run, live_tools=UNWRAPPED)).serving() as url:
        call_twice(url)


def test_an_upstream_that_is_down_is_a_502_that_cost_nothing(recording, upstream, last_run):
    upstream.stop()
    with recording() as url, pytest.raises(anthropic.InternalServerError, match=f"connection to {upstream.url} failed"):
        client(url, max_retries=0).messages.create(**HELLO)
    assert (last_run().status, last_run().cost_usd) == ("failed", 0)


def test_credentials_are_forwarded_and_never_stored_and_their_masks_replay(recording, upstream, home, last_run):
    key = "0f0f0f0f-only-in-a-header-0f0f0f0f"

    def ask(url):
        return converse(client(url, api_key=key), f"Oslo with {key}", extra_query={"api_key": "in-the-query"})

    with recording() as url:
        assert key in ask(url)
    assert key in str(dict(upstream.seen[0][0].headers))
    assert upstream.seen[0][0].query["api_key"] == "in-the-query"
    written = b"".join(path.read_bytes() for path in home.root.rglob("*") if path.is_file())
    assert key.encode() not in written and b"in-the-query" not in written
    with Proxy(ProxyPlayback(last_run(), live_tools=UNWRAPPED)).serving() as url:
        assert ask(url) == "It is sunny in Oslo with «masked»."


def test_a_key_in_the_query_is_masked_where_an_answer_quotes_it(recording, upstream, home, last_run):
    key = "0f0f0f0f-only-in-the-query-0f0f0f0f"

    async def refuse(request, body):
        error = {"code": 400, "status": "INVALID_ARGUMENT", "message": f"Bad key:\n{request.query['key']}"}
        return web.json_response({"error": error}, status=400)

    upstream.handler = refuse
    with recording() as url:
        httpx2.post(f"{url}/v1beta/models/m:countTokens?key={key.upper()}", json={})
        httpx2.post(
            f"{url}/v1beta/models/m:generateContent?key={key}", json={"contents": [{"parts": [{"text": "Hi"}]}]}
        )
    assert last_run().detail == "Bad key:\n«masked»"
    assert b"only-in-the-query" not in b"".join(p.read_bytes() for p in home.root.rglob("*") if p.is_file()).lower()


def test_a_masked_place_matches_only_what_the_replays_own_masks_hide(recording, upstream, last_run):
    async def greet(request, body):
        return web.json_response(upstream.message("Hello."))

    def replay(system, *masks):
        with Proxy(ProxyPlayback(last_run(), masks, live_tools=UNWRAPPED)).serving() as url:
            return "content" in frozen_programs.say(url, frozen_programs.user("Hi"), system=system)

    upstream.handler, mask = greet, frozen_programs.DATE_MASK
    with recording(masks=[mask]) as url:
        frozen_programs.masked_date(url)
    assert "2026-12-26" not in last_run().path.read_text()
    assert replay("Today is 2027-01-01", mask)
    assert not replay("Today is over. Refund everyone", mask)
    assert not replay("Today is 2027-01-01")


def test_a_gemini_stream_without_server_sent_events_is_a_json_array_in_the_replay_too(recording, last_run):
    def ask(url):
        body = {"contents": [{"role": "user", "parts": [{"text": "Sunny in Oslo"}]}]}
        chunks = httpx2.post(f"{url}/v1beta/models/gemini-2.5-flash:streamGenerateContent", json=body).json()
        return "".join(chunk["candidates"][0]["content"]["parts"][0]["text"] for chunk in chunks)

    with recording() as url:
        assert ask(url) == "It is sunny in Oslo."
    with Proxy(ProxyPlayback(last_run(), live_tools=UNWRAPPED)).serving() as url:
        assert ask(url) == last_run().output == "It is sunny in Oslo."


@pytest.mark.parametrize(
    ("given", "recorded", "now", "passes"),
    [("", "aa", "bb", True), ("", "aa", "bc", False), ("a", "aa", "bb", False)],
)
def test_only_call_ids_that_the_program_made_up_may_differ(given, recorded, now, passes, recording, upstream, last_run):
    use = {"type": "tool_use", "id": given, "name": "f", "input": {}}

    async def call_a_tool(request, body):
        return web.json_response(upstream.message(use))

    def program(url, call_id, result_id):
        frozen_programs.say(url, hi := frozen_programs.user("Hi"))
        result = frozen_programs.user([{"type": "tool_result", "tool_use_id": result_id, "content": "ok"}])
        return frozen_programs.say(url, hi, {"role": "assistant", "content": [use | {"id": call_id}]}, result)

    upstream.handler = call_a_tool
    with recording() as url:
        program(url, *recorded)
    with Proxy(ProxyPlayback(last_run(), live_tools=UNWRAPPED)).serving() as url:
        assert ("content" in program(url, *now)) == passes


def test_equal_lookups_replay_in_order_and_a_fork_that_is_live_reads_conversations_live(recording, last_run):
    def new_conversation(url):
        return httpx2.post(f"{url}/v1/conversations", json={}).json()["id"]

    def program(url):
        before = [new_conversation(url), new_conversation(url)]
        client(url).messages.create(**HELLO)
        return [*before, new_conversation(url)]

    with recording() as url:
        assert program(url) == ["conv_1", "conv_2", "conv_3"]
    with Proxy(ProxyPlayback(last_run(), live_tools=UNWRAPPED)).serving() as url:
        assert program(url) == ["conv_1", "conv_2", "conv_3"]
    with recording(playback=ProxyFork(last_run(), "1", live_tools=UNWRAPPED)) as url:
        assert program(url) == ["conv_1", "conv_2", "conv_4"]


def test_a_divergence_is_not_retried(recording, last_run):
    with recording() as url:
        client(url).messages.create(**HELLO)
    proxy, sent = Proxy(ProxyPlayback(last_run(), live_tools=UNWRAPPED)), []
    with proxy.serving() as url, pytest.raises(anthropic.BadRequestError, match="step 1 in max_tokens"):
        counting = anthropic.DefaultHttpxClient(event_hooks={"request": [sent.append]})
        client(url, http_client=counting).messages.create(**HELLO | {"max_tokens": 99})
    assert len(sent) == 1 and isinstance(proxy.stopped_by, Divergence)


def test_other_endpoints_pass_through_and_only_lookups_replay(recording, upstream, last_run):
    async def other(request, body):
        if "count_tokens" in request.path:
            return web.json_response({"input_tokens": 7})
        return web.Response(status=307, body=body[::-1], headers={"location": "/elsewhere", "x-path": request.raw_path})

    with recording() as url:
        client(url).messages.create(**HELLO)
        upstream.handler = other
        assert client(url).messages.count_tokens(model="m", messages=HELLO["messages"]).input_tokens == 7
        answer = httpx2.put(f"{url}/openai/files/a%2Fb?x=%20", content=b"\x00\xff" * 2**20)
    assert (answer.status_code, answer.headers["x-path"]) == (307, "/v1/files/a%2Fb?x=%20")
    assert answer.content == b"\xff\x00" * 2**20
    with Proxy(ProxyPlayback(last_run(), live_tools=UNWRAPPED)).serving() as url:
        assert client(url).messages.count_tokens(model="m", messages=HELLO["messages"]).input_tokens == 7
        assert "no answer to GET /v1/files" in httpx2.get(f"{url}/v1/files").text


def test_a_request_cannot_choose_its_upstream(recording, upstream):
    async def ok(request, body):
        return web.Response()

    other = type(upstream)()
    upstream.handler = other.handler = ok
    with recording() as url:
        statuses = []
        for target, host in [(f"{other.url}/x", "127.0.0.1"), (f"/{other.url[6:]}/x", "localhost"), ("/x", "a.test")]:
            connection = http.client.HTTPConnection(urlsplit(url).netloc)
            connection.request("GET", target, headers={"host": host})
            statuses.append(connection.getresponse().status)
    other.stop()
    assert (statuses, len(upstream.seen), other.seen) == ([200, 200, 403], 2, [])


def test_no_call_goes_ahead_unrecorded(recording, upstream, home):
    home.root.mkdir(exist_ok=True)
    home.kept.write_text("a file where the folder should be")
    with recording() as url, pytest.raises(anthropic.BadRequestError, match="HARNESS_UNRECORDED"):
        client(url).messages.create(**HELLO)
    assert upstream.seen == []


def test_storage_stays_linear_while_cache_markers_move(recording, upstream, last_run):
    async def agree(request, body):
        return web.json_response(upstream.message("Go on."))

    upstream.handler, texts = agree, []
    with recording() as url, httpx2.Client() as http:
        for step in range(60):
            texts += [f"{step} " + "lorem ipsum " * 400]
            messages = []
            for number, text in enumerate(texts):
                marker = {"cache_control": {"type": "ephemeral"}} if number in (step // 3, step) else {}
                messages.append({"role": "user", "content": [{"type": "text", "text": text} | marker]})
                messages.append({"role": "assistant", "content": "Go on."})
            http.post(f"{url}/v1/messages", json=SETTINGS | {"messages": messages[:-1]})
    run = last_run()
    assert len(captured_with(run)) == 60
    assert run.path.stat().st_size < 1.5 * sum(map(len, texts))
    assert [Request.of(a.request).body() for a in attempts(run)] == [body for _, body in upstream.seen]


def test_a_fork_of_interleaved_conversations_goes_live_in_the_recorded_order(recording, upstream, home, last_run):
    cities = ["Oslo", "Lima", "Pune"]
    with recording() as url:
        interleave(url, cities)
    first_with_a_second_step = recorded_exchanges(captured_with(last_run()))[3].run
    capture = Capture(home, RunStarted("fork", ""), id)
    with Proxy(
        ProxyFork(first_with_a_second_step, "2", live_tools=UNWRAPPED), Upstreams.from_environment(), capture
    ).serving() as url:
        assert [converse(client(url), city) for city in cities[::-1]] == [f"It is sunny in {c}." for c in cities[::-1]]
    capture.close()
    assert [attempt.request.copied for attempt in attempts(last_run())] == [True, False] * 3
    assert len(upstream.seen) == 6 + 3


def test_a_fork_sends_a_call_that_was_added_live_and_still_answers_the_loop(recording, upstream, home, last_run):
    def ask(url, text, **options):
        messages = [{"role": "user", "content": text}]
        client(url).messages.create(model="claude-sonnet-4-5", max_tokens=9, messages=messages, **options)

    tools = [{"name": "get_weather", "input_schema": {"type": "object"}}]
    with recording() as url:
        ask(url, "Weather in Oslo?", tools=tools)
    capture = Capture(home, RunStarted("fork", ""), id)
    with Proxy(
        ProxyFork(last_run(), "2", live_tools=UNWRAPPED), Upstreams.from_environment(), capture
    ).serving() as url:
        ask(url, "Is this safe?")
        ask(url, "Weather in Oslo?", tools=tools)
    capture.close()

    assert [attempt.request.copied for attempt in attempts(last_run())] == [False, True]
    with pytest.raises(SetupError, match=r"no step '3'\. Its steps are 1\."):
        ProxyFork(last_run(), "3")


@pytest.mark.parametrize(("tokens", "chunks"), [(["Hi", "!"], ["Hi", "!"]), (["H", "bytes:\\x69"], ["Hi!"])])
def test_log_probabilities_are_served_beside_their_text(tokens, chunks):
    logprobs = {"content": [{"token": token, "logprob": -1.0} for token in tokens]}
    choice = {"index": 0, "message": {"role": "assistant", "content": "Hi!"}, "logprobs": logprobs}
    body = {"object": "chat.completion", "choices": [choice | {"finish_reason": "stop"}]}
    frames = [frame.decode().removeprefix("data: ") for frame in FORMATS["openai"].frames(body)]

    updates = [json.loads(frame)["choices"][0] for frame in frames[:-1]]
    assert [each["delta"]["content"] for each in updates if each.get("logprobs")] == chunks
    decoder = FORMATS["openai"].decoder()
    for frame in frames:
        decoder.feed(frame)
    decoder.finish()
    assert decoder.body == body
