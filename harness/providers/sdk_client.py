"""Send requests through the anthropic and openai SDKs, as bytes that were encoded once.

`messages.create` would copy and encode the whole history for every call, and its stream helper hides cut-off tool
arguments and streams that end early. So the SDK does the connecting and signing, and we read the response ourselves.
"""

from __future__ import annotations

import asyncio
import inspect
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from functools import lru_cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from harness.core.jsonio import Json
from harness.providers import table
from harness.providers.client import HttpRequest, checked_key, missing_key

if TYPE_CHECKING:
    import httpx2

_NO_KEY = "no-key"  # the SDKs insist on one, and local servers do not
_ANTHROPIC_VERSION = "2026-10-21"  # what cloud clients, which have no such header, put in the body since anthropic 2
_SECRET_ATTRIBUTES = ("api_key", "auth_token", "aws_secret_key", "aws_session_token", "access_token")


def sdk_of(client: Any) -> str | None:
    packages = (kind.__module__.partition(".")[0] for kind in type(client).__mro__)
    return next((package for package in packages if package in ("anthropic", "openai")), None)


class SdkClient:
    def __init__(self, client: Any) -> None:
        self._client, self._sdk = client, import_module(sdk_of(client) or "")
        is_on_httpx = self._sdk.__name__ == "openai" and self._sdk.__version__.startswith("2.")
        self._http = import_module("httpx" if is_on_httpx else "httpx2")
        self._is_async = inspect.iscoroutinefunction(client.post)
        self._is_cloud = table.of_client(client) is not None  # it rewrites each request's path and body
        self.base_url = str(client.base_url).rstrip("/")
        self.location: str | None = getattr(client, "region", None)
        headers = {name.lower(): value for name, value in client.default_headers.items()}
        in_the_body = "2023-06-01" if self._sdk.__version__.startswith("1.") else _ANTHROPIC_VERSION
        self.api_version = str(headers.get("anthropic-version", in_the_body))
        held = [*(getattr(client, name, None) for name in _SECRET_ATTRIBUTES), client.base_url.password]
        self.secrets = [secret for secret in held if isinstance(secret, str)]

    @classmethod
    def around(cls, users_own: Any) -> SdkClient:
        client = users_own.copy(**_quiet_options(users_own.copy))
        if table.of_client(client) is table.BEDROCK:  # only with middleware does it turn AWS's frames into events
            client = client.with_middleware(_pass_on_async if inspect.iscoroutinefunction(client.post) else _pass_on)
        return cls(client)

    @asynccontextmanager
    async def post(self, request: HttpRequest) -> AsyncIterator[tuple[httpx2.Response, AsyncIterator[bytes]]]:
        try:
            response = await self._send(request)
            try:
                yield response, self._body(response)
            finally:
                await response.aclose() if self._is_async else response.close()
        except self._sdk.APIConnectionError as error:
            raise _connection_error(error.__cause__ or error) from None
        except self._http.RequestError as error:
            raise _as_httpx2_error(error) from None

    def _body(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        chunks = response.aiter_bytes() if self._is_async else _in_threads(response.iter_bytes())
        if "amazon.eventstream" not in response.headers.get("content-type", ""):
            return chunks
        response.headers["content-type"] = "text/event-stream"  # an older Bedrock client leaves AWS's frames to us
        events = self._client._make_sse_decoder().aiter_bytes(chunks)
        return (f"event: {each.event}\ndata: {each.data}\n\n".encode() async for each in events)

    async def _send(self, request: HttpRequest) -> httpx2.Response:
        options: Json = {"headers": request.headers} | ({} if request.timeout is None else {"timeout": request.timeout})
        if self._sdk.__name__ == "openai":
            options["security"] = {"bearer_auth": True}
        if self._is_cloud:
            post = partial(self._client.post, request.path, body=request.as_json(), stream=request.streams)
        else:  # the SDK would join a path to its base URL slowly
            post = partial(self._client.post, self.base_url + request.path, content=request.encoded(), stream=True)
        post = partial(post, cast_to=self._http.Response, options=options)
        try:
            response: httpx2.Response = await (post() if self._is_async else asyncio.to_thread(post))
        except self._sdk.APIStatusError as error:
            response = error.response
        return response


def shared_sdk_client(provider: table.Provider, base_url: str | None, other_key: str | None) -> SdkClient:
    """One for each endpoint and key, since an SDK's client is slow to build."""
    if other_key is not None:  # with a key given, the SDKs look for no credentials of their own
        return _build(provider, base_url, other_key or _NO_KEY, None)
    return _build(provider, base_url, checked_key(provider), os.environ.get("ANTHROPIC_AUTH_TOKEN"))


@lru_cache(maxsize=64)
def _build(provider: table.Provider, url: str | None, key: str, _auth_token: str | None) -> SdkClient:
    from harness.providers.transport import http_client

    if provider is table.ANTHROPIC:
        from anthropic import AsyncAnthropic

        options: Json = _quiet_options(AsyncAnthropic) | {"http_client": http_client()}
        client = AsyncAnthropic(api_key=key or None, base_url=url, **options)
        if client.api_key or client.auth_token or client.credentials:
            return SdkClient(client)
        if url:
            return SdkClient(client.copy(api_key=_NO_KEY))
    elif key or url:
        from openai import AsyncOpenAI

        options = _quiet_options(AsyncOpenAI) | {"http_client": http_client()}
        return SdkClient(AsyncOpenAI(api_key=key or _NO_KEY, base_url=url or provider.url, **options))
    raise missing_key(provider)


def _quiet_options(make_client: Callable[..., Any]) -> Json:
    """Each attempt is ours to record, and the spans of an SDK that makes its own would count every token twice."""
    has_spans = "open_telemetry" in inspect.signature(make_client).parameters
    return {"max_retries": 0} | ({"open_telemetry": False} if has_spans else {})


def _connection_error(cause: BaseException) -> httpx2.RequestError:
    """A user's client may have an SDK's aiohttp transport, which reports a dropped connection as one never made."""
    import aiohttp

    from harness.providers.transport import as_httpx_error

    if isinstance(cause.__cause__, aiohttp.ClientError):
        return as_httpx_error(cause.__cause__)
    return _as_httpx2_error(cause)


def _as_httpx2_error(error: BaseException) -> httpx2.RequestError:
    """A client of openai 2 raises httpx's errors, which have the same names."""
    import httpx2

    if isinstance(error, httpx2.RequestError):
        return error
    kind = getattr(httpx2, type(error).__name__) if type(error).__module__ == "httpx" else httpx2.RequestError
    return kind(str(error) or repr(error))


def _pass_on(request: Any, call_next: Any) -> Any:
    return call_next(request)


async def _pass_on_async(request: Any, call_next: Any) -> Any:
    return await call_next(request)


async def _in_threads(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
        yield chunk
