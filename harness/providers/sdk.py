"""Send requests through the providers' own SDKs, as bytes that were encoded once.

`messages.create` would copy and encode the whole history for every call, and its stream helper hides cut-off tool
arguments and streams that end early. So the SDK does the connecting and signing, and we read the response ourselves.
"""

from __future__ import annotations

import asyncio
import inspect
import os
import re
from collections.abc import AsyncIterator
from functools import partial
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from harness.core.errors import SetupError
from harness.core.jsonio import Json, encode
from harness.core.values import Api, Failure, Price
from harness.events import ModelRequested
from harness.formats import FORMATS
from harness.formats.base import as_blocks
from harness.formats.response import Response
from harness.providers import clients
from harness.providers.clients import VENDORS
from harness.providers.prices import provider_at

_NOT_IN_THE_BODY = ("betas", "extra_headers", "extra_body", "timeout")
_FIXED_TEMPERATURE = re.compile(r"(^|/)(o\d|gpt-[5-9]|claude-)")
_CLOUDS = {"Bedrock": "aws", "Vertex": "google", "Azure": "azure", "Foundry": "azure"}


class SdkModel:
    price: Price | None = None
    is_real = True

    def __init__(self, model: str, base_url: str | None, client: Any) -> None:
        prefix, _, rest = model.partition(":")
        named = prefix in VENDORS and bool(rest)  # other colons belong to the name, as in llama3:8b
        sdk = clients.sdk_of(client)
        self._vendor = VENDORS[prefix if named else sdk or "anthropic"]
        self.name = rest if named else model
        self.api: Api = self._vendor.api
        self.takes_temperature = (self.api == "openai" or bool(base_url)) and not _FIXED_TEMPERATURE.search(self.name)
        if client is not None and (sdk != self.api or base_url):
            raise SetupError(f"client= must be a client of the {self.api} SDK, and goes without base_url=.")
        if base_url is not None and not re.match(r"https?://[^/\s]+(/\S*)?\Z", base_url):
            raise SetupError(f"A base URL starts with http:// or https://, unlike {base_url!r}.")
        self._base_url = base_url
        self._own_client = None if client is None else clients.without_retries_or_spans(client)
        self._cloud = next((cloud for word, cloud in _CLOUDS.items() if word in type(client).__name__), None)

    def provider(self) -> str:
        url = str(self._own_client.base_url) if self._own_client else self._base_url
        from_variable = os.environ.get(self._vendor.url_variable, "")
        if url is None or url.rstrip("/") == from_variable.rstrip("/"):
            return self._cloud or self._vendor.name
        return self._cloud or provider_at(url)

    def credentials(self) -> list[str]:
        is_anthropic = self._vendor.name == "anthropic" and not (self._base_url or self._own_client)
        if is_anthropic and ":" in self.name and not os.environ.get(self._vendor.url_variable):
            raise SetupError(
                f"{self.name!r} names none of the providers {', '.join(VENDORS)}. "
                'For another, write "openai:NAME" and give its base URL.'
            )
        client = self._client()
        in_url = urlsplit(str(client.base_url)).password
        held = (getattr(client, name, None) for name in ("api_key", "auth_token", "aws_secret_key", "access_token"))
        return [secret for secret in (*held, in_url) if isinstance(secret, str)]

    async def send(self, request: ModelRequested, response: Response) -> None:
        import aiohttp
        import httpx2

        sdk = import_module(self.api)
        try:
            raw = await self._post(request, httpx2.Response)
            response.begin(raw.status_code, raw.headers)
            try:
                chunks = raw.aiter_bytes() if self._is_async() else _in_threads(raw.iter_bytes())
                await _read(chunks, response, raw.request.extensions.get("timeout", {}).get("read"))
            finally:
                await raw.aclose() if self._is_async() else raw.close()
        except sdk.APIStatusError as error:
            response.begin(error.status_code, error.response.headers)
            response.feed(error.response.content)
        except (sdk.APIConnectionError, httpx2.RequestError, aiohttp.ClientError, TimeoutError) as error:
            cause = error.__cause__ if isinstance(error, sdk.APIError) and error.__cause__ else error
            response.failure = _connection_failure(cause, self._client().base_url.host, response.status)

    def _client(self) -> Any:
        return self._own_client or clients.shared(self._vendor, self._base_url)

    def _is_async(self) -> bool:
        return self._own_client is None or inspect.iscoroutinefunction(self._own_client.post)

    async def _post(self, request: ModelRequested, raw_response: type) -> Any:
        params, path = request.params.value, FORMATS[self.api].path
        options: Json = {"headers": {"content-type": "application/json", **params.get("extra_headers", {})}}
        if params.get("betas"):
            options["headers"]["anthropic-beta"] = ",".join(params["betas"])
        if "timeout" in params:
            options["timeout"] = params["timeout"]
        if self.api == "openai":
            options["security"] = {"bearer_auth": True}
        body = {"body": _for_a_cloud(request)} if self._cloud else {"content": _encoded(request)}
        arguments = {"cast_to": raw_response, "stream": True, "options": options, **body}
        client = self._client()
        url = path if self._own_client else str(client.base_url).rstrip("/") + path  # the SDK joins them slowly
        post = partial(client.post, url, **arguments)
        return await (post() if self._is_async() else asyncio.to_thread(post))


async def _read(chunks: AsyncIterator[bytes], response: Response, patience: float | None) -> None:
    """The read timeout is kept here too, since aiohttp waits for ever after a malformed chunk."""
    while not response.failure:
        async with asyncio.timeout(patience):
            chunk = await anext(chunks, None)
        if chunk is None:
            return
        response.feed(chunk)


def _connection_failure(error: BaseException, host: str, status: int | None) -> Failure:
    """The SDKs' aiohttp transports report a dropped connection as one never made, so aiohttp's own error counts."""
    import aiohttp
    import httpx2

    if isinstance(error.__cause__, aiohttp.ClientError):
        error = error.__cause__
    unsent = (
        aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError | aiohttp.ClientHttpProxyError
        | httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout
    )  # fmt: skip
    kind = "timeout" if isinstance(error, TimeoutError | httpx2.TimeoutException) else "connection"
    message = f"{host}: {str(error) or type(error).__name__}"
    return Failure(kind, message, status, retryable=True, billed=not isinstance(error, unsent))


def _settings(request: ModelRequested) -> Json:
    params = request.params.value
    settings = {name: value for name, value in params.items() if name not in _NOT_IN_THE_BODY}
    return {**settings, **params.get("extra_body", {})}


def _encoded(request: ModelRequested) -> bytes:
    settings = _settings(request)
    messages = [*map(encode, settings.pop("messages", ())), *request.history.encoded()]
    messages[0] = encode(settings)[:-1] + b',"messages":[' + messages[0]
    messages[-1] += b"]}"
    return b",".join(messages)  # the one copy of a long history


def _for_a_cloud(request: ModelRequested) -> Json:
    """Cloud clients take the body apart, so it cannot be bytes. They need the cache marker on a block."""
    body = _settings(request) | {"messages": request.body()["messages"]}
    if marker := body.pop("cache_control", None):
        *earlier, last = body["messages"]
        *blocks, final = as_blocks(last["content"])
        body["messages"] = [*earlier, last | {"content": [*blocks, final | {"cache_control": marker}]}]
    return body


async def _in_threads(chunks: Any) -> AsyncIterator[bytes]:
    while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
        yield chunk
