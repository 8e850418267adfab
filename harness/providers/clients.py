"""SDK clients. Each is slow to build and dies with its event loop, so there is one for each loop and endpoint."""

from __future__ import annotations

import asyncio
import ctypes
import inspect
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from harness.core.errors import SetupError
from harness.core.values import Api


@dataclass(frozen=True)
class Vendor:
    name: str
    api: Api
    default_url: str | None = None  # where it is not the SDK's own

    @property
    def key_variable(self) -> str:
        return f"{self.name.upper()}_API_KEY"

    @property
    def url_variable(self) -> str:
        return f"{self.name.upper()}_BASE_URL"


VENDORS = {
    "anthropic": Vendor("anthropic", "anthropic"),
    "openai": Vendor("openai", "openai"),
    "deepseek": Vendor("deepseek", "openai", "https://api.deepseek.com"),
}

_NO_KEY = "no-key"  # the SDKs insist on one, and local servers do not
_by_loop: dict[asyncio.AbstractEventLoop, tuple[dict[object, Any], AsyncIterator[None]]] = {}


def shared(vendor: Vendor, base_url: str | None) -> Any:
    loop = asyncio.get_running_loop()
    if loop not in _by_loop:
        clients: dict[object, Any] = {}
        _by_loop[loop] = clients, _closer(loop, clients)
        with suppress(StopIteration):
            anext(_by_loop[loop][1]).__await__().send(None)  # up to its yield, so that the loop knows of it
    clients = _by_loop[loop][0]
    url, key = base_url or os.environ.get(vendor.url_variable), os.environ.get(vendor.key_variable, "").strip()
    identity = vendor, url, key, os.environ.get("ANTHROPIC_AUTH_TOKEN")
    if identity not in clients:
        clients[identity] = _build(vendor, url or None, key or None)
    return clients[identity]


def sdk_of(client: Any) -> str | None:
    packages = (kind.__module__.partition(".")[0] for kind in type(client).__mro__)
    return next((package for package in packages if package in ("anthropic", "openai")), None)


def without_retries_or_spans(client: Any) -> Any:
    """Each attempt is ours to record, and the SDK's own spans would count every token twice."""
    quiet = {"open_telemetry": False} if "open_telemetry" in inspect.signature(client.copy).parameters else {}
    client = client.copy(max_retries=0, **quiet)
    # Only with middleware does the Bedrock client turn AWS's frames into server-sent events.
    return client.with_middleware(_pass_on(client)) if "Bedrock" in type(client).__name__ else client


def _pass_on(client: Any) -> Any:
    async def asynchronously(request: Any, call_next: Any) -> Any:
        return await call_next(request)

    return asynchronously if inspect.iscoroutinefunction(client.post) else lambda request, call_next: call_next(request)


def _build(vendor: Vendor, url: str | None, key: str | None) -> Any:
    if key and not (key.isascii() and key.isprintable()):
        raise SetupError(f"{vendor.key_variable} holds a character that no key has. Copy the key again.")
    sdk = import_module(vendor.api)
    options = {"max_retries": 0, "http_client": sdk.DefaultAioHttpClient()}  # it takes less CPU than the default
    if vendor.api == "anthropic":
        client = sdk.AsyncAnthropic(api_key=key, base_url=url, open_telemetry=False, **options)
        if client.api_key or client.auth_token or client.credentials:
            return client
        if url:
            return client.copy(api_key=_NO_KEY)
    elif key or url:
        return sdk.AsyncOpenAI(api_key=key or _NO_KEY, base_url=url or vendor.default_url, **options)
    raise SetupError(
        f"{vendor.key_variable} is not set. With no key, `--model test` calls the agent's tools with made-up "
        'arguments, and `--base-url URL` reaches a local server. In Python they are model="test" and base_url=.'
    )


async def _closer(loop: asyncio.AbstractEventLoop, clients: dict[object, Any]) -> AsyncIterator[None]:
    """A loop closes its unfinished generators as it shuts down, which is the only notice that it gives."""
    try:
        yield
    finally:
        _by_loop.pop(loop, None)
        for client in clients.values():
            await client.close()


def _disown_after_fork() -> None:
    """The parent still uses these connections, and a child that collected them would take them off its event loop."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(dict(_by_loop)))
    _by_loop.clear()


os.register_at_fork(after_in_child=_disown_after_fork)
