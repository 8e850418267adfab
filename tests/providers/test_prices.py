import json
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from harness.core.errors import SetupError
from harness.core.history import EMPTY, Shared
from harness.core.values import Charge, Price, Tokens
from harness.events import ModelReplied, ModelRequested
from harness.formats import FORMATS
from harness.providers.catalogue import smallest_cacheable_prefix
from harness.providers.prices import Prices, cost_of
from harness.providers.response import Response
from harness.providers.table import provider_at

WHEN = datetime(2026, 11, 16, 12, tzinfo=UTC)


def billed(body, model="claude-opus-5", *, api="anthropic", provider=None, prices=None, status=200, **sent):
    """`body` is a response, or the events of a stream. `sent` may hold the request's url, tools and date."""
    response, streamed = Response(FORMATS[api]), isinstance(body, list)
    response.begin(status, {"content-type": "text/event-stream" if streamed else "application/json"})
    frames = "".join(f"data: {json.dumps(event)}\n\n" for event in body) if streamed else json.dumps(body)
    response.feed(frames.encode())
    params, when = Shared({"model": model, "tools": sent.get("tools", [])}), sent.get("when", WHEN).timestamp()
    request = ModelRequested("1", api, provider or api, params, EMPTY, url=sent.get("url"), time=when)
    return (prices or Prices()).bill(request, response.result("1"))


def message(**usage):
    return {"content": [], "stop_reason": "end_turn", "usage": {"input_tokens": 0, "output_tokens": 0} | usage}


def test_fresh_read_and_written_tokens_are_three_buckets():
    result = billed(message(input_tokens=5, cache_read_input_tokens=128_955, cache_creation_input_tokens=1253))
    assert result.tokens == Tokens(5, 128_955, 1253, 0)
    assert result.tokens.all_input == 130_213
    assert result.cost_usd == pytest.approx((5 * 5 + 128_955 * 0.5 + 1253 * 6.25) / 1e6)


def test_a_streams_delta_overwrites_usage_field_by_field():
    start = {"type": "message_start", "message": message(input_tokens=100, output_tokens=1)}
    delta = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 15}}
    assert billed([start, delta, {"type": "message_stop"}]).tokens == Tokens(input=100, output=15)


def test_each_cache_lifetime_has_its_own_rate():
    lifetimes = {"ephemeral_5m_input_tokens": 600_000, "ephemeral_1h_input_tokens": 400_000}
    assert billed(message(cache_creation_input_tokens=1_000_000, cache_creation=lifetimes)).cost_usd == 7.75


def test_every_iteration_is_billed_at_its_own_models_price():
    own = {"input_tokens": 1000, "output_tokens": 100}
    result = billed(message(**own, iterations=[own, own | {"model": "claude-haiku-4-5"}]))
    assert result.cost_usd == pytest.approx((1000 * 5 + 100 * 25 + 1000 * 1 + 100 * 5) / 1e6)


def test_an_iteration_of_an_unknown_model_leaves_the_call_unpriced():
    own = {"input_tokens": 1000, "output_tokens": 100}
    assert billed(message(iterations=[own, own | {"model": "secret-advisor"}])).cost_usd is None


def test_cache_writes_inside_prompt_tokens_are_counted_once():
    details = {"cached_tokens": 300, "cache_write_tokens": 600}
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": details}
    body = {"choices": [{"message": {"content": "Hi"}}], "usage": usage}
    result = billed(body, "anthropic/claude-sonnet-4.6", api="openai", provider="openrouter")
    assert result.tokens == Tokens(100, 300, 600, 10)
    assert result.cost_usd == pytest.approx((100 * 3 + 300 * 0.3 + 600 * 3.75 + 10 * 15) / 1e6)


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("anthropic", "unreleased-model"),
        ("localhost:11434", "deepseek-r1:7b"),
        ("my-anthropic-gateway.example", "claude-opus-5"),
        ("perplexity", "sonar"),  # it has a fee for each request, which no bucket holds
    ],
)
def test_an_unknown_price_is_none_and_never_zero(provider, model):
    assert billed(message(input_tokens=10), model, provider=provider).cost_usd is None


