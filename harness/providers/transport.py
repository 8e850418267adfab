"""The HTTP transport under every client that we build: aiohttp, which takes less CPU than httpx's own.

Connections belong to an event loop, so there is a pool for each loop. The clients above are slow to build, and this
lets one of them serve a whole process.
"""

from __future__ import annotations

import asyncio
import os
import socket
import ssl
import urllib.request
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from weakref import WeakSet

import aiohttp
import httpx2

_MAX_CONNECTIONS = 1000  # for each event loop, as in the SDKs
_KEEP_ALIVE_SECONDS = 5.0
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError, aiohttp.InvalidURL)

_pools: dict[asyncio.AbstractEventLoop, _Pool] = {}


def http_client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=_Transport(), follow_redirects=True)


class _Transport(httpx2.AsyncBaseTransport):
    def __init__(self) -> None:
        self._proxies = urllib.request.getproxies()
        self._routes: dict[tuple[str, bytes], dict[str, Any]] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, timeouts, session = request.url, request.extensions.get("timeout", {}), await _session()
        with _as_httpx_errors():
            response = await session.request(
                request.method,
                str(url.copy_with(userinfo=b"") if url.userinfo else url),  # httpx has made a header of it
                headers=request.headers.multi_items(),
                data=await request.aread(),
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(sock_connect=timeouts.get("connect"), sock_read=timeouts.get("read")),
                **self._route(url),
            )
        body = _Body(response, timeouts.get("read"))
        return httpx2.Response(response.status, headers=response.raw_headers, stream=body)

    def _route(self, url: httpx2.URL) -> dict[str, Any]:
        """The proxy and certificates that the standard variables give for a host."""
        if (url.scheme, url.netloc) not in self._routes:
            proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
            route: dict[str, Any] = {"ssl": _certificates()} if url.scheme == "https" else {}
            if proxy and not urllib.request.proxy_bypass(url.netloc.decode()):
                route["proxy"] = proxy if "://" in proxy else f"http://{proxy}"
            self._routes[url.scheme, url.netloc] = route
        return self._routes[url.scheme, url.netloc]


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse, read_timeout: float | None) -> None:
        self._response, self._read_timeout = response, read_timeout

    async def __aiter__(self) -> AsyncIterator[bytes]:
        content = self._response.content
        with _as_httpx_errors():
            while not content.at_eof():
                if not (chunk := content.read_nowait()):
                    async with asyncio.timeout(self._read_timeout):  # aiohttp's own stops at a malformed chunk
                        chunk = await content.readany()
                yield chunk

    async def aclose(self) -> None:
        self._response.release()


def as_httpx_error(error: aiohttp.ClientError | TimeoutError) -> httpx2.RequestError:
    """Only a request that never left gets a connect error, since that decides whether it can have been billed."""
    if isinstance(error, TimeoutError):
        kind = httpx2.ConnectTimeout if isinstance(error, aiohttp.ConnectionTimeoutError) else httpx2.ReadTimeout
        return kind(str(error) or "no answer in time")
    return (httpx2.ConnectError if isinstance(error, _NEVER_SENT) else httpx2.ReadError)(str(error) or repr(error))


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, TimeoutError) as error:
        raise as_httpx_error(error) from error


@cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def _session() -> aiohttp.ClientSession:
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        _pools[loop] = _Pool(loop)
        await anext(_pools[loop].closer)
        for pool in [pool for other, pool in _pools.copy().items() if other.is_closed()]:  # closed with no shutdown
            await pool.close()
    return _pools[loop].session


class _Pool:
    """One event loop's connections."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._sockets = loop, WeakSet[socket.socket]()
        connector = _Connector(
            limit=_MAX_CONNECTIONS, keepalive_timeout=_KEEP_ALIVE_SECONDS, socket_factory=self._socket
        )
        cookies = aiohttp.DummyCookieJar()
        self.session = aiohttp.ClientSession(connector=connector, auto_decompress=False, cookie_jar=cookies)
        self.closer = self._close_at_shutdown()

    async def close(self) -> None:
        if _pools.get(self._loop) is self:
            _pools.pop(self._loop, None)
            await self.session.close()
            for each in list(self._sockets) if self._loop.is_closed() else ():  # which a closed loop can no longer do
                each.close()

    async def _close_at_shutdown(self) -> AsyncGenerator[None, None]:
        """A loop closes its unfinished generators as it shuts down, which is the only notice that it gives."""
        try:
            yield
        finally:
            await self.close()

    def _socket(self, address: Any) -> socket.socket:
        self._sockets.add(new := socket.socket(*address[:3]))
        return new


class _Connector(aiohttp.TCPConnector):
    def __init__(self, **options: Any) -> None:
        self._owner_pid = os.getpid()
        super().__init__(**options)

    def __del__(self) -> None:  # type: ignore[override]
        """A forked child shares its parent's poller, so closing a connection there would take it from the parent."""
        if os.getpid() == self._owner_pid:
            super().__del__()


def _forget_after_fork() -> None:
    for pool in _pools.values():
        pool.session.detach()
    _pools.clear()


os.register_at_fork(after_in_child=_forget_after_fork)
