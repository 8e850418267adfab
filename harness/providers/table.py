"""The providers, as data: what each is called, where it answers, and which variables set it up.

To add one, add a row. A provider that only needs prices needs none, since genai-prices knows it by its URL.
"""

from __future__ import annotations

import ipaddress
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import urlsplit

from harness.core.values import Api

# Our loop sends it to loopback servers, so that our own proxy counts the call once. On a reply it means "played back".
ATTEMPT_HEADER = "x-harness-attempt"
MASKED_HEADER = "x-harness-masked"  # the sender stores this call through masks that a proxy lacks


@dataclass(frozen=True, eq=False)
class Provider:
    id: str  # as cassettes record it, and as genai-prices knows it
    hosts: str  # a regular expression
    prefixes: Mapping[str, Api] = field(default_factory=dict)  # each, as in "openai:NAME", chooses a format
    url: str = ""  # the default base URL
    url_variable: str = ""
    key_variables: tuple[str, ...] = ()
    clients: tuple[str, ...] = ()  # the SDK classes that reach it through client=, without their "Async"
    priced_as: str = ""  # where genai-prices knows it by another id

    def url_from_environment(self) -> str:
        return os.environ.get(self.url_variable, "").strip()

    def key(self) -> str:
        return next(filter(None, (os.environ.get(name, "").strip() for name in self.key_variables)), "")


ANTHROPIC = Provider(
    "anthropic",
    hosts=r"api\.anthropic\.com",
    prefixes={"anthropic": "anthropic"},
    url="https://api.anthropic.com",
    url_variable="ANTHROPIC_BASE_URL",
    key_variables=("ANTHROPIC_API_KEY",),
)
OPENAI = Provider(
    "openai",
    hosts=r"(((mtls-)?[a-z]{2}|mtls)\.)?api\.openai\.com",
    prefixes={"openai": "openai", "openai-responses": "openai-responses"},
    url="https://api.openai.com/v1",
    url_variable="OPENAI_BASE_URL",
    key_variables=("OPENAI_API_KEY",),
)
DEEPSEEK = Provider(
    "deepseek",
    hosts=r"api\.deepseek\.com",
    prefixes={"deepseek": "openai"},
    url="https://api.deepseek.com",
    url_variable="DEEPSEEK_BASE_URL",
    key_variables=("DEEPSEEK_API_KEY",),
)
GEMINI = Provider(
    "google",
    hosts=r"generativelanguage\.(mtls\.)?googleapis\.com",
    prefixes={"gemini": "gemini"},
    url="https://generativelanguage.googleapis.com",
    url_variable="GOOGLE_GEMINI_BASE_URL",
    key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
)
VERTEX = Provider(
    "google",
    hosts=r"([\w-]+-)?aiplatform\.(\w+\.rep\.|mtls\.)?googleapis\.com",
    url="https://aiplatform.googleapis.com",
    url_variable="GOOGLE_VERTEX_BASE_URL",
    key_variables=GEMINI.key_variables,
    clients=("AnthropicVertex",),
)
BEDROCK = Provider("aws", hosts=r"bedrock-runtime(-fips)?\.[\w.-]+", clients=("AnthropicBedrock",))
BEDROCK_MANTLE = Provider(
    "aws", hosts=r"bedrock-mantle\.[\w-]+\.api\.aws", clients=("AnthropicBedrockMantle", "BedrockOpenAI")
)
AZURE = Provider(
    "azure",
    hosts=r".+\.(openai|cognitiveservices|services\.ai)\.azure\.com",
    key_variables=("AZURE_OPENAI_API_KEY",),
    clients=("AzureOpenAI", "AnthropicFoundry"),
)
CLAUDE_ON_AWS = Provider(
    "anthropic-aws", hosts=r"aws-external-anthropic\.[\w-]+\.api\.aws", clients=("AnthropicAWS",), priced_as="anthropic"
)
CLAUDE_ON_GOOGLE = Provider(
    "anthropic-google", hosts=r"claude\.googleapis\.com", clients=("AnthropicGoogleCloud",), priced_as="anthropic"
)
GROQ = Provider("groq", hosts=r"api\.groq\.com", key_variables=("GROQ_API_KEY",))
MISTRAL = Provider("mistral", hosts=r"api\.mistral\.ai", key_variables=("MISTRAL_API_KEY",))

PROVIDERS = (
    ANTHROPIC, OPENAI, DEEPSEEK, GEMINI, VERTEX, BEDROCK, BEDROCK_MANTLE, AZURE, CLAUDE_ON_AWS, CLAUDE_ON_GOOGLE, GROQ,
    MISTRAL,
)  # fmt: skip
BY_PREFIX = {prefix: provider for provider in PROVIDERS for prefix in provider.prefixes}


_GATEWAY_KEYS = {
    "openrouter.ai": "OPENROUTER_API_KEY",
    "api.together.xyz": "TOGETHER_API_KEY",
    "api.fireworks.ai": "FIREWORKS_API_KEY",
    "api.cerebras.ai": "CEREBRAS_API_KEY",
    "api.x.ai": "XAI_API_KEY",
}


def key_for(url: str) -> str:
    """The key in the variable of whoever is at this address, if we know them."""
    parts = urlsplit(url)
    if parts.scheme != "https":
        return ""
    owner = of_url(url)
    return owner.key() if owner else os.environ.get(_GATEWAY_KEYS.get(parts.hostname or "", ""), "").strip()


def default_provider(api: Api) -> Provider:
    """The maker of a format."""
    return BY_PREFIX[api]


def prefix_for(provider_id: str, api: Api) -> str:
    """What goes before a model's name to reach that provider in that format, or else the format's maker."""
    return next((name for name, each in BY_PREFIX.items() if (each.id, each.prefixes[name]) == (provider_id, api)), api)


def of_client(client: object) -> Provider | None:
    classes = [kind.__name__.removeprefix("Async") for kind in type(client).__mro__]
    return next((provider for name in classes for provider in PROVIDERS if name in provider.clients), None)


@lru_cache(maxsize=256)
def of_url(url: str) -> Provider | None:
    host = urlsplit(url).hostname or ""
    return next((provider for provider in PROVIDERS if re.fullmatch(provider.hosts, host)), None)


@lru_cache(maxsize=256)
def provider_at(url: str) -> str:
    """The id of the provider that is known to answer at a URL. For any other, its host and port, with no prices."""
    if provider := of_url(url):
        return provider.id
    from genai_prices.data_snapshot import get_snapshot  # slow to import

    try:
        return get_snapshot().find_provider(None, None, url).id
    except LookupError:
        return host_of(url)


@lru_cache(maxsize=256)
def is_on_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=256)
def host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]