def test_a_stream_with_no_usage_has_no_tokens_and_no_cost():
    result = billed(
        [{"choices": [{"index": 0, "delta": {"content": "Hi"}, "finish_reason": "stop"}]}], "gpt-4o", api="openai"
    )
    assert (result.message["content"], result.tokens, result.cost_usd) == ("Hi", Tokens(), None)


def test_a_rejected_request_costs_nothing():
    assert billed({"error": {"type": "rate_limit_error"}}, "unreleased-model", status=429).cost_usd == 0


def test_a_batch_is_half_price():
    assert billed(message(input_tokens=1_000_000, service_tier="batch")).cost_usd == 2.5


@pytest.mark.parametrize(("tokens", "rate"), [(200_000, 3), (200_001, 6)])
def test_past_the_long_context_tier_every_token_takes_its_rate(tokens, rate):
    assert billed(message(input_tokens=tokens), "claude-sonnet-4-5").cost_usd == pytest.approx(tokens * rate / 1e6)


@pytest.mark.parametrize("provider_id", ["anthropic", "openai", "deepseek", "google"])
@pytest.mark.parametrize("fresh", [1000, 400_000])
def test_the_catalogue_gives_the_same_cost_by_its_own_arithmetic(provider_id, fresh):
    provider = next(each for each in get_snapshot().providers if each.id == provider_id)
    usage = genai_prices.Usage(
        input_tokens=fresh + 500, cache_read_tokens=300, cache_write_tokens=200, output_tokens=70
    )
    ours, theirs = {}, {}
    for model in provider.models:
        charge = Charge(fresh, 300, 200, 70)
        if price := Prices().find(provider_id, model.id, when=WHEN.timestamp(), charge=charge):
            ours[model.id] = cost_of([Charge(fresh, 300, 200, 70, price=price)])
            paid = genai_prices.calc_price(usage, model.id, provider_id=provider_id, genai_request_timestamp=WHEN)
            theirs[model.id] = float(paid.total_price)
    assert len(ours) >= 5
    assert ours == pytest.approx(theirs)


def test_a_url_names_its_provider_or_else_its_host():
    assert provider_at("https://api.deepseek.com/chat/completions") == "deepseek"
    assert provider_at("http://user:password@localhost:8080/v1") == "localhost:8080"


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_own_prices_come_first_and_a_providers_before_a_bare_name(home, start):
    home.prices.write_text(
        start + '["claude-opus-5"]\r\ninput = 1\r\noutput = 2\r\n["aws:claude-opus-5"]\r\ninput = 3\r\noutput = 4\r\n'
    )
    prices = Prices.load(home)
    assert prices.find("anthropic", "claude-opus-5", when=0) == Price(1, 2)
    assert prices.find("aws", "claude-opus-5", when=0) == Price(3, 4)


def test_a_missing_search_rate_can_be_added_later_but_a_recorded_cost_stays():
    request = ModelRequested("1", "anthropic", "anthropic", Shared({"model": "mine"}), EMPTY)
    searching = message(input_tokens=1_000_000, server_tool_use={"web_search_requests": 2})
    unpriced = billed(searching, "mine", prices=Prices({"mine": Price(1, 1)}))
    priced = Prices({"mine": Price(1, 1, searches=10)}).bill(request, unpriced)
    again = Prices({"mine": Price(9, 9, searches=90)}).bill(request, priced)
    assert (unpriced.cost_usd, priced.cost_usd, again.cost_usd) == (None, 1.02, 1.02)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"[gpt-4.1]\ninput = 1\noutput = 1", "in quotes"),
        (b"[m]\ninput = 1", "output"),
        (b"[m]\ninput = 1\noutput = 1\ncached = 1", "'cached' is none of"),
        (b"[m]\ninput = -1\noutput = 1", "0 or more"),
        (b"[m]\ninput = nan\noutput = 1", "0 or more"),
        (b'[m]\ninput = "$3"\noutput = 1', "input"),
        (b"m = 3", "in quotes"),
        (b"[m]\ninput = 1,5", "line 2"),
        ("[m]".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_price_file_is_named_with_its_fault(home, content, complaint):
    home.prices.write_bytes(content)
    with pytest.raises(SetupError, match=complaint) as raised:
        Prices.load(home)
    assert str(home.prices) in str(raised.value)


def stating(cost, **usage):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "cost": cost} | usage
    return {"choices": [{"message": {"content": "Hi"}}], "usage": usage}


