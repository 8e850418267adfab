"""Where a provider or a model departs from its format, as data. The formats and `RemoteModel` act on it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from msgspec import structs

from harness.core.jsonio import Json
from harness.core.values import Api
from harness.formats.request import NO_QUIRKS, Quirks
from harness.providers import table


@dataclass(frozen=True)
class Rule:
    """It applies to a call in the format `api`, to a model that matches `model`, at any of `providers`."""

    api: Api
    providers: tuple[table.Provider, ...] = ()  # none means everywhere, as behind a gateway
    model: str = ""  # a regular expression
    quirks: Json = field(default_factory=dict)  # fields of the formats' Quirks
    adds: Json = field(default_factory=dict)  # parameters that every request needs
    refuses: Mapping[str, str] = field(default_factory=dict)  # parameters to leave out, from which API version on


_SAMPLING = ("temperature", "top_p", "top_k")
_CLOUDS = (table.BEDROCK, table.BEDROCK_MANTLE, table.VERTEX)

RULES = (
    Rule("anthropic", model="claude", refuses=dict.fromkeys(_SAMPLING, "2026-10-21")),  # which the SDK sends
    Rule("anthropic", model=r"claude-(fable|mythos|[a-z]+-(4-[7-9]\b|[5-9]))", refuses=dict.fromkeys(_SAMPLING, "")),
    # InvokeModel refuses the SDK's version for Claude 4.6 and earlier, and takes this one for every model.
    Rule("anthropic", (table.BEDROCK,), adds={"anthropic_version": "bedrock-2023-05-31"}),
    Rule("anthropic", _CLOUDS, quirks={"cache_markers": "block"}),
    Rule("anthropic", model=r"claude-(fable|mythos|[a-z]+-[5-9])", quirks={"thinks": True}),
    Rule("openai-responses", model=r"(^|/)gpt-[34]|-chat(-|$)", quirks={"encrypted_reasoning": False}),
    Rule("openai", (table.OPENAI, table.AZURE), quirks={"max_tokens_param": "max_completion_tokens"}),
    Rule("openai", model=r"^(o\d|gpt-[5-9])", quirks={"max_tokens_param": "max_completion_tokens"}),
    # Claude through OpenRouter, or a gateway that names models as it does, caches only what is marked.
    Rule("openai", model=r"^~?anthropic/", quirks={"cache_markers": "block"}),
    Rule("openai", (table.DEEPSEEK,), quirks={"reasoning_with_calls": True}),
    Rule("openai", model=r"^deepseek-(reasoner|v\d)", quirks={"reasoning_with_calls": True}),
    Rule("openai", (table.GROQ,), quirks={"refused_fields": ("reasoning_content",)}),
    Rule("openai", (table.MISTRAL,), quirks={"call_ids": "[a-zA-Z0-9]{9}", "stream_usage": False}),
    Rule("openai", (table.MISTRAL,), quirks={"user_after_results": False}),
    Rule("openai", (table.GEMINI, table.VERTEX), model="gemini", quirks={"signed_calls": True}),
    Rule("gemini", (table.VERTEX,), quirks={"signer": "vertex", "server_tool_parts": False}),
    Rule("gemini", model=r"gemini-[12]\b", quirks={"server_tool_parts": False}),
)


@dataclass(frozen=True)
class Adjustments:
    """All the rules that apply to one model at one provider, merged."""

    quirks: Quirks = NO_QUIRKS
    adds: Mapping[str, object] = field(default_factory=dict)
    refuses: Mapping[str, str] = field(default_factory=dict)


@lru_cache(maxsize=256)
def adjustments_for(provider: table.Provider | None, api: Api, model: str) -> Adjustments:
    merged = Adjustments()
    for rule in RULES:
        if rule.api == api and (not rule.providers or provider in rule.providers) and re.search(rule.model, model):
            quirks = structs.replace(merged.quirks, **rule.quirks)
            merged = Adjustments(quirks, {**merged.adds, **rule.adds}, {**merged.refuses, **rule.refuses})
    return merged
