"""Pass a request to its upstream and the response back, as it arrives."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager

import aiohttp
from aiohttp import web
from msgspec import structs
from multidict import CIMultiDict
from yarl import URL

from harness.core.values import Failure
from harness.events import ModelFinished
from harness.formats import format_of_call
from harness.providers.response import Response
from harness.providers.table import ATTEMPT_HEADER
from harness.traffic.proxy.upstreams import Upstream
from harness.traffic.requests import without_credentials
from harness.traffic.responses import EVENT_STREAM, Served, error_response

CONNECTION_ERRORS = (aiohttp.ClientError, OSError, ValueError)

# Each hop has its own connection and its own compression, since the proxy reads what passes.
_OF_ONE_HOP = re.compile(
    r"connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|host|expect"
    r"|accept-encoding|content-encoding|content-length|x-harness-.*",
    re.IGNORECASE,
)


def new_client() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=30),  # how long a reply may take is the program's to say
        skip_auto_headers=("user-agent", "content-type", "accept"),
    )


class Forwarding:
    """One request on its way to an upstream, and the response on its way back."""

    def __init__(self, client: aiohttp.ClientSession, incoming: web.BaseRequest, upstream: Upstream, url: str) -> None:
        self._client, self._incoming, self.upstream, self.url = client, incoming, upstream, url
        self.attempt = incoming.headers.get(ATTEMPT_HEADER)  # for an upstream that is another proxy of ours
        self._outgoing: web.StreamResponse | None = None

    async def unread(self) -> web.StreamResponse:
        """Forward without looking, so that neither body is held in memory."""
        try:
            async with self._send(self._incoming.content if self._incoming.body_exists else None) as answer:
                outgoing = await self._begin(answer)
                async for chunk in answer.content.iter_any():
                    await outgoing.write(chunk)
                return outgoing
        except CONNECTION_ERRORS as error:
            return self._lost(error)

    async def whole(self, body: bytes, seen: Callable[[Served], None]) -> web.StreamResponse:
        """Forward, and show the whole response to `seen` before the program gets it."""
        try:
            async with self._send(body or None) as answer:
                content = await answer.read()
        except CONNECTION_ERRORS as error:
            return self._lost(error)
        seen(Served(answer.status, {}, content))
        return web.Response(status=answer.status, headers=_passed_back(answer.headers), body=content)

    async def model_call(
        self, body: bytes, response: Response, done: Callable[[ModelFinished], None]
    ) -> web.StreamResponse:
        """`done` is called once, before the program can know that the response is over."""
        is_done = False

        def finish(failure: Failure | None = None) -> None:
            nonlocal is_done
            if not is_done:
                is_done, response.failure = True, response.failure or failure
                done(structs.replace(response.result(""), copied=ATTEMPT_HEADER in response.headers))

        try:
            async with self._send(body or None) as answer:
                response.begin(answer.status, answer.headers)
                if answer.content_type != EVENT_STREAM:
                    response.feed(content := await answer.read())
                    finish()
                    return web.Response(status=answer.status, headers=_passed_back(answer.headers), body=content)
                outgoing = await self._begin(answer)
                async for chunk in answer.content.iter_any():
                    response.feed(chunk)
                    if response.is_over:
                        finish()
                    await outgoing.write(chunk)
                finish()
                return outgoing
        except CONNECTION_ERRORS as error:
            if self._incoming.transport and not self._incoming.transport.is_closing():
                never_arrived = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
                finish(Failure("connection", self._explain(error), retryable=True, billed=not never_arrived))
            return self._lost(error)
        finally:
            finish(Failure("interrupted", "The program hung up before the reply was complete."))

    def _lost(self, error: Exception) -> web.StreamResponse:
        if self._outgoing:
            return break_off(self._incoming, self._outgoing)
        return own_error(self._incoming, 502, "connection", self._explain(error), retry=True)

    def _explain(self, error: Exception) -> str:
        return f"The connection to {without_credentials(self.upstream.base)} failed: {error or type(error).__name__}"

    def _send(self, body: bytes | aiohttp.StreamReader | None) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        headers = _passed_on(self._incoming.headers)
        if self.attempt and self.upstream.is_local:
            headers[ATTEMPT_HEADER] = self.attempt
        return self._client.request(
            self._incoming.method,
            URL(self.url, encoded=True),
            headers=headers,
            data=body,
            allow_redirects=False,
            proxy=self.upstream.http_proxy,
        )

    async def _begin(self, answer: aiohttp.ClientResponse) -> web.StreamResponse:
        self._outgoing = web.StreamResponse(status=answer.status, headers=_passed_back(answer.headers))
        await self._outgoing.prepare(self._incoming)
        return self._outgoing


def as_response(served: Served) -> web.Response:
    return web.Response(status=served.status, headers=served.headers, body=served.body)


def own_error(incoming: web.BaseRequest, status: int, kind: str, message: str, *, retry: bool = False) -> web.Response:
    """In the format of the call. For other requests it is Anthropic's, whose message every SDK shows."""
    found = format_of_call(incoming.method, incoming.raw_path)
    return as_response(error_response(found.api if found else "anthropic", status, kind, message, retry=retry))


def break_off(incoming: web.BaseRequest, outgoing: web.StreamResponse) -> web.StreamResponse:
    """Closes the connection in mid-body, so that the program cannot take a part for the whole."""
    if incoming.transport:
        incoming.transport.close()
    return outgoing


def _passed_on(headers: Mapping[str, str]) -> CIMultiDict[str]:
    passed = CIMultiDict((name, value) for name, value in headers.items() if not _OF_ONE_HOP.fullmatch(name))
    if "content-length" in headers and "content-encoding" not in headers:
        passed["Content-Length"] = headers["content-length"]
    return passed


def _passed_back(headers: Mapping[str, str]) -> CIMultiDict[str]:
    """The program is told too where an upstream of ours played the reply back."""
    passed = _passed_on(headers)
    if ATTEMPT_HEADER in headers:
        passed[ATTEMPT_HEADER] = headers[ATTEMPT_HEADER]
    return passed
