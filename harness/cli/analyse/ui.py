"""harness ui"""

from __future__ import annotations

import asyncio
import os
import sys
import webbrowser
from contextlib import AsyncExitStack, suppress
from typing import Annotated

import typer

from harness.cli.options import HomeOption, use_home
from harness.cli.output import err, text
from harness.core.errors import SetupError
from harness.core.home import Home
from harness.ui.guard import AccessTokens
from harness.ui.server import serving


def command(
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. 0 takes any free one.")] = 8765,
    browser: Annotated[bool, typer.Option("--open/--no-open", help="Open a browser, if there is a desktop.")] = True,
    read_only: Annotated[bool, typer.Option("--read-only", help="Do not let readers score runs.")] = False,
    home: HomeOption = None,
) -> None:
    """Read and score runs, and see quality, dashboards and SQL, in a local web viewer."""
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(use_home(home), port, browser and sys.stdout.isatty() and _has_desktop(), read_only))


async def _serve(home: Home, port: int, browser: bool, read_only: bool) -> None:
    tokens = AccessTokens()
    async with AsyncExitStack() as stack:
        try:
            url = await stack.enter_async_context(serving(home, tokens, port, read_only=read_only))
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise SetupError(f"Cannot listen on port {port}: {cause}. Pass another --port, or 0 for any.") from None
        print(f"{url}/?token={tokens.lasting}", flush=True)
        err().print(text(f"Showing the runs of {home.root}. Ctrl-C stops the viewer.", "dim"))
        if browser:
            await asyncio.to_thread(webbrowser.open, f"{url}/?token={tokens.for_one_use()}")
        await asyncio.Event().wait()


def _has_desktop() -> bool:
    """Without one, a text browser would take over the terminal."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