@pytest.mark.parametrize("model", ["nobody/knows-this", "anthropic/claude-sonnet-4.6"])
def test_a_gateways_own_figure_is_the_cost_and_is_marked(model):
    result = billed(stating(0.0135), model, api="openai", provider="openrouter")
    [charge] = result.charges
    assert (result.cost_usd, charge.stated_usd) == (0.0135, 0.0135)
    assert charge.costs() is None if "nobody" in model else charge.costs()["input"] == pytest.approx(0.009)


def test_the_users_own_price_comes_before_a_gateways_figure():
    result = billed(stating(0.0135), "m", api="openai", prices=Prices({"m": Price(1, 0)}))
    assert (result.cost_usd, result.charges[0].stated_usd) == (0.001, None)


@pytest.mark.parametrize(("tool", "cost"), [("file_search", 0.005), ("image_generation", None)])
def test_a_built_in_tools_fee_is_added_or_leaves_the_call_unpriced(tool, cost):
    request = ModelRequested("1", "openai", "openai", Shared({"model": "gpt-5"}), EMPTY, time=WHEN.timestamp())
    result = ModelReplied("stop", charges=[Charge(0, 0, 0, 0, tool_uses={tool: 2})], id="1")
    assert Prices().bill(request, result).cost_usd == cost
    assert Prices({"gpt-5": Price(1, 1, tool_fees={tool: 40})}).bill(request, result).cost_usd == 0.08


@pytest.mark.parametrize(
    ("model", "location", "dollars"),
    [
        ("claude-haiku-4-5", "europe-west1", 1.1),
        ("claude-haiku-4-5", "global", 1),
        ("claude-sonnet-4@20250514", "eu", 3),
    ],
)
def test_another_programs_call_to_vertex_is_priced_by_the_location_in_its_url(model, location, dollars):
    url = f"https://aiplatform.googleapis.com/v1/projects/p/locations/{location}/publishers/anthropic/models/{model}"
    request = ModelRequested(
        "1", "anthropic", "google", Shared({"model": model}), EMPTY, url=url, time=WHEN.timestamp()
    )
    result = ModelReplied("end_turn", charges=[Charge(100_000, 0, 0, 0)], id="1")
    assert Prices().bill(request, result).cost_usd == pytest.approx(dollars / 10)


@pytest.mark.parametrize(
    ("model", "tokens"),
    [
        ("claude-opus-5", 512),
        ("claude-sonnet-5-5", 512),
        ("claude-sonnet-5", 1024),
        ("claude-opus-4-20250514", 1024),
        ("claude-opus-4-7", 2048),
        ("claude-3-5-haiku-latest", 2048),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", 4096),
        ("anthropic/claude-4.6-opus", 4096),
        ("gpt-5", 1024),
    ],
)
def test_the_smallest_cacheable_prefix_is_the_models_own(model, tokens):
    assert smallest_cacheable_prefix(model) == tokens


@pytest.mark.parametrize(
    ("model", "side", "modality", "is_priced"),
    [
        ("gemini-2.5-flash-image", "candidates", "IMAGE", False),
        ("gemini-2.5-flash-image", "candidates", "TEXT", True),
        ("gemini-2.5-flash-image", "prompt", "IMAGE", True),
        ("gemini-2.5-flash", "candidates", "AUDIO", False),
        ("gemini-2.0-flash", "prompt", "AUDIO", False),
    ],
)
def test_geminis_media_are_not_priced_as_text_where_they_have_their_own_rate(model, side, modality, is_priced):
    details = {f"{side}TokensDetails": [{"modality": modality, "tokenCount": 9}]}
    body = {"usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 9} | details}
    assert (billed(body, model, api="gemini", provider="google").cost_usd is not None) == is_priced


@pytest.mark.parametrize("side", ["prompt", "completion"])
@pytest.mark.parametrize("audio", [0, 5])
def test_nor_is_openais_audio(side, audio):
    usage = {"prompt_tokens": 9, "completion_tokens": 9, f"{side}_tokens_details": {"audio_tokens": audio}}
    result = billed({"choices": [{"message": {"content": "Hi."}}], "usage": usage}, "gpt-audio", api="openai")
    assert (result.cost_usd is None) == bool(audio)
