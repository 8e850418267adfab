"""Sends a Python program's model calls to the proxy, even where its base URL is set in code."""

from __future__ import annotations

import importlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

URL_VARIABLE = "HARNESS_REPLAY_URL"
_MODEL_CALL = re.compile(r"/(v1/messages|chat/completions|responses)$|:(streamG|g)enerateContent$")
_SEND = {"HTTPTransport": "handle_request", "AsyncHTTPTransport": "handle_async_request"}


@contextmanager
def rerouting(proxy_url: str, takes: Callable[[Any], bool] = lambda url: True) -> Iterator[None]:
    """Of the model calls that go through httpx, as the providers' SDKs' do, those whose URL `takes` accepts."""
    port = int(proxy_url.rpartition(":")[2])

    def rerouted(send: Callable[..., Any]) -> Callable[..., Any]:
        def handle(transport: Any, request: Any) -> Any:
            if request.method == "POST" and _MODEL_CALL.search(request.url.path) and takes(request.url):
                request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=port)
                request.headers["host"] = f"127.0.0.1:{port}"
            return send(transport, request)

        return handle

    with ExitStack() as patches:
        for package in ("httpx", "httpx2"):
            with suppress(ImportError):
                for name, method in _SEND.items():
                    transport = getattr(importlib.import_module(package), name)
                    patches.enter_context(patch.object(transport, method, rerouted(getattr(transport, method))))
        yield


def _run_the_programs_own() -> None:
    spec = PathFinder.find_spec("sitecustomize", [each for each in sys.path if each != str(Path(__file__).parent)])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    _for_life = rerouting(os.environ[URL_VARIABLE])
    _for_life.__enter__()
    _run_the_programs_own()
