"""Facts about models: prices and context windows from genai-prices, and the premiums and cache sizes that it lacks."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from harness.core.jsonio import Json
from harness.core.values import Charge, Price
from harness.formats.usage import MODALITIES
from harness.providers.table import DEEPSEEK, PROVIDERS

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_TOKEN_RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
}
_SEARCH_FEE = {"searches": "web_searches_kcount"}
_TOOL_FEES = {"file_search": "storage_searches_kcount"}
_UNCOUNTED_RATES = ("requests_kcount", "output_reasoning_mtok", "output_citation_mtok")  # our total would be too low
_SEARCH_MODELS = re.compile(r"-search-(preview|api)")  # likewise: each call has a fee that the list lacks

# Keeping a call in one part of the world costs a tenth more for each token. Bedrock has that in its model ids. Each row
# has the key in a charge's mode that names the place, and the models that pay the premium.
_REGIONAL_PREMIUM = 1.1
_REGIONAL_MODELS = {
    "inference_geo": re.compile(r"claude"),
    "vertex_location": re.compile(r"claude-\w+-(4-[5-9](?!\d)|[5-9])|gemini-[3-9]"),
    "data_residency": re.compile(r"gpt-(5\.([4-9]|\d\d)|[6-9])"),
}
_SOLD_AT_LIST_PRICE = ("anthropic", "openai")  # clouds set prices of their own for other makers' models
# From December 2026 the list prices these as the newer models that the Gemini API puts in their place. Vertex has kept
# the models, and their prices.
_REROUTED_GEMINI, _BEFORE_REROUTING = re.compile(r"gemini-2\.5-(pro|flash)"), datetime(2026, 11, 30, tzinfo=UTC)
# DeepSeek's peak hours, in UTC, cost double. The list gives today's peak rates for every date and weekday.
_PEAK_MODELS, _PEAK_HOURS = re.compile(r"deepseek-(v4|flash)"), (1, 2, 3, 6, 7, 8, 9)
_FIRST_PEAK, _FIRST_OFF_PEAK_WEEKEND = date(2026, 8, 17), date(2026, 8, 23)
_ANYWHERE = ("global", "not_available", "")
# How long a prefix must be to be cached, by the providers' pages on prompt caching.
# The first match counts. Gateways write 4.5 for 4-5, and some put the version before the family.
_SMALLEST_PREFIXES = {
    r"opus-4[-.][56](?!\d)|haiku-4[-.]5|4[-.][56]-opus|4[-.]5-haiku": 4096,
    r"opus-4[-.]7(?!\d)|4[-.]7-opus|mythos-preview|3([-.]5)?-haiku|haiku-3": 2048,
    r"(opus|haiku|fable|mythos)-5|sonnet-5[-.]5(?!\d)": 512,
    r"gemini-2\.5": 2048,
    r"gemini-3-flash": 1024,
    r"gemini-": 4096,
    r"deepseek": 64,
}
_USUAL = 1024  # OpenAI's models, and the other Claude ones

LARGEST_MINIMUM = max(_SMALLEST_PREFIXES.values())


class _Listing(NamedTuple):
    info: ModelInfo
    seller: str
    priced_by: str  # the model's maker, where the list has no entry of the seller's own


def is_listed(provider: str, model: str) -> bool:
    return bool(model and _listing(provider, model))


def context_window(provider: str, model: str) -> int | None:
    listing = _listing(provider, model)
    return listing.info.context_window if listing else None


def list_price(provider: str, model: str, when: float, charge: Charge) -> Price | None:
    """For a listed model at a Unix time, and for a charge's mode and size. None if the list has no rate for that."""
    tiers = _tiers(provider, model, int(when // 60), tuple(charge.mode.items()))
    price = next((price for start, price in tiers if charge.all_input - charge.free_input > start), None)
    return None if price and charge.cache_write_1h and price.cache_write_1h is None else price


@lru_cache(maxsize=1024)
def _listing(provider: str, model: str) -> _Listing | None:
    from genai_prices.data_snapshot import get_snapshot  # slow to import, and no replay needs it

    snapshot = get_snapshot()
    resellers = (each for each in PROVIDERS if each.priced_as)  # earlier releases recorded these by their host
    provider = next((p.priced_as for p in resellers if provider == p.id or re.fullmatch(p.hosts, provider)), provider)
    if all(known.id != provider for known in snapshot.providers):  # its own look-up takes near misses too
        return None
    try:
        info = snapshot.find_provider_model(model, None, provider, None)[1]
    except LookupError:
        return None
    owner = next((each.id for each in snapshot.providers if any(own is info for own in each.models)), provider)
    return _Listing(info, provider, owner)


@lru_cache(maxsize=1024)
def _tiers(provider: str, model: str, minute: int, mode: tuple[tuple[str, str], ...]) -> list[tuple[int, Price]]:
    """Each price with the input size past which all of a call's tokens take it, largest first.

    Prices change with the date or the time of day, and never within a minute.
    """
    listing, context = _listing(provider, model), dict(mode)
    assert listing
    places = {key: context.pop(key, "") for key in _REGIONAL_MODELS}
    is_regional = any(place not in _ANYWHERE and _REGIONAL_MODELS[key].search(model) for key, place in places.items())
    modalities = context.pop(MODALITIES, "").split()
    when, factor = datetime.fromtimestamp(minute * 60, UTC), _REGIONAL_PREMIUM if is_regional else 1
    if places["vertex_location"] and _REROUTED_GEMINI.fullmatch(listing.info.id):
        when = min(when, _BEFORE_REROUTING)
    if provider == DEEPSEEK.id and _PEAK_MODELS.match(listing.info.id):
        when, factor = when.replace(hour=12), 2 if _is_peak(when) else 1
    if _SEARCH_MODELS.search(model) or not _has_rates(listing, context, when):
        return []
    listed = listing.info.get_prices(when, context or None)
    if all(rate is None for rate in vars(listed).values()):
        return [(-1, Price(0, 0))]
    if listed.input_mtok is None or listed.output_mtok is None or any(getattr(listed, r) for r in _UNCOUNTED_RATES):
        return []
    if not all(_costs_as_text(kind, listed, model) for kind in modalities):
        return []
    starts = {-1, *(tier.start for rate in vars(listed).values() for tier in getattr(rate, "tiers", ()))}
    return [(start, _price(listed, start + 1, factor)) for start in sorted(starts, reverse=True)]


def _has_rates(listing: _Listing, mode: dict[str, str], when: datetime) -> bool:
    """For this seller and mode. Where it has none, genai-prices would give the maker's standard ones."""
    if listing.priced_by != listing.seller:
        return not mode and listing.priced_by in _SOLD_AT_LIST_PRICE
    variants = listing.info.price_variants or ()
    return not mode or any(v.when == mode and (v.constraint is None or v.constraint.active(when)) for v in variants)


def _is_peak(when: datetime) -> bool:
    is_day_off = when.weekday() >= 5 and when.date() >= _FIRST_OFF_PEAK_WEEKEND
    return when.hour in _PEAK_HOURS and when.date() >= _FIRST_PEAK and not is_day_off


def _costs_as_text(kind: str, listed: Any, model: str) -> bool:
    """Where the list has no rate of its own, media that a model reads cost what text does, but for audio models."""
    side = kind.partition("_")[0]
    if (rate := getattr(listed, f"{kind}_mtok", None)) is None:
        return side == "input" and not (kind == "input_audio" and "audio" in model)
    return bool(rate == getattr(listed, f"{side}_mtok"))


def _price(listed: Any, input_tokens: int, premium: float) -> Price:
    def rates(names: dict[str, str], factor: float = 1) -> Json:
        known = {ours: rate for ours, theirs in names.items() if (rate := getattr(listed, theirs, None)) is not None}
        return {ours: round(_rate(rate, input_tokens) * factor, 12) for ours, rate in known.items()}

    return Price(**rates(_TOKEN_RATES, premium), **rates(_SEARCH_FEE), tool_fees=rates(_TOOL_FEES) or None)


def _rate(listed: Any, input_tokens: int) -> float:
    if hasattr(listed, "tiers"):
        return float(next((tier.price for tier in reversed(listed.tiers) if input_tokens > tier.start), listed.base))
    return float(listed)


@lru_cache(maxsize=256)
def smallest_cacheable_prefix(model: str) -> int:
    """In tokens."""
    return next((tokens for pattern, tokens in _SMALLEST_PREFIXES.items() if re.search(pattern, model)), _USUAL)
