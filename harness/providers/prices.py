"""Prices by provider and model: the user's own first, then those of genai-prices."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import structs

from harness.core.errors import SetupError
from harness.core.home import Home
from harness.core.jsonio import Json
from harness.core.values import Charge, Price
from harness.events import ModelFailed, ModelFinished, ModelRequested

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_CATALOGUE_FIELDS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
    "searches": "web_searches_kcount",
}
_UNCOUNTED_FIELDS = ("requests_kcount", "output_reasoning_mtok", "output_citation_mtok")  # our total would be too low


class Prices:
    def __init__(self, own: Mapping[str, Price] | None = None) -> None:
        self.own = dict(own or {})  # by "model" or "provider:model"

    @classmethod
    def load(cls, home: Home) -> Prices:
        """With the user's prices.toml, if there is one."""
        try:
            tables = tomllib.loads(home.prices.read_text(encoding="utf-8-sig"))
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except (OSError, ValueError, RecursionError) as error:
            raise SetupError(f"Cannot read {home.prices} as UTF-8 TOML: {error}") from None
        return cls({model: _own_price(table, f"{home.prices}, [{model}]") for model, table in tables.items()})

    def find(self, provider: str, *models: str, when: float, charge: Charge | None = None) -> Price | None:
        """The price of the first of `models` that has one, at a Unix time, for a charge's mode and size."""
        for model in models:
            if own := self.own.get(f"{provider}:{model}") or self.own.get(model):
                return own
        known = next((model for model in models if model and _catalogue_model(provider, model)), None)
        return _catalogue_price(provider, known, when, charge or Charge()) if known else None

    def bill(self, request: ModelRequested, result: ModelFinished) -> ModelFinished:
        """The result with the rates that apply and its cost. Rates that already price a charge stay."""
        charges = []
        for charge in result.charges:
            models = (charge.model,) if charge.model not in ("", result.model) else (result.model, request.model)
            price = None if charge.costs() else self.find(request.provider, *models, when=request.time, charge=charge)
            charges.append(structs.replace(charge, price=price or charge.price))
        free = isinstance(result, ModelFailed) and not result.failure.billed
        return structs.replace(result, charges=charges, cost_usd=0.0 if free else cost_of(charges))


def cost_of(charges: list[Charge]) -> float | None:
    costs = [charge.costs() for charge in charges]
    if not costs or None in costs:
        return None
    return round(sum(sum(buckets.values()) for buckets in costs if buckets), 12)


def context_window(provider: str, model: str) -> int | None:
    info = _catalogue_model(provider, model)
    return info.context_window if info else None


@lru_cache(maxsize=256)
def provider_at(url: str) -> str:
    """The provider that is known to answer at a URL. For any other, its host and port, which have no prices."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, url).id
    except LookupError:
        return urlsplit(url).netloc.rpartition("@")[2]


def _own_price(table: Any, where: str) -> Price:
    unknown = [key for key in table if key not in _CATALOGUE_FIELDS] if isinstance(table, dict) else []
    try:
        if unknown:
            raise ValueError(f"{unknown[0]!r} is none of {', '.join(_CATALOGUE_FIELDS)}")
        return msgspec.convert(table, Price)
    except ValueError as error:
        raise SetupError(
            f'{where}: {error}. Write ["model-name"] in quotes, then input = and output = in dollars a million tokens.'
        ) from None


@lru_cache(maxsize=1024)
def _catalogue_model(provider: str, model: str) -> ModelInfo | None:
    from genai_prices.data_snapshot import get_snapshot  # slow to import, and no replay needs it

    snapshot = get_snapshot()
    if all(known.id != provider for known in snapshot.providers):  # its own look-up takes near misses too
        return None
    try:
        return snapshot.find_provider_model(model, None, provider, None)[1]
    except LookupError:
        return None


@lru_cache(maxsize=1024)
def _listed_rates(provider: str, model: str, minute: int, mode: tuple[tuple[str, str], ...]) -> Json | None:
    """Prices change with the date or the time of day, and never within a minute."""
    info = _catalogue_model(provider, model)
    assert info
    listed = info.get_prices(datetime.fromtimestamp(minute * 60, UTC), dict(mode) or None)
    if all(rate is None for rate in vars(listed).values()):
        return {"input": 0, "output": 0}
    rates = {ours: getattr(listed, theirs, None) for ours, theirs in _CATALOGUE_FIELDS.items()}
    if rates["input"] is None or rates["output"] is None or any(getattr(listed, f) for f in _UNCOUNTED_FIELDS):
        return None
    return {bucket: rate for bucket, rate in rates.items() if rate is not None}


def _catalogue_price(provider: str, model: str, when: float, charge: Charge) -> Price | None:
    rates = _listed_rates(provider, model, int(when // 60), tuple(charge.mode.items()))
    return Price(**{bucket: _rate(rate, charge) for bucket, rate in rates.items()}) if rates else None


def _rate(listed: Any, charge: Charge) -> float:
    """Past the start of a long-context tier, all the tokens take its rate."""
    if hasattr(listed, "tiers"):
        return float(next((t.price for t in reversed(listed.tiers) if charge.all_input > t.start), listed.base))
    return float(listed)
