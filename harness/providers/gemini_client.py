"""Send requests to Gemini, on Google's API or on Vertex. It reads the same variables as Google's SDK."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from harness.core.errors import SetupError
from harness.providers.client import HttpRequest, checked_key, missing_key
from harness.providers.table import GEMINI, VERTEX, Provider

if TYPE_CHECKING:
    import httpx2

_SETTINGS = ("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION", "GOOGLE_GENAI_API_VERSION")
_TIMEOUT, _CONNECT_TIMEOUT = 600.0, 5.0  # seconds, as in the other clients
_VERSION_IN_URL = re.compile(r"[^/]/v1(alpha|beta1?)?(/|\Z)")


def wants_vertex() -> bool:
    setting = os.environ.get("GOOGLE_GENAI_USE_ENTERPRISE", os.environ.get("GOOGLE_GENAI_USE_VERTEXAI", ""))
    return setting.lower() in ("true", "1")


class GeminiClient:
    api_version = ""

    def __init__(self, base_url: str, key: str = "", credentials: Any = None, location: str | None = None) -> None:
        """`base_url` is all that comes before /models/. `credentials` are google-auth's."""
        from harness.providers.transport import http_client

        self.base_url, self.location, self._key, self._credentials = base_url, location, key, credentials
        self._http = http_client()
        self.secrets = [key, self._http.build_request("POST", base_url).url.password]

    @asynccontextmanager
    async def post(self, request: HttpRequest) -> AsyncIterator[tuple[httpx2.Response, AsyncIterator[bytes]]]:
        import httpx2

        timeout = httpx2.Timeout(_TIMEOUT, connect=_CONNECT_TIMEOUT) if request.timeout is None else request.timeout
        url, headers = self.base_url + request.path, await self._authorization() | request.headers
        options: Any = {"headers": headers, "timeout": timeout, "follow_redirects": False}  # the key would go along
        async with self._http.stream("POST", url, content=request.encoded(), **options) as response:
            yield response, response.aiter_bytes()

    async def _authorization(self) -> dict[str, str]:
        headers = {"x-goog-api-key": self._key} if self._key else {}
        if self._credentials:
            if not self._credentials.valid:
                await asyncio.to_thread(_refresh, self._credentials)
            self._credentials.apply(headers)
        return headers


def shared_gemini_client(provider: Provider, base_url: str | None, other_key: str | None) -> GeminiClient:
    settings = (os.environ.get(name, "").strip() for name in (*_SETTINGS, "GOOGLE_APPLICATION_CREDENTIALS"))
    project, *rest = settings
    if other_key is not None:  # with no project, Google's default credentials stay out of it
        return _build(provider, base_url, other_key, "", *rest)
    return _build(provider, base_url, checked_key(provider), project, *rest)


@lru_cache(maxsize=64)
def _build(
    provider: Provider, url: str | None, key: str, project: str, location: str, version: str, _credentials_file: str
) -> GeminiClient:
    if provider is not VERTEX:
        if not (key or url):
            raise missing_key(provider)
        return GeminiClient(versioned_url(url or GEMINI.url, version), key)
    if not project and (key or url):  # Vertex's express mode, or a gateway that signs in itself
        return GeminiClient(versioned_url(url or VERTEX.url, version, "v1beta1") + "/publishers/google", key)
    credentials, project = _default_credentials(project)
    location = location or "global"
    root = versioned_url(url or vertex_url(location), version, "v1beta1")
    return GeminiClient(f"{root}/projects/{project}/locations/{location}/publishers/google", "", credentials, location)


def vertex_url(location: str) -> str:
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return VERTEX.url if location == "global" else f"https://{location}-aiplatform.googleapis.com"


def versioned_url(url: str, version: str = "", beta: str = "v1beta") -> str:
    """A base URL with an API version: its own, else the one that is asked for, else the beta."""
    url = url.rstrip("/")
    return url if _VERSION_IN_URL.search(url) else f"{url}/{beta if version in ('', 'beta') else version}"


def _default_credentials(project: str) -> tuple[Any, str]:
    try:
        import google.auth
        import google.auth.transport.requests
    except ImportError:
        raise SetupError('Gemini on Vertex needs google-auth: pip install "replay-harness[vertex]".') from None
    try:
        credentials, found = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
    except google.auth.exceptions.GoogleAuthError as error:
        raise SetupError(f"Cannot sign in to Vertex: {error}") from None
    if not (project := project or found or ""):
        raise SetupError("Gemini on Vertex needs a project. Set GOOGLE_CLOUD_PROJECT.")
    return credentials, project


def _refresh(credentials: Any) -> None:
    import httpx2
    from google.auth import exceptions
    from google.auth.transport.requests import Request

    try:
        credentials.refresh(Request())
    except exceptions.GoogleAuthError as error:
        raise httpx2.ConnectError(f"Cannot sign in to Vertex: {error}") from None
