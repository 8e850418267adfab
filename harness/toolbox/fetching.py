"""A web page's main text, within caps on size and time, from public addresses only."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import TYPE_CHECKING, Any

from harness.agent.cutting import whole_words
from harness.agent.tools import Tool
from harness.core.errors import SetupError, ToolError
from harness.toolbox.extras import import_extra

if TYPE_CHECKING:
    from aiohttp import ClientResponse

_HTML = ("text/html", "application/xhtml+xml")
_HEADERS = {"User-Agent": "replay-harness", "Accept": "text/html, text/*;q=0.9, */*;q=0.5"}
_MAX_REDIRECTS = 10
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")


def fetch_tool(
    *, max_chars: int = 5000, max_bytes: int = 2_000_000, timeout: float = 20.0, allow: Sequence[str] = ()
) -> Tool:
    """`fetch` with other caps. `allow` names the non-public networks that it may reach, such as "10.1.0.0/16"."""
    if min(max_chars, max_bytes, timeout) <= 0:
        raise SetupError("fetch_tool() needs a positive max_chars, max_bytes and timeout.")
    try:
        networks = [ip_network(each) for each in ([allow] if isinstance(allow, str) else allow)]
    except ValueError as error:
        raise SetupError(f'allow= takes networks such as "10.1.0.0/16": {error}.') from None
    fetcher = _Fetcher(max_chars, max_bytes, timeout, networks)
    return Tool(fetcher.fetch, read_only=True, max_chars=max_chars + 200)  # room for the note that it was cut


class _NotPublic(OSError):
    """An OSError, so that the connector goes on to the host's other addresses."""


@dataclass(frozen=True)
class _Fetcher:
    max_chars: int
    max_bytes: int
    timeout: float
    allowed: Sequence[IPv4Network | IPv6Network]

    async def fetch(self, url: str) -> str:
        """Read the main text of a web page.

        Args:
            url: Its whole address, starting with http:// or https://.
        """
        trafilatura = await asyncio.to_thread(import_extra, "trafilatura", "web")
        try:
            async with asyncio.timeout(self.timeout):
                response, body = await self._download(url.strip())
                text = await asyncio.to_thread(_text_of, response, body[: self.max_bytes], trafilatura)
        except TimeoutError:
            raise ToolError(f"{url} took over {self.timeout:g} seconds.", kind="timeout", retryable=True) from None
        if not text:
            raise ToolError(f"{url} has no text to read. It may need JavaScript.", kind="no_text")
        if len(text) > self.max_chars or len(body) > self.max_bytes:
            return f"{whole_words(text, self.max_chars)}\n[… the rest of the page was cut …]"
        return text

    async def _download(self, url: str) -> tuple[ClientResponse, bytes]:
        """Proxy settings are ignored, since a proxy would choose the address."""
        import aiohttp

        connector = aiohttp.TCPConnector(socket_factory=self._socket_for)
        try:
            async with (
                aiohttp.ClientSession(connector=connector, headers=_HEADERS, timeout=aiohttp.ClientTimeout()) as http,
                http.get(url, max_redirects=_MAX_REDIRECTS) as response,
            ):
                _require_text(response, url)
                try:
                    return response, await response.content.readexactly(self.max_bytes + 1)
                except asyncio.IncompleteReadError as ended:
                    return response, ended.partial
        except aiohttp.TooManyRedirects:
            raise ToolError(f"{url} redirects too many times.", kind="http_error") from None
        except (aiohttp.NonHttpUrlClientError, ValueError) as error:
            raise ToolError(f"Not a valid http:// or https:// URL: {error}", kind="bad_url") from None
        except aiohttp.ClientError as error:
            if isinstance(error, aiohttp.ClientConnectorError) and isinstance(error.os_error, _NotPublic):
                raise ToolError(f"Refused {url}: {error.host} is not a public address.", kind="not_public") from None
            raise ToolError(f"Cannot read {url}: {error}", kind="connection", retryable=True) from None

    def _socket_for(self, info: Any) -> socket.socket:
        """Every connection starts here, with its final address, so no redirect or DNS answer gets past the rule."""
        family, kind, protocol, _, (host, *_) = info
        address = ip_address(host)
        if not (is_public(address) or any(address in network for network in self.allowed)):
            raise _NotPublic("the address is not public")
        return socket.socket(family, kind, protocol)


def _require_text(response: ClientResponse, url: str) -> None:
    if response.status >= 300:
        kind = "not_found" if response.status in (404, 410) else "http_error"
        passing = response.status == 429 or response.status >= 500
        raise ToolError(f"{url} answered {response.status} {response.reason}.", kind=kind, retryable=passing)
    media = _media_type(response)
    if not (media.startswith("text/") or media.endswith(("/json", "+json", "/xml", "+xml"))):
        raise ToolError(f"{url} is {media}, not a page of text.", kind="no_text")


def _media_type(response: ClientResponse) -> str:
    return response.content_type if "Content-Type" in response.headers else "text/html"


def _text_of(response: ClientResponse, body: bytes, trafilatura: Any) -> str:
    text: str | None = None
    with suppress(LookupError, ValueError):  # the server named no charset, or none that exists
        text = body.decode(response.charset or "", "replace")
    if _media_type(response) in _HTML:
        return str(trafilatura.extract(text or body, include_comments=False) or "")
    return (text or body.decode("utf-8-sig", "replace")).strip()


def is_public(address: IPv4Address | IPv6Address) -> bool:
    """Whether a model may send a request there. An IPv6 address that stands for an IPv4 one is judged as that one."""
    if isinstance(address, IPv6Address):
        translated = ip_address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(inner)
        return address.is_global and address in _GLOBAL_UNICAST
    return address.is_global and not address.is_multicast


fetch = fetch_tool()
