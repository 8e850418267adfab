"""A fee, a tier or a seller has its own price or none, and never the standard one."""

import json
import os
import threading
from collections import Counter
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from harness import Agent, cost
from harness.core.values import Price
from harness.providers.prices import Prices
from harness.providers.table import provider_at
from tests.providers.test_prices import WHEN, billed, message

DECEMBER = datetime(2026, 12, 15, tzinfo=UTC)


def approx(dollars):
    return None if dollars is None else pytest.approx(dollars)


def chat(model, tier=None, *, provider="openai", details=None, **sent):
    usage = {"prompt_tokens": 100_000, "completion_tokens": 0, "prompt_tokens_details": details}
    body = {"choices": [{"message": {"content": "Hi"}}], "usage": usage, "service_tier": tier, "model": model}
    return billed(body, model, api="openai", provider=provider, **sent)


def gemini(model="gemini-3-flash-preview", *, usage=(), candidate=(), parts=(), **sent):
    counts = {"promptTokenCount": 200, "candidatesTokenCount": 1000} | dict(usage)
    reply = {"content": {"parts": [*parts, {"text": "Hi"}]}, "finishReason": "STOP"} | dict(candidate)
    body = {"candidates": [reply], "usageMetadata": counts, "modelVersion": model}
    return billed(body, model, api="gemini", provider="google", **sent)


def responses(model, *output, **sent):
    body = {"object": "response", "status": "completed", "output": output}
    usage = {"input_tokens": 0, "output_tokens": 0}
    return billed(body | {"usage": usage}, model, api="openai-responses", provider="openai", **sent)


@pytest.mark.parametrize(
    ("provider", "model", "tier", "when", "dollars"),
    [
        ("openai", "gpt-5", "default", WHEN, 0.125),
        ("openai", "gpt-5", "flex", WHEN, 0.0625),
        ("openai", "gpt-5", "priority", WHEN, 0.25),
        ("openai", "gpt-5", "priority", datetime(2026, 1, 1, tzinfo=UTC), None),  # before the list has that rate
        ("openai", "gpt-5", "scale", WHEN, None),
        ("openai", "gpt-4o", "flex", WHEN, None),
        ("azure", "gpt-5", "default", WHEN, 0.125),
        ("azure", "gpt-5", "priority", WHEN, None),  # the listed rate is OpenAI's
        ("azure", "deepseek-v4-pro", None, WHEN, None),  # and this one is DeepSeek's
        ("groq", "openai/gpt-oss-120b", "on_demand", WHEN, 0.015),
    ],
)
def test_a_tier_has_its_sellers_rate_or_none(provider, model, tier, when, dollars):
    assert chat(model, tier, provider=provider, when=when).cost_usd == approx(dollars)


@pytest.mark.parametrize(("lifetime", "is_priced"), [("ttl_30m_tokens", True), ("ttl_12h_tokens", False)])
def test_openais_longer_cache_lifetime_is_unpriced(lifetime, is_priced):
    lifetimes = {"ttl_30m_tokens": 0, "ttl_12h_tokens": 0, lifetime: 1000}
    result = chat("gpt-5.6-sol", details={"cache_write_tokens": 1000, "cache_write_tokens_details": lifetimes})
    assert (result.cost_usd is not None) == is_priced


def test_an_hours_cache_write_with_no_listed_rate_is_unpriced():
    written = message(cache_creation_input_tokens=10, cache_creation={"ephemeral_1h_input_tokens": 10})
    assert billed(message(), "anthropic/claude-sonnet-4", provider="openrouter").cost_usd == 0
    assert billed(written, "anthropic/claude-sonnet-4", provider="openrouter").cost_usd is None


def test_your_own_price_covers_every_tier():
    assert chat("gpt-5", "scale", prices=Prices({"gpt-5": Price(1, 1)})).cost_usd == 0.1


@pytest.mark.parametrize(
    ("url", "dollars"),
    [
        ("generativelanguage.googleapis.com/v1beta", 0.2625),
        ("aiplatform.googleapis.com/v1/publishers/google", 0.9),
        ("aiplatform.mtls.googleapis.com/v1/publishers/google", 0.9),
        ("aiplatform.googleapis.com/v1/projects/p/locations/global/publishers/google", 0.9),
        ("europe-west1-aiplatform.googleapis.com/v1/projects/p/locations/europe-west1/publishers/google", 0.9),
    ],
)
def test_vertex_keeps_the_price_of_a_model_that_the_gemini_api_replaced(url, dollars):
    usage = {"promptTokenCount": 300_000, "candidatesTokenCount": 10_000}
    assert gemini("gemini-2.5-pro", usage=usage, url=f"https://{url}", when=DECEMBER).cost_usd == approx(dollars)


