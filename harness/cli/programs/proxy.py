"""harness proxy"""

from __future__ import annotations

import resource
import signal
import threading
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

import typer

from harness.cli.options import HomeOption, TagOption, parse_pairs, use_home
from harness.cli.output import err, text
from harness.cli.programs.behind_proxy import NameOption, announce, report
from harness.core.background import SIGNAL_SECONDS
from harness.core.errors import SetupError
from harness.events import RunStarted
from harness.traffic.proxy.capture import StandingCapture
from harness.traffic.proxy.server import Proxy
from harness.traffic.proxy.upstreams import Upstream, Upstreams
from harness.traffic.requests import without_credentials

_GRACE = 10.0  # seconds for the calls in flight at a stop
_OPEN_FILES = 8192  # a call in flight takes four


def command(
    upstream: Annotated[str, typer.Option(metavar="URL", help="Where requests go, such as https://api.anthropic.com.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. 0 takes any free port.")] = 8787,
    idle: Annotated[float, typer.Option(min=0, help="Seconds of silence that end a conversation.")] = 300,
    name: NameOption = None,
    tag: TagOption = None,
    home: HomeOption = None,
) -> None:
    """Forward to one upstream until stopped, and record each conversation. Prints its own URL."""
    target = Upstream.at(upstream, "--upstream")
    if target.is_local and urlsplit(target.base).port == port:
        raise SetupError(
            f"--upstream is the proxy's own address. Give the provider's URL, or a port other than {port}."
        )
    started = RunStarted(name or "proxy", "", tags=parse_pairs(tag), origin="proxy")
    capture = StandingCapture(use_home(home), started, announce, idle)
    _allow_open_files()
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    proxy = Proxy(upstreams=Upstreams(target), capture=capture)
    with proxy.serving(port, grace=_GRACE) as url:
        err().print(text(f"Recording calls to {without_credentials(target.base)}. Ctrl-C stops. Use this base URL:"))
        print(url, flush=True)
        endpoints = 0
        while not stop.wait(SIGNAL_SECONDS):
            if len(proxy.unrecorded_requests.model_calls) > endpoints:  # each is told once, and its total at the end
                endpoints = len(proxy.unrecorded_requests.model_calls)
                report(proxy.unrecorded_requests)
    capture.close()
    report(proxy.unrecorded_requests)


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(_OPEN_FILES, hard % 2**63)), hard))
