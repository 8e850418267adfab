"""A client sends bytes. It knows how to reach and sign in to a server, and nothing of what a request means."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from harness.core.errors import SetupError
from harness.core.jsonio import Json
from harness.providers.table import Provider

if TYPE_CHECKING:
    import httpx2


@dataclass(frozen=True, slots=True)
class HttpRequest:
    path: str  # below the client's base URL
    encoded: Callable[[], bytes]
    as_json: Callable[[], Json]  # the same body, for a client that takes it apart
    headers: dict[str, str]
    streams: bool
    timeout: float | None = None  # None leaves it to the client


class Client(Protocol):
    base_url: str
    api_version: str  # of Anthropic's API, for a client of that
    secrets: list[str]
    location: str | None  # on Vertex, where it decides the price

    def post(self, request: HttpRequest) -> AbstractAsyncContextManager[tuple[httpx2.Response, AsyncIterator[bytes]]]:
        """The response, whatever its status, and its body as it comes. A failed connection raises httpx's errors."""


def checked_key(provider: Provider) -> str:
    key = provider.key()
    if not (key.isascii() and key.isprintable()):
        raise SetupError(
            f"{' or '.join(provider.key_variables)} holds a character that no key has. Copy the key again."
        )
    return key


def missing_key(provider: Provider) -> SetupError:
    return SetupError(
        f"{provider.key_variables[-1]} is not set. With no key, `--model test` calls the agent's tools with made-up "
        'arguments, and `--base-url URL` reaches a local server. In Python they are model="test" and base_url=.'
    )
