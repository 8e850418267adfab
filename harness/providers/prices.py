"""What a call cost: by the user's own price, else by the provider's own figure, else by the list price."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import structs

from harness.core.errors import SetupError
from harness.core.home import Home
from harness.core.values import Charge, Price
from harness.events import ModelFailed, ModelFinished, ModelRequested
from harness.formats import FORMATS
from harness.providers import catalogue
from harness.providers.table import BEDROCK, BY_PREFIX, OPENAI, VERTEX, of_url

_VERTEX_LOCATIONS = (r"/locations/([\w-]+)/", r"//([\w-]+)-aiplatform\.", r"//aiplatform\.(\w+)\.rep\.")
_OPENAI_REGION = re.compile(r"//(?:mtls-)?([a-z]{2})\.api\.")
# Tools whose replies look like a web search's but have another fee, each with the models for which that is so.
_OTHER_SEARCHES = {
    "enterpriseWebSearch": ("enterprise_web_search", "gemini"),
    "parallelAiSearch": ("parallel_ai_search", "gemini"),
    "exaAiSearch": ("exa_ai_search", "gemini"),
    "web_search_preview": ("web_search_preview", "gpt-4"),
}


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
        own: dict[str, Price] = {}
        for name, table in tables.items():
            price, model = _own_price(table, where := f"{home.prices}, [{name}]"), _as_recorded(name, where)
            if own.setdefault(model, price) != price:
                raise SetupError(f"{where}: another table prices the same model otherwise. Keep one of them.")
        return cls(own)

    def find(self, provider: str, *models: str, when: float, charge: Charge | None = None) -> Price | None:
        """The price of the first of `models` that has one, at a Unix time, for a charge's mode and size."""
        return self._own(provider, *models) or _listed(provider, models, when, charge or Charge())

    def bill(self, request: ModelRequested, result: ModelFinished, location: str | None = None) -> ModelFinished:
        """The result with the rates that apply and its cost. `location` is Vertex's, where no URL shows it."""
        charges = [
            charge if charge.costs() else self._priced(_as_sold(charge, request, location), request, result.model)
            for charge in result.charges
        ]
        free = isinstance(result, ModelFailed) and not result.failure.billed
        return structs.replace(result, charges=charges, cost_usd=0.0 if free else cost_of(charges))

    def _own(self, provider: str, *models: str) -> Price | None:
        return next(filter(None, (self.own.get(f"{provider}:{m}") or self.own.get(m) for m in models)), None)

    def _priced(self, charge: Charge, request: ModelRequested, answered_by: str) -> Charge:
        models: tuple[str, ...] = (answered_by, request.model)
        if charge.model not in ("", answered_by):
            models = (charge.model,)
        elif request.provider == BEDROCK.id:
            models = models[::-1]  # only the id that was asked for says whether it is global or regional
        if own := self._own(request.provider, *models):
            priced = structs.replace(charge, price=own, stated_usd=None)
            if priced.costs() or charge.stated_usd is None:
                return priced
        charge = structs.replace(charge, price=_listed(request.provider, models, request.time, charge) or charge.price)
        return charge if charge.stated_usd is None else _scaled_to(charge, charge.stated_usd)


def cost_of(charges: list[Charge]) -> float | None:
    costs = [sum(buckets.values()) if (buckets := charge.costs()) else charge.stated_usd for charge in charges]
    return None if not costs or None in costs else round(sum(filter(None, costs), 0.0), 12)


def _as_sold(charge: Charge, request: ModelRequested, location: str | None) -> Charge:
    """With what bears on the price but shows only in the request."""
    place = {"vertex_location": location} if location else _place_in(request.url or request.server, request.provider)
    charge = structs.replace(charge, mode=place | charge.mode)
    for tool in FORMATS[request.api].settings(request.params.value).tools if charge.searches else ():
        for prefix, (fee, models) in _OTHER_SEARCHES.items():
            if tool.schema is None and tool.name.startswith(prefix) and models in request.model:
                uses = charge.tool_uses | {fee: charge.searches}
                return structs.replace(charge, searches=0, tool_uses=uses, free_input=0)
    return charge


def _place_in(url: str, provider: str) -> dict[str, str]:
    if provider == OPENAI.id and (region := _OPENAI_REGION.search(url)):
        return {"data_residency": region[1]}
    if provider == VERTEX.id:
        location = next((found[1] for pattern in _VERTEX_LOCATIONS if (found := re.search(pattern, url))), None)
        if location or of_url(url) is VERTEX:
            return {"vertex_location": location or "global"}
    return {}


def _listed(provider: str, models: tuple[str, ...], when: float, charge: Charge) -> Price | None:
    known = next((model for model in models if catalogue.is_listed(provider, model)), None)
    return catalogue.list_price(provider, known, when, charge) if known else None


def _scaled_to(charge: Charge, stated_usd: float) -> Charge:
    """The provider's own figure is the cost. List prices only share it out among the kinds of token."""
    listed_usd = sum((charge.costs() or {}).values())
    if not (charge.price and listed_usd):
        return structs.replace(charge, price=None)
    scale, rates = stated_usd / listed_usd, structs.asdict(charge.price)
    fees = {name: fee * scale for name, fee in (rates.pop("tool_fees") or {}).items()}
    scaled = {bucket: rate * scale for bucket, rate in rates.items() if rate is not None}
    return structs.replace(charge, price=Price(**scaled, tool_fees=fees or None))


def _as_recorded(name: str, where: str) -> str:
    """A model may be named as `Agent` takes it, while calls are recorded under their provider's id."""
    prefix, colon, model = name.partition(":")
    is_miscased = colon and prefix not in BY_PREFIX and prefix.lower() in BY_PREFIX
    if is_miscased or name.split() != [name] or (colon and not (prefix and model)) or "*" in name:
        raise SetupError(f'{where}: this name matches no model. Write it whole, as in ["openai:gpt-5"] or ["gpt-5"].')
    return f"{BY_PREFIX[prefix].id}:{model}" if colon and prefix in BY_PREFIX else name


def _own_price(table: Any, where: str) -> Price:
    unknown = [key for key in table if key not in Price.__struct_fields__] if isinstance(table, dict) else []
    try:
        if unknown:
            raise ValueError(f"{unknown[0]!r} is none of {', '.join(Price.__struct_fields__)}")
        return msgspec.convert(table, Price)
    except ValueError as error:
        raise SetupError(
            f'{where}: {error}. Write ["model-name"] in quotes, then input = and output = in dollars a million tokens.'
        ) from None
