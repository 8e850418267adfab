"""Where the proxy forwards to. A request chooses among these by its path, and can name no other host."""

from __future__ import annotations

import ipaddress
import os
import urllib.request
from dataclasses import dataclass
from urllib.parse import urlsplit

from harness.core.errors import SetupError
from harness.providers.prices import provider_at
from harness.traffic.requests import base_url, without_credentials

OPENAI_PREFIX = "/openai"


@dataclass(frozen=True)
class Upstream:
    base: str
    provider: str  # whose prices apply
    http_proxy: str | None  # from HTTPS_PROXY and its kin

    @classmethod
    def at(cls, url: str, setting: str, provider: str | None = None) -> Upstream:
        """`provider` stands for an endpoint that is no known provider's."""
        try:
            parts = urlsplit(url.strip())
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            raise SetupError(f"{setting} is not a URL. Write one such as https://api.anthropic.com.") from None
        if not is_valid or parts.query or parts.fragment:
            raise SetupError(f"{setting} is {without_credentials(url)!r}. Write http(s)://HOST[:PORT][/PATH].")
        base, host = parts.geturl().rstrip("/"), parts.netloc.rpartition("@")[2]
        is_direct = is_loopback(parts.hostname) or urllib.request.proxy_bypass(host)
        known = provider_at(base)
        return cls(
            base,
            provider if provider and known == host else known,
            None if is_direct else urllib.request.getproxies().get(parts.scheme),
        )

    def url(self, path: str) -> str:
        """Base URLs are written with and without /v1, so it may come from either side."""
        return (self.base.removesuffix("/v1") if path.startswith("/v1/") else self.base) + path


@dataclass(frozen=True)
class Upstreams:
    main: Upstream
    openai: Upstream | None = None

    @classmethod
    def from_environment(cls) -> Upstreams:
        """Wherever the SDKs would go."""
        return cls(*(Upstream.at(base_url(api), f"{api.upper()}_BASE_URL", api) for api in ("anthropic", "openai")))

    def route(self, path: str) -> tuple[Upstream, str]:
        """The upstream and the whole URL for a path and query."""
        if self.openai and path.startswith((f"{OPENAI_PREFIX}/", "/v1/chat/completions")):
            return self.openai, self.openai.url(path.removeprefix(OPENAI_PREFIX).removeprefix("/v1"))
        return self.main, self.main.url(path)


def pointing_at(url: str, *, offline: bool = False) -> dict[str, str]:
    """The variables that send both SDKs through the proxy. `offline` adds keys, which SDKs want even so."""
    variables = {"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": url + OPENAI_PREFIX}
    proxies = urllib.request.getproxies_environment()
    if "http" in proxies or "all" in proxies:
        variables |= dict.fromkeys(("NO_PROXY", "no_proxy"), f"127.0.0.1,{proxies.get('no', '')}".rstrip(","))
    if offline:
        variables |= {name: "replay" for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY") if not os.environ.get(name)}
    return variables


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
