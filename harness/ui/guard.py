"""Transcripts are private, and any site that the user has open can send requests to a loopback port."""

from __future__ import annotations

import re
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)  # any port, for SSH tunnels
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-cache",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


@web.middleware
async def only_our_own_pages(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Checking Host stops a name that was rebound to loopback. Another site may link to a page, and do no more."""
    headers = request.headers
    host = headers.get("Host", "")
    if not _LOOPBACK.fullmatch(host):
        raise web.HTTPForbidden(text="The viewer answers only to 127.0.0.1 and localhost.")
    is_link = request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
    from_elsewhere = headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not is_link
    ours = f"http://{host}"
    if from_elsewhere or headers.get("Origin", ours) != ours:
        raise web.HTTPForbidden(text="The viewer answers only to its own pages.")
    return await handler(request)


class AccessTokens:
    """Other users of the machine can reach the port too. A link's token becomes a cookie, so addresses stay clean."""

    def __init__(self) -> None:
        self.lasting = secrets.token_urlsafe(24)
        self._unused: set[str] = set()

    def for_one_use(self) -> str:
        """For a browser's command line, which other users can read."""
        self._unused.add(token := secrets.token_urlsafe(24))
        return token

    @web.middleware
    async def require(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        cookie, given = f"harness-{request.url.port}", request.query.get("token", "")  # ports share their cookies
        if self._is_lasting(given) or given in self._unused:
            self._unused.discard(given)
            clean = request.rel_url.without_query_params("token")
            response = web.Response(status=307, headers={"Location": "/" + str(clean).lstrip("/")})
            response.set_cookie(cookie, self.lasting, httponly=True, samesite="Lax")
            return response
        if not self._is_lasting(request.cookies.get(cookie, "")):
            raise web.HTTPForbidden(text="Open the link that `harness ui` printed. It has a token.")
        return await handler(request)

    def _is_lasting(self, token: str) -> bool:
        return token.isascii() and secrets.compare_digest(token, self.lasting)


def require_origin(request: web.Request) -> None:
    """A write must say where it comes from, as every browser's does, so that `only_our_own_pages` has checked it."""
    if "Origin" not in request.headers:
        raise web.HTTPForbidden(text="The viewer takes scores only from its own pages. Use `harness score`.")


def is_by_the_user(request: web.Request) -> bool:
    """A browser says `none` of an address that was typed, pasted or bookmarked."""
    return request.headers.get("Sec-Fetch-Site") in ("same-origin", "none")


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