@pytest.mark.parametrize(
    ("moment", "rate"),
    [
        ("2026-08-14 02:00", 0.14),  # before there were peak hours
        ("2026-08-17 00:59", 0.22),
        ("2026-08-17 01:00", 0.44),
        ("2026-08-22 09:59", 0.44),  # the last Saturday that had them
        ("2026-08-23 09:59", 0.22),
        ("2026-09-14 04:00", 0.15),
        ("2026-09-14 06:00", 0.3),
    ],
)
def test_deepseeks_peak_rates_hold_from_their_date_and_on_weekdays(moment, rate):
    when = datetime.fromisoformat(moment + "Z")
    assert chat("deepseek-v4-flash", provider="deepseek", when=when).cost_usd == approx(rate / 10)


@pytest.mark.parametrize(("host", "premium"), [("", 1), ("mtls.", 1), ("eu.", 1.1), ("mtls-us.", 1.1)])
def test_openais_other_hosts_are_known_and_its_regions_cost_more_for_newer_models(host, premium):
    url = f"https://{host}api.openai.com/v1/chat/completions"
    assert chat("gpt-5.4", provider=provider_at(url), url=url).cost_usd == approx(0.25 * premium)
    assert chat("gpt-5", provider=provider_at(url), url=url).cost_usd == approx(0.125)


def test_a_search_tool_with_a_fee_of_its_own_is_not_priced_as_the_usual_one():
    search, preview = {"type": "web_search_call"}, [{"type": "web_search_preview"}]
    assert responses("gpt-4o", search, tools=[{"type": "web_search"}]).cost_usd == 0.01
    assert responses("gpt-5", search, tools=preview).cost_usd == 0.01
    assert responses("gpt-4o", search, tools=preview).cost_usd is None
    searched = {"groundingMetadata": {"webSearchQueries": ["q"]}}
    for name in ("enterpriseWebSearch", "parallelAiSearch", "exaAiSearch"):
        assert gemini(candidate=searched, tools=[{name: {}}]).cost_usd is None


@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        ({"service_tier": "standard", "speed": "standard"}, 5),
        ({"speed": "fast"}, 10),
        ({"service_tier": "priority"}, None),
        ({"service_tier": "batch", "speed": "fast"}, None),
    ],
)
def test_anthropics_modes(usage, dollars):
    assert billed(message(input_tokens=1_000_000, **usage)).cost_usd == dollars


def test_a_container_is_unpriced_until_it_has_a_fee_unless_a_search_brought_it():
    container, own = {"container": {"id": "c"}}, Prices({"m": Price(1, 1, tool_fees={"container": 30})})
    assert billed(message() | container).cost_usd is None
    assert billed(message() | container, "m", prices=own).cost_usd == 0.03
    assert billed(message(server_tool_use={"web_fetch_requests": 1}) | container).cost_usd == 0
    code, shell = {"type": "code_interpreter_call"}, {"type": "shell_call"}
    assert responses("m", code, code, prices=own).cost_usd == 0.03
    assert responses("gpt-5", shell | {"environment": {"type": "container_reference"}}).cost_usd is None
    assert responses("gpt-5", shell | {"environment": {"type": "local"}}).cost_usd == 0


@pytest.mark.parametrize("model", ["gpt-4o-search-preview", "gpt-5-search-api"])
def test_a_model_that_searches_in_every_call_is_unpriced(model):
    assert chat(model).cost_usd is None


@pytest.mark.parametrize(
    ("model", "usage", "times_standard"),
    [
        ("gemini-3-flash-preview", {"serviceTier": "standard", "trafficType": "ON_DEMAND"}, 1),
        ("gemini-3-flash-preview", {"serviceTier": "flex"}, None),
        ("gemini-3-flash-preview", {"serviceTier": "standard", "trafficType": "ON_DEMAND_PRIORITY"}, None),
        ("gemini-3-flash-preview", {"trafficType": "ON_DEMAND_OFFPEAK"}, None),
        ("gemini-3-flash-preview", {"trafficType": "PROVISIONED_THROUGHPUT"}, None),
        ("gemini-4-argon", {"serviceTier": "flex"}, 0.5),
    ],
)
def test_geminis_tiers(model, usage, times_standard):
    standard = gemini(model, when=DECEMBER).cost_usd
    assert gemini(model, usage=usage, when=DECEMBER).cost_usd == approx(times_standard and times_standard * standard)


