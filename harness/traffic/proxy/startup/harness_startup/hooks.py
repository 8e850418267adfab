"""Wrap frameworks and HTTP clients as the program imports them, so that it pays for no import that it does not make."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

from .calls import URL_VARIABLE, confirmed
from .frameworks import WRAPPERS

REPLAY_VARIABLE = "HARNESS_REPLAY_URL"
WRAPPERS_HEADER = "x-harness-wrappers"  # those of the very process that makes a model call
HTTP_CLIENTS = ("httpx", "httpx2")
SEND_METHODS = {"HTTPTransport": "handle_request", "AsyncHTTPTransport": "handle_async_request"}

_MODEL_CALL = re.compile(r"/(v1/messages|chat/completions|responses)$|:(streamG|g)enerateContent$")


def install() -> None:
    if not (url := os.environ.get(URL_VARIABLE)):
        return
    is_replay = bool(os.environ.get(REPLAY_VARIABLE))

    def wrap_client(package: Any) -> None:
        for name, method in SEND_METHODS.items():
            if send := getattr(getattr(package, name, None), method, None):
                setattr(getattr(package, name), method, rerouted(send, url, lambda url: is_replay))

    hooks = {**WRAPPERS, **dict.fromkeys(HTTP_CLIENTS, wrap_client)}
    sys.meta_path.insert(0, _AfterImport(hooks))
    for name in hooks.keys() & sys.modules.keys():  # a .pth file has imported it
        hooks[name](sys.modules[name])


def rerouted(send: Callable[..., Any], proxy_url: str, takes: Callable[[Any], bool]) -> Callable[..., Any]:
    """An httpx transport's method that sends to the proxy those model calls whose URL `takes` accepts."""
    port = int(proxy_url.split("/")[2].rpartition(":")[2])

    def handle(transport: Any, request: Any) -> Any:
        if request.method == "POST" and _MODEL_CALL.search(request.url.path) and takes(request.url):
            request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=port)
            request.headers["host"] = f"127.0.0.1:{port}"
        if confirmed and (request.url.host, request.url.port) == ("127.0.0.1", port):
            request.headers[WRAPPERS_HEADER] = ",".join(confirmed)
        return send(transport, request)

    return handle


class _AfterImport:
    """An import finder that calls a module's hook once the module has run, before anyone takes names from it."""

    def __init__(self, hooks: dict[str, Callable[[Any], None]]) -> None:
        self._hooks, self._finding = hooks, set[str]()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._hooks or name in self._finding:  # another tool's finder may ask us in turn
            return None
        self._finding.add(name)
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self._finding.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _LoaderWithHook(spec.loader, self._hooks[name])  # type: ignore[assignment]
        return spec


class _LoaderWithHook:
    def __init__(self, loader: Any, hook: Callable[[Any], None]) -> None:
        self._loader, self._hook = loader, hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._hook(module)
