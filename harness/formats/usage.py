"""Usage as OpenAI's formats report it, in the many spellings of the servers that speak them."""

from __future__ import annotations

from harness.core.jsonio import Json
from harness.core.values import Charge
from harness.formats.base import as_count, as_object, as_string

_TICKS_PER_DOLLAR = 1e10  # xAI's unit
_MEDIA = ("audio", "image", "video")
MODALITIES = "modalities"  # our key in a charge's mode
CONTAINER = "container"  # in a charge's tool_uses. It is billed by its time, which no response tells.
_STANDARD_TIERS = ("", "default", "auto", "standard", "on_demand", "unspecified", "traffic_type_unspecified")


def charge_of(usage: Json, tier: object) -> Charge:
    given = usage | as_object(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    read = _first(given, "prompt_cache_hit_tokens", "cached_tokens", "cache_read_input_tokens", "num_cached_tokens")
    written = _first(given, "cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")
    cached = (read or 0) + (written or 0)
    prompt, output = _first(usage, "prompt_tokens", "input_tokens"), _first(usage, "completion_tokens", "output_tokens")
    total, thinking = as_count(usage.get("total_tokens")), thinking_tokens(usage) or 0
    if prompt is not None and prompt < cached:  # it should include them, but some gateways count as Anthropic does
        total, prompt = total and total + cached * (total < prompt + cached), prompt + cached
    if prompt is not None and total and total > prompt + (output or 0):
        output = total - prompt  # some servers count thinking only in the total
    elif output is not None and thinking > output and not total:
        output += thinking
    sides = {"input": given, "output": _output_details(usage)}
    counts = {f"{side}_{kind}": held.get(f"{kind}_tokens") for side, held in sides.items() for kind in _MEDIA}
    lifetimes = as_object(given.get("cache_write_tokens_details"))  # the list has the rate of 30 minutes only
    longer = sorted(name for name, count in lifetimes.items() if name != "ttl_30m_tokens" and as_count(count))
    return Charge(
        input=None if prompt is None else prompt - cached,
        cache_read=read,
        cache_write=written,
        output=output,
        mode=service_tier(tier) | modalities(counts) | ({"cache_write": " ".join(longer)} if longer else {}),
        stated_usd=stated_usd(usage),
    )


def service_tier(name: object) -> dict[str, str]:
    """For a charge's mode: a tier other than the standard one, in any format's spelling."""
    tier = as_string(name).lower().removeprefix("on_demand_")
    return {} if tier in _STANDARD_TIERS else {"processing" if tier == "batch" else "service_tier": tier}


def modalities(counts: Json) -> dict[str, str]:
    """For a charge's mode: the kinds of token, such as output_image, that may have a rate other than text's."""
    used = sorted(kind for kind, count in counts.items() if kind.endswith(_MEDIA) and as_count(count))
    return {MODALITIES: " ".join(used)} if used else {}


def thinking_tokens(usage: Json) -> int | None:
    return _first(usage | _output_details(usage), "reasoning_tokens", "thinking_tokens")


def _output_details(usage: Json) -> Json:
    return as_object(usage.get("completion_tokens_details") or usage.get("output_tokens_details"))


def stated_usd(usage: Json) -> float | None:
    """The cost that a gateway reports beside the counts, in any format."""
    cost = usage.get("cost", usage.get("estimated_cost"))
    amounts = [as_object(cost).get("total_cost", cost)]
    if cost is None and (ticks := _amount(usage.get("cost_in_usd_ticks"))) is not None:
        return ticks / _TICKS_PER_DOLLAR
    if usage.get("is_byok"):  # OpenRouter's own figure is then only its fee
        amounts.append(as_object(usage.get("cost_details")).get("upstream_inference_cost"))
    known = [amount for amount in map(_amount, amounts) if amount is not None]
    return sum(known) if len(known) == len(amounts) else None


def _amount(value: object) -> float | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if is_number and isinstance(value, int | float) and 0 <= value < 2**60 else None


def _first(counts: Json, *names: str) -> int | None:
    return next((count for name in names if (count := as_count(counts.get(name))) is not None), None)
