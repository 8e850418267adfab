"""Where the proxy forwards to. A request chooses among these by its path, and can name no other host."""

from __future__ import annotations

import os
import re
import urllib.request
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from harness.core.errors import SetupError
from harness.formats import format_of_call
from harness.providers.gemini_client import vertex_url
from harness.providers.table import (
    ANTHROPIC,
    GEMINI,
    OPENAI,
    PROVIDERS,
    VERTEX,
    Provider,
    default_provider,
    host_of,
    is_on_loopback,
    provider_at,
)
from harness.traffic.requests import without_credentials

# Where on the proxy each provider's variable points. Google's SDK reads a Vertex project from the environment only
# if the base URL ends as Google's own do.
_PREFIXES = {each: f"/{next(iter(each.prefixes), host_of(each.url))}" for each in PROVIDERS if each.url_variable}
_PREFIXES[ANTHROPIC] = ""
URL_VARIABLES = [provider.url_variable for provider in _PREFIXES]
# What arrives without a prefix: from a client that was given the proxy's URL, or from Google's SDK as it uploads.
_OWN_PATHS = {
    OPENAI: re.compile(r"/v1/(responses|conversations)\b"),
    GEMINI: re.compile(r"/(upload|v1beta|v1alpha)/|/v1/(cachedContents|models/[^/]+:(count|embed|batch|predict))"),
}
_VERTEX_LOCATION = re.compile(r"/locations/([a-z0-9-]+)/")
_MACHINE_NAME = Path("/sys/class/dmi/id/product_name")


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
        base, host = parts.geturl().rstrip("/"), host_of(parts.geturl())
        is_direct = is_on_loopback(base) or urllib.request.proxy_bypass(host)
        known = provider_at(base)
        return cls(
            base,
            provider if provider and known == host else known,
            None if is_direct else urllib.request.getproxies().get(parts.scheme),
        )

    @property
    def is_local(self) -> bool:
        return is_on_loopback(self.base)

    def url(self, path: str) -> str:
        """Base URLs are written with and without /v1, so it may come from either side."""
        return (self.base.removesuffix("/v1") if path.startswith("/v1/") else self.base) + path


@dataclass(frozen=True)
class Upstreams:
    main: Upstream
    by_provider: dict[Provider, Upstream] = field(default_factory=dict)

    @classmethod
    def from_environment(cls) -> Upstreams:
        """Wherever the SDKs would go."""
        found = {
            each: Upstream.at(each.url_from_environment() or each.url, each.url_variable, each.id) for each in _PREFIXES
        }
        return cls(found[ANTHROPIC], found)

    def route(self, path: str) -> tuple[Upstream, str]:
        """The upstream and the whole URL for a path and query."""
        if not self.by_provider:
            return self.main, self.main.url(path)
        provider, path = _addressee(path)
        upstream = self.by_provider[provider]
        if provider is VERTEX:
            upstream = _vertex_for(path, upstream)
        return upstream, upstream.url(path.removeprefix("/v1") if provider is OPENAI else path)


def pointing_at(url: str, *, offline: bool = False, keys_for: Iterable[Provider] = ()) -> dict[str, str]:
    """The variables that send the SDKs through the proxy. `offline` adds keys, which SDKs want even so."""
    variables = {provider.url_variable: url + prefix for provider, prefix in _PREFIXES.items()}
    proxies = urllib.request.getproxies_environment()
    if "http" in proxies or "all" in proxies:
        variables |= dict.fromkeys(("NO_PROXY", "no_proxy"), f"127.0.0.1,{proxies.get('no', '')}".rstrip(","))
    for provider in (ANTHROPIC, OPENAI, *keys_for) if offline else ():
        if provider.key_variables and not provider.key():
            variables[provider.key_variables[0]] = "replay"
    return variables


def may_look_up_vertex_project() -> bool:
    """Whether Google's SDK could take its project from default credentials, which it does not do behind a proxy."""
    if os.environ.get("GOOGLE_CLOUD_PROJECT") or VERTEX.url_from_environment():
        return False
    with suppress(OSError):
        if _MACHINE_NAME.read_bytes().startswith(b"Google"):  # the machine has credentials of its own
            return True
    gcloud = os.environ.get("CLOUDSDK_CONFIG") or "~/.config/gcloud"
    has_signed_in = os.path.isfile(os.path.expanduser(f"{gcloud}/application_default_credentials.json"))  # noqa: PTH111, PTH113
    return has_signed_in or any(map(os.environ.get, ("GOOGLE_APPLICATION_CREDENTIALS", "K_SERVICE", "CLOUD_RUN_JOB")))


def _addressee(path: str) -> tuple[Provider, str]:
    """The provider that a request is for, and its path there."""
    for provider, prefix in _PREFIXES.items():
        if prefix and f"{path}/".startswith(f"{prefix}/"):
            return provider, path.removeprefix(prefix)
    call = format_of_call("POST", path)
    by_path = (provider for provider, paths in _OWN_PATHS.items() if paths.match(path))
    return default_provider(call.api) if call else next(by_path, ANTHROPIC), path


def _vertex_for(path: str, upstream: Upstream) -> Upstream:
    """Each location has a host of its own, which the SDK would have chosen."""
    if not path.strip("/") and upstream.base == VERTEX.url:  # a gateway may need no project
        raise SetupError("Behind a proxy, Google's SDK does not look up its Vertex project. Set GOOGLE_CLOUD_PROJECT.")
    location = _VERTEX_LOCATION.search(path) if upstream.base == VERTEX.url else None
    return Upstream.at(vertex_url(location[1]), VERTEX.url_variable) if location else upstream