SEARCHED = {"groundingMetadata": {"webSearchQueries": ["q"]}}
FETCHED = {"toolUsePromptTokenCount": 20_000}
MAPS, WEB, FILE = {"maps": {"title": "Cafe"}}, {"web": {"title": "Page"}}, {"retrievedContext": {"title": "File"}}


@pytest.mark.parametrize(
    ("grounding", "usage", "searches", "uses"),
    [
        ({"webSearchQueries": ["a", "b"], "groundingChunks": [MAPS]}, {}, 0, {"google_maps": 2}),
        ({"retrievalQueries": ["a"], "googleMapsWidgetContextToken": "t"}, {}, 0, {"google_maps": 1}),
        ({"webSearchQueries": ["a"], "groundingChunks": [MAPS, WEB]}, {}, 1, {"google_maps": 1}),
        ({"imageSearchQueries": ["a", "b"]}, {}, 0, {"image_search": 2}),
        ({"retrievalQueries": ["a"], "groundingChunks": [FILE]}, {}, 0, {"retrieval": 1}),
        ({"groundingChunks": [FILE]}, {"trafficType": "ON_DEMAND"}, 0, {"retrieval": 1}),
        ({"groundingChunks": [FILE]}, {}, 0, {}),  # the Gemini API's file search, which has no fee
    ],
)
def test_grounding_with_an_unlisted_fee_is_unpriced_until_it_has_one(grounding, usage, searches, uses):
    reply = {"candidate": {"groundingMetadata": grounding}, "usage": usage}
    result = gemini(**reply)
    assert (result.charges[0].searches, result.charges[0].tool_uses) == (searches, uses)
    assert (result.cost_usd is None) == bool(uses)
    own = Prices({"m": Price(0, 0, searches=0, tool_fees=dict.fromkeys(uses, 1000))})
    assert gemini("m", prices=own, **reply).cost_usd == sum(uses.values())


@pytest.mark.parametrize(
    ("candidate", "parts", "dollars"),
    [
        (SEARCHED, [], 0.0171),
        (SEARCHED, [{"toolCall": {"toolType": "GOOGLE_SEARCH_WEB"}}], 0.0171),
        (SEARCHED, [{"executableCode": {"code": "1"}}], 0.0271),
        (SEARCHED | {"urlContextMetadata": {"urlMetadata": [{}]}}, [], 0.0271),
        ({}, [], 0.0131),
    ],
)
def test_what_google_search_alone_fetched_is_counted_but_not_charged(candidate, parts, dollars):
    result = gemini(usage=FETCHED, candidate=candidate, parts=parts)
    assert (result.tokens.input, result.cost_usd) == (20_200, approx(dollars))


def test_free_tokens_do_not_reach_the_long_context_tier():
    result = gemini("gemini-3.1-pro-preview", usage={"toolUsePromptTokenCount": 300_000}, candidate=SEARCHED)
    assert result.cost_usd == approx(200 * 2e-6 + 1000 * 12e-6 + 0.014)


def test_our_own_search_on_vertex_has_vertexs_price_and_its_items_add_up():
    class Searching(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            reply = {"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"} | SEARCHED
            usage = {"promptTokenCount": 200, "candidatesTokenCount": 1000} | FETCHED
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"candidates": [reply], "usageMetadata": usage}).encode())

    with HTTPServer(("127.0.0.1", 0), Searching) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        os.environ |= {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": "made-up"}
        os.environ["GOOGLE_VERTEX_BASE_URL"] = f"http://127.0.0.1:{server.server_port}"
        run = Agent("gemini:gemini-2.5-pro", tools=[{"googleSearch": {}}]).run("Go")

    by_kind = Counter()
    for item in cost.of_run(run).items:
        by_kind[item.kind if item.kind in ("fee", "output", "tool result") else "request"] += item.cost_usd
    assert by_kind == pytest.approx({"request": 200 * 1.25e-6, "tool result": 0, "output": 0.01, "fee": 0.035})
    assert run.cost_usd == approx(by_kind.total())
