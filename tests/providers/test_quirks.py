"""Each provider's rules, through the real SDKs, against a loopback server that refuses what the provider would."""

import base64
import json
import os
import struct
import zlib

import anthropic
import openai
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from harness import Agent, SetupError
from harness.agent.set_up import resolved
from harness.formats import FORMATS, format_of_call
from harness.providers import table
from harness.providers.models import RemoteModel
from harness.testing import call
from tests.scenes import echo, events, outcome, scripted

REPLIES = {
    "anthropic": {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "text", "text": "Done."}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 100_000, "output_tokens": 0},
    },
    "openai": {"choices": [{"index": 0, "message": {"content": "Done."}, "finish_reason": "stop"}]},
    "openai-responses": {
        "object": "response",
        "status": "completed",
        "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}],
    },
    "gemini": {
        "candidates": [{"content": {"role": "model", "parts": [{"text": "Done."}]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 100_000, "candidatesTokenCount": 0},
    },
}


def aws_frame(event):
    headers = b"".join(
        bytes([len(name)]) + name + b"\x07" + struct.pack(">H", len(value)) + value
        for name, value in [(b":event-type", b"chunk"), (b":message-type", b"event")]
    )
    payload = json.dumps({"bytes": base64.b64encode(event).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


class Server:
    """`refuses(body, headers)` gives the provider's complaint, if it has one. `extra` goes into each reply."""

    def __init__(self):
        self.url, self.seen, self.extra, self.refuses = "", [], {}, lambda body, headers: None
        self.clients = []

    def closing(self, client):
        self.clients.append(client)
        return client

    async def answer(self, request):
        if request.path == "/token":
            return web.json_response({"access_token": "a-made-up-token", "expires_in": 3600})
        body = await request.json()
        self.seen.append((request.path_qs, body, request.headers))
        if complaint := self.refuses(body, request.headers):
            return web.json_response({"error": {"type": "invalid_request_error", "message": complaint}}, status=400)
        is_invoke = "/invoke" in request.path
        wire_format = FORMATS["anthropic"] if is_invoke else format_of_call("POST", request.path)
        reply = REPLIES[wire_format.api] | self.extra
        if not (body.get("stream") or "stream" in request.path):
            return web.json_response(reply)
        frames = list(wire_format.frames(reply))
        if not is_invoke:
            return web.Response(body=b"".join(frames), content_type="text/event-stream")
        frames = [aws_frame(frame.partition(b"data: ")[2].strip()) for frame in frames]
        return web.Response(body=b"".join(frames), content_type="application/vnd.amazon.eventstream")


@pytest.fixture
async def server():
    server, app = Server(), web.Application()
    app.router.add_post("/{path:.*}", server.answer)
    async with TestServer(app, host="127.0.0.1") as running:
        server.url = str(running.make_url(""))
        yield server
        for client in server.clients:
            await resolved(client.close())


def no_sampling(body, headers):
    if headers["anthropic-version"] == "2026-10-21" and body.keys() & {"temperature", "top_p", "top_k"}:
        return "temperature: Extra inputs are not permitted"
    return None


async def test_claude_is_not_sent_a_temperature_and_the_user_is_told(server):
    server.refuses = no_sampling
    run = await Agent(base_url=server.url, params={"temperature": 0.2, "top_k": 3}).arun("Go")
    assert (run.output, "temperature" in events(run, "model_requested")[0].params.value) == ("Done.", False)
    assert [each.message for each in events(run, "warned")] == [
        f"claude-sonnet-5 refuses {name}, so it is not sent." for name in ("temperature", "top_k")
    ]


@pytest.mark.parametrize(
    ("model", "params"), [("qwen3", {}), ("claude-sonnet-4-6", {"extra_headers": {"anthropic-version": "2023-06-01"}})]
)
async def test_another_model_or_the_old_api_version_gets_its_temperature(model, params, server):
    await Agent(model, base_url=server.url, params=params | {"temperature": 0.2}).arun("Go")
    assert server.seen[0][1]["temperature"] == 0.2


@pytest.mark.parametrize(("model", "is_sent"), [("claude-sonnet-4-6", True), ("claude-opus-4-7", False)])
async def test_under_a_clients_older_api_version_only_newer_models_refuse_a_temperature(model, is_sent, server):
    old = {"anthropic-version": "2023-06-01"}
    for client in (
        bedrock(server.url),
        anthropic.AsyncAnthropic(base_url=server.url, api_key="k", default_headers=old),
    ):
        await Agent(model, client=server.closing(client), params={"temperature": 0.2}).arun("Go")
    assert ["temperature" in body for _, body, _ in server.seen] == [is_sent] * 2


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("kind", [anthropic.AnthropicBedrock, anthropic.AsyncAnthropicBedrock])
async def test_bedrock_gets_its_own_api_version_and_the_cache_marker_on_a_block(kind, stream, server):
    server.refuses = lambda body, _: body["anthropic_version"] != "bedrock-2023-05-31" or "cache_control" in body
    client = server.closing(kind(base_url=server.url, aws_region="r", api_key="made-up"))
    run = await Agent("us.anthropic.claude-sonnet-4-6", client=client, cache=True, params={"stream": stream}).arun("Go")
    [(path, body, _)] = server.seen
    assert (run.output, path.endswith("/invoke-with-response-stream" if stream else "/invoke")) == ("Done.", True)
    assert body["messages"][0]["content"] == [{"type": "text", "text": "Go", "cache_control": {"type": "ephemeral"}}]


def vertex(url, region):
    return anthropic.AsyncAnthropicVertex(base_url=url, region=region, project_id="p", access_token="made-up")


def bedrock(url):
    return anthropic.AsyncAnthropicBedrock(base_url=url, aws_region="r", api_key="made-up")


def mantle(url):
    return anthropic.AsyncAnthropicBedrockMantle(base_url=url, aws_region="r", api_key="made-up")


def on_google(url):
    return anthropic.AsyncAnthropicGoogleCloud(base_url=url, workspace_id="w", token_provider=lambda: "made-up")


def on_aws(url):
    return anthropic.AsyncAnthropicAWS(base_url=url, aws_region="r", api_key="made-up", workspace_id="w")


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("client", "model", "provider", "dollars_a_million"),
    [
        (lambda url: vertex(url, "global"), "claude-sonnet-4-5@20250929", "google", 3),
        (lambda url: vertex(url, "europe-west1"), "claude-sonnet-4-5@20250929", "google", 3.3),
        (bedrock, "global.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws", 3),
        (bedrock, "eu.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws", 3.3),
        (on_aws, "claude-sonnet-4-5", "anthropic-aws", 3),
        (mantle, "anthropic.claude-sonnet-5", "aws", 2.2),
        (lambda url: anthropic.AsyncAnthropicFoundry(base_url=url, api_key="made-up"), "claude-sonnet-4-5", "azure", 3),
        (on_google, "claude-sonnet-4-5", "anthropic-google", 3),
    ],
)
async def test_each_cloud_has_its_own_price(client, model, provider, dollars_a_million, stream, server):
    server.extra = {"model": "claude-sonnet-4-5-20250929"}
    run = await Agent(model, client=server.closing(client(server.url)), params={"stream": stream}).arun("Go")
    assert (run.output, events(run, "model_requested")[0].provider) == ("Done.", provider)
    assert run.cost_usd == pytest.approx(dollars_a_million / 10)


@pytest.mark.parametrize(("geo", "cost"), [("us", 0.22), ("global", 0.2), ("not_available", 0.2)])
async def test_inference_in_one_geography_costs_a_tenth_more(geo, cost, server):
    server.extra = {"usage": {"input_tokens": 100_000, "output_tokens": 0, "inference_geo": geo}}
    os.environ["ANTHROPIC_BASE_URL"] = server.url
    assert (await Agent().arun("Go")).cost_usd == pytest.approx(cost)


@pytest.mark.parametrize("prefix", ["openai", "openai-responses"])
@pytest.mark.parametrize(
    ("client", "provider"),
    [
        (lambda url: openai.BedrockOpenAI(base_url=url, api_key="made-up"), "aws"),
        (lambda url: openai.AsyncBedrockOpenAI(base_url=url, api_key="made-up"), "aws"),
        (lambda url: openai.AsyncAzureOpenAI(azure_endpoint=url, api_key="made-up", api_version="v"), "azure"),
    ],
)
async def test_openais_cloud_clients_sign_their_requests(client, provider, prefix, server):
    server.refuses = lambda _, headers: "made-up" not in headers.get("authorization", "") + headers.get("api-key", "")
    run = await Agent(f"{prefix}:gpt-5", client=server.closing(client(server.url))).arun("Go")
    assert (run.output, events(run, "model_requested")[0].provider) == ("Done.", provider)


async def test_openais_refusal_of_tools_names_the_prefix_that_works(server):
    refusal = "Function tools with reasoning_effort are not supported in /v1/chat/completions. Use /v1/responses."
    server.refuses = lambda body, _: refusal if "messages" in body else None
    run = await Agent("openai:gpt-6-sol", base_url=server.url, tools=[echo]).arun("Go")
    assert run.detail.endswith('Use the model "openai-responses:gpt-6-sol".')
    assert (await Agent("openai-responses:gpt-6-sol", base_url=server.url, tools=[echo]).arun("Go")).output == "Done."


async def test_openais_reasoning_models_get_their_limit_under_its_own_name(server):
    server.refuses = lambda body, _: "max_tokens" in body and "Use 'max_completion_tokens' instead."
    await Agent("openai:gpt-5", base_url=server.url, params={"max_tokens": 50}).arun("Go")
    assert server.seen[0][1]["max_completion_tokens"] == 50


@pytest.mark.parametrize(("model", "markers"), [("anthropic/claude-sonnet-5", 1), ("openai/gpt-4o", 0)])
async def test_claude_through_openrouter_gets_a_cache_marker(model, markers, server):
    await Agent(f"openai:{model}", base_url=server.url, cache=True).arun("Go")
    assert json.dumps(server.seen[0][1]).count("cache_control") == markers


async def test_deepseek_gets_reasoning_beside_calls_that_another_model_made(server):
    def lacks_reasoning(body, _):
        return any("tool_calls" in each and "reasoning_content" not in each for each in body["messages"])

    server.refuses, os.environ["DEEPSEEK_BASE_URL"] = lacks_reasoning, server.url
    agent = scripted(call("echo", text="x"), "Done.")
    run = await agent.afork(await agent.arun("Go"), at=2, model="deepseek:deepseek-v4-pro")
    assert (outcome(run), "tool_calls" in server.seen[0][1]["messages"][1]) == (("completed", "answered"), True)


async def test_gemini_gets_its_key_in_a_header_and_its_model_in_the_url(server):
    os.environ |= {"GOOGLE_GEMINI_BASE_URL": server.url, "GEMINI_API_KEY": "a-made-up-key-for-gemini"}
    run = await Agent("gemini:gemini-2.5-flash").arun("Say a-made-up-key-for-gemini")
    [(path, body, headers)] = server.seen
    assert (path, "model" in body) == ("/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse", False)
    assert (run.output, run.cost_usd, headers["x-goog-api-key"]) == ("Done.", 0.03, "a-made-up-key-for-gemini")
    assert "a-made-up-key" not in run.cassette.read_text()


async def test_gemini_on_vertex_signs_in_with_googles_credentials(server, monkeypatch):
    from google.oauth2.credentials import Credentials

    credentials = Credentials(None, "made-up", token_uri=f"{server.url}/token", client_id="c", client_secret="s")
    monkeypatch.setattr("google.auth.default", lambda scopes: (credentials, None))
    os.environ |= {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_VERTEX_BASE_URL": server.url}
    costs = []
    for location in ("global", "eu"):
        os.environ |= {"GOOGLE_CLOUD_PROJECT": "p", "GOOGLE_CLOUD_LOCATION": location}
        costs.append((await Agent("gemini:gemini-3.5-flash").arun("Go")).cost_usd)
    path, _, headers = server.seen[-1]
    assert path.startswith("/v1beta1/projects/p/locations/eu/publishers/google/models/gemini-3.5-flash:stream")
    assert (headers["authorization"], costs[1] / costs[0]) == ("Bearer a-made-up-token", pytest.approx(1.1))


@pytest.mark.parametrize("model", ["gemini:g", "openai-responses:g", "deepseek:g"])
def test_a_missing_key_is_named_before_anything_is_sent(model):
    with pytest.raises(SetupError, match=f"{model.partition(':')[0].partition('-')[0].upper()}_API_KEY is not set"):
        Agent(model).run("Go")


@pytest.mark.parametrize(
    ("url", "provider"),
    [
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("https://bedrock-mantle.us-east-1.api.aws/openai/v1", "aws"),
        ("https://europe-west4-aiplatform.googleapis.com", "google"),
        ("https://gateway.example/v1", "openai"),
    ],
)
def test_a_known_host_in_a_providers_variable_is_that_hosts_provider(url, provider):
    os.environ[table.OPENAI.url_variable] = url
    assert RemoteModel("openai:m", None, None).provider() == provider


def test_quirks_follow_the_host():
    assert RemoteModel("openai:m", "https://api.mistral.ai/v1", None).quirks.stream_usage is False
    assert RemoteModel("openai:m", "https://gateway.example/v1", None).quirks.max_tokens_param is None
    assert RemoteModel("openai:m", None, None).quirks.max_tokens_param == "max_completion_tokens"
