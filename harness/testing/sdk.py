"""A cassette for a test whose code calls an SDK directly. The pytest plugin offers it as `cassette_proxy`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from itertools import product, zip_longest
from pathlib import Path
from typing import Any, Literal
from unittest.mock import patch

from harness.cassette.locate import locate
from harness.cassette.mask.masker import Mask
from harness.cassette.recording import Recording
from harness.core.errors import CassetteError
from harness.core.home import Home
from harness.events import RunStarted
from harness.providers.table import ANTHROPIC, GEMINI, OPENAI
from harness.runtime.keep import holds_good_runs, readable_runs, store
from harness.traffic.proxy.capture import Capture
from harness.traffic.proxy.playback import ProxyPlayback
from harness.traffic.proxy.recorded_tools import AllowedTools, in_the_marker
from harness.traffic.proxy.server import Proxy
from harness.traffic.proxy.startup.harness_startup.hooks import HTTP_CLIENTS, SEND_METHODS, rerouted
from harness.traffic.proxy.upstreams import Upstreams

Changes = Sequence[tuple[Recording | None, Recording | None]]  # each run of a rewritten cassette, before and after

_earlier_urls: set[str] = set()


@dataclass
class CassetteProxy:
    url: str  # Anthropic's base URL, and OpenAI's with "/v1" after it
    failed: bool = False  # set it where a failure is no exception, so that the cassette stays as it was
    changes: Changes = ()  # filled in on the way out


@contextmanager
def cassette_proxy(
    path: Path,
    record: Literal["missing", "diverged", "all"] | None = None,
    masks: Sequence[Mask] = (),
    volatile: Sequence[Mask] = (),
    live_tools: Collection[str] | bool = False,
) -> Iterator[CassetteProxy]:
    """Point the SDKs' variables at a proxy that replays the cassette, or records it if `record` calls for that.

    A divergence is raised on the way out, even if the code inside caught the SDK's error.
    """
    home, runs = Home.find(), list[Recording]()
    if not (record or path.exists()):
        raise CassetteError(f"There is no cassette at {path}. Record it with `pytest --harness-record=missing`.")
    playback = None
    if path.exists() and record != "all":
        allowed = AllowedTools(live_tools, in_the_marker, all_unwrapped=True)
        playback = ProxyPlayback(locate(path, home), masks, volatile, allowed, goes_live=record == "diverged")
    proxy = Proxy(playback)
    if not playback or record == "diverged":
        proxy.upstreams = Upstreams.from_environment()
        proxy.capture = Capture(home, RunStarted(path.stem, "", origin="test"), runs.extend, masks)
    try:
        with proxy.serving() as url, ExitStack() as stack:
            _reroute(stack, url, _is_meant_for_the_proxy if proxy.upstreams else lambda url: True)
            stack.enter_context(patch.dict(os.environ, proxy.variables(url)))
            _earlier_urls.add(url)
            yield (handle := CassetteProxy(url))
    finally:
        if proxy.capture:
            proxy.capture.close()
        if proxy.stopped_by:
            raise proxy.stopped_by
    if handle.failed:
        return
    if proxy.capture and (warning := proxy.unrecorded_requests.warning()):
        warnings.warn(warning.message, stacklevel=1)
    if not runs:
        if not playback:
            raise CassetteError(f"No model call came through the proxy for {path}. Create the client inside the test.")
        playback.require_all_used()
    elif not playback or playback.missed() or proxy.live_calls:
        handle.changes = _keep(runs, path)


def _keep(runs: list[Recording], path: Path) -> Changes:
    """Code that swallows errors can pass its test on a recording of nothing but a refused key."""
    before = readable_runs(path)
    if (bad := next((run for run in runs if run.went_badly), None)) and holds_good_runs(path):
        raise CassetteError(f"{path} stays as it was, since the new recording ended as {bad.status}: {bad.detail}")
    store(path, runs)
    return list(zip_longest(before, runs)) if before else []


def _reroute(stack: ExitStack, url: str, takes: Callable[[Any], bool]) -> None:
    for package, (name, method) in product(HTTP_CLIENTS, SEND_METHODS.items()):
        with suppress(ImportError):
            transport = getattr(import_module(package), name)
            stack.enter_context(patch.object(transport, method, rerouted(getattr(transport, method), url, takes)))


def _is_meant_for_the_proxy(url: Any) -> bool:
    """A client that was made earlier points at its provider, or at an earlier test's proxy."""
    origin = f"{url.scheme}://{url.netloc.decode()}"
    return origin in _earlier_urls or any(provider.url.startswith(origin) for provider in (ANTHROPIC, OPENAI, GEMINI))
