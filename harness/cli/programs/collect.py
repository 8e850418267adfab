"""harness collect"""

from __future__ import annotations

import asyncio
import os
import signal
import socket
from typing import Annotated

import typer

from harness.cassette.mask.masker import Masker
from harness.cli.options import HomeOption, TagOption, parse_pairs, use_home
from harness.cli.output import err, text
from harness.core.formatting import count
from harness.core.home import Home
from harness.events import RunStarted
from harness.providers.prices import Prices
from harness.store.database import refresh
from harness.traffic.otlp.assembly import catch_up
from harness.traffic.otlp.collector import TOKEN_VARIABLE, Collector, listen
from harness.traffic.otlp.inbox import open_inbox
from harness.traffic.otlp.keeping_up import keep_up


def command(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 4318,
    host: Annotated[str, typer.Option(help=f"Any address but loopback needs {TOKEN_VARIABLE}.")] = "127.0.0.1",
    name: Annotated[str, typer.Option(help="The runs' agent. Default: the one that the spans name.")] = "",
    tag: TagOption = None,
    home: HomeOption = None,
) -> None:
    """Receive OpenTelemetry traces and logs over HTTP until stopped, and make runs of them. Prints its own URL."""
    folder, token = use_home(home), os.environ.get(TOKEN_VARIABLE, "").strip()
    given = RunStarted(name, "", tags=parse_pairs(tag))
    Masker(home=folder), Prices.load(folder)  # a mistake in either shows now, and not at the first span
    with listen(host, port, token) as listener, open_inbox(folder) as inbox:
        collector = Collector(inbox, given, token, _warn)
        asyncio.run(_serve(collector, listener, folder))
    catch_up(folder)
    refresh(folder)
    err().print(f"Received {count(collector.total.new, 'new record')}.")
    for warning in collector.total.warnings():
        _warn(warning)


async def _serve(collector: Collector, listener: socket.socket, home: Home) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    host, port, *_ = listener.getsockname()
    err().print("Collecting traces and logs. Ctrl-C stops. Use this as OTEL_EXPORTER_OTLP_ENDPOINT:")
    print(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}", flush=True)
    await asyncio.gather(collector.serve(listener, stop), keep_up(home, stop))


def _warn(message: str) -> None:
    err().print(text(f"Warning: {message}", "yellow"))
