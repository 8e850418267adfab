"""A model that follows a script, in process or over loopback HTTP. It refuses what a provider would."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

from harness.core.jsonio import Json, encode
from harness.core.values import Api, Failure, Price
from harness.events import ModelRequested
from harness.formats import FORMATS
from harness.formats.request import NO_QUIRKS
from harness.providers.response import Response
from harness.testing.doubles import DOUBLES
from harness.testing.script import Fault, Move, Reply
from harness.testing.server import BYTES_PER_TOKEN, Rendered, render, serve


class ScriptedModel:
    """`script` holds a move for each request in turn, or is a function from a request's body to a move.

    A move is text, a `call(...)`, a list of those, a `Reply` or a `Fault`. A request of more than `window` tokens is
    refused as too long. In process it costs nothing, unless the agent has a `price=`.
    """

    price: Price | None = Price(0.0, 0.0)
    is_real = False
    takes_temperature = True
    quirks = NO_QUIRKS

    def __init__(
        self,
        script: Iterable[Move] | Callable[[Json], Move],
        *,
        name: str = "scripted",
        api: Api = "anthropic",
        window: int | None = None,
    ) -> None:
        self.name, self.api = name, api
        self.requests: list[Json] = []  # the body of each, as it came
        self._script = script if callable(script) else iter(script)
        self._window = window
        self._doubles = {each: double() for each, double in DOUBLES.items()}
        self._lock = threading.Lock()

    def serve(self) -> AbstractContextManager[str]:
        """Answer every API on loopback. Yields the base URL for Anthropic's and Google's SDKs; add /v1 for OpenAI's."""
        return serve(self._respond)

    def provider(self) -> str:
        return "scripted"

    def credentials(self) -> list[str]:
        return []

    async def send(self, request: ModelRequested, response: Response) -> None:
        wire_format = FORMATS[self.api]
        in_url = wire_format.params_in_url(wire_format.path_for(request.params.value))
        rendered = self._respond(request.body(), self.api, **in_url)
        await asyncio.sleep(rendered.delay)
        if rendered.status is None:
            response.failure = Failure("connection", "The scripted model dropped the connection.", retryable=True)
            return
        response.begin(rendered.status, rendered.headers)
        for chunk in rendered.chunks:
            response.feed(chunk)

    def _respond(self, body: Json, api: Api, /, **in_url: Any) -> Rendered:
        size, request = len(encode(body)), body | in_url
        self.requests.append(body)
        move = self._refusal(request, size // BYTES_PER_TOKEN, api) or self._next_move(body)
        return render(move, request, size, api, self._doubles[api])

    def _refusal(self, request: Json, tokens: int, api: Api) -> Fault | None:
        if self._window and tokens > self._window:
            return Fault(400, self._doubles[api].too_long.format(tokens=tokens, window=self._window))
        return next((Fault(400, why) for why in self._doubles[api].refusals(request)), None)

    def _next_move(self, body: Json) -> Reply | Fault:
        if callable(self._script):
            move = self._script(body)
        else:
            with self._lock:
                move = next(self._script, Fault(400, f"The script has no move for request {len(self.requests)}."))
        if isinstance(move, Reply | Fault):
            return move
        return Reply(*move) if isinstance(move, list) else Reply(move)
