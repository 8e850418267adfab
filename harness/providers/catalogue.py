"""List prices and context windows, from genai-prices, with the premiums that it leaves out."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from harness.core.jsonio import Json
from harness.core.values import Charge, Price
from harness.providers.table import PROVIDERS

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_TOKEN_RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
}
_UNCOUNTED_RATES = ("requests_kcount", "output_reasoning_mtok", "output_citation_mtok")  # our total would be too low

# Keeping a call in one part of the world costs a tenth more for each token. Bedrock has that in its model ids. Each row
# has the key in a charge's mode that names the place, and the models that pay the premium.
_REGIONAL_PREMIUM = 1.1
_REGIONAL_MODELS = {
    "inference_geo": re.compile(r"claude"),
    "vertex_location": re.compile(r"claude-\w+-(4-[5-9](?!\d)|[5-9])|gemini-[3-9]"),
}
_ANYWHERE = ("global", "not_available", "")


def is_listed(provider: str, model: str) -> bool:
    return bool(model and _model_info(provider, model))


def context_window(provider: str, model: str) -> int | None:
    info = _model_info(provider, model)
    return info.context_window if info else None


def list_price(provider: str, model: str, when: float, charge: Charge) -> Price | None:
    """For a listed model at a Unix time, and for a charge's mode and size."""
    mode = tuple((key, value) for key, value in charge.mode.items() if key not in _REGIONAL_MODELS)
    rates = _listed_rates(provider, model, int(when // 60), mode)
    if rates is None:
        return None
    is_regional = any(
        charge.mode.get(key, "") not in _ANYWHERE and models.search(model) for key, models in _REGIONAL_MODELS.items()
    )
    premium = _REGIONAL_PREMIUM if is_regional else 1
    tokens = {bucket: round(_rate(rates[bucket], charge) * premium, 12) for bucket in _TOKEN_RATES if bucket in rates}
    fees = {name: _rate(rates[name], charge) for name in charge.tool_uses if name in rates}
    searches = _rate(rates["searches"], charge) if "searches" in rates else None
    return Price(**tokens, searches=searches, tool_fees=fees or None)


@lru_cache(maxsize=1024)
def _model_info(provider: str, model: str) -> ModelInfo | None:
    from genai_prices.data_snapshot import get_snapshot  # slow to import, and no replay needs it

    snapshot = get_snapshot()
    resellers = (each for each in PROVIDERS if each.priced_as)  # earlier releases recorded these by their host
    provider = next((p.priced_as for p in resellers if provider == p.id or re.fullmatch(p.hosts, provider)), provider)
    if all(known.id != provider for known in snapshot.providers):  # its own look-up takes near misses too
        return None
    try:
        return snapshot.find_provider_model(model, None, provider, None)[1]
    except LookupError:
        return None


@lru_cache(maxsize=1024)
def _listed_rates(provider: str, model: str, minute: int, mode: tuple[tuple[str, str], ...]) -> Json | None:
    """Prices change with the date or the time of day, and never within a minute."""
    info = _model_info(provider, model)
    assert info
    listed = info.get_prices(datetime.fromtimestamp(minute * 60, UTC), dict(mode) or None)
    if all(rate is None for rate in vars(listed).values()):
        return {"input": 0, "output": 0}
    names = _TOKEN_RATES | {"searches": "web_searches_kcount", "file_search": "storage_searches_kcount"}
    rates = {ours: getattr(listed, theirs, None) for ours, theirs in names.items()}
    if rates["input"] is None or rates["output"] is None or any(getattr(listed, name) for name in _UNCOUNTED_RATES):
        return None
    return {bucket: rate for bucket, rate in rates.items() if rate is not None}


def _rate(listed: Any, charge: Charge) -> float:
    """Past the start of a long-context tier, all the tokens take its rate."""
    if hasattr(listed, "tiers"):
        return float(next((t.price for t in reversed(listed.tiers) if charge.all_input > t.start), listed.base))
    return float(listed)
