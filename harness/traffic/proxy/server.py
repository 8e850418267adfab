"""The proxy itself. Recording, replay and fork differ only in which of its three parts it is given."""

from __future__ import annotations

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

import aiohttp
from aiohttp import web

from harness.core.errors import CassetteError, Divergence, HarnessError, SetupError
from harness.core.ids import new_id
from harness.core.values import Api
from harness.formats import FORMATS
from harness.formats.response import Response
from harness.traffic.proxy import lookups
from harness.traffic.proxy.capture import Capture
from harness.traffic.proxy.forwarding import Forwarding, as_response, break_off, new_client
from harness.traffic.proxy.playback import Playback
from harness.traffic.proxy.upstreams import Upstreams, is_loopback
from harness.traffic.requests import RequestReader, api_of, without_credentials
from harness.traffic.responses import Served, error_response, serve

MAX_REQUEST_BYTES = 100 * 2**20  # below the limit on a cassette's line


@dataclass
class Proxy:
    playback: Playback | None = None  # answers first
    upstreams: Upstreams | None = None  # answer the rest; without them, the rest is a divergence
    capture: Capture | None = None  # needed with upstreams
    stopped_by: HarnessError | None = field(default=None, init=False)  # the first divergence or failure to record
    _reader: RequestReader = field(default_factory=RequestReader, init=False)

    @contextmanager
    def serving(self, port: int = 0, *, grace: float = 0.2) -> Iterator[str]:
        """Serve on a thread, and yield the URL. At the end, calls in flight get `grace` seconds to finish."""
        try:
            listener = socket.create_server(("127.0.0.1", port), backlog=1024)
        except OSError as error:
            raise SetupError(f"Cannot listen on 127.0.0.1:{port}: {error.strerror}. Choose another port.") from None
        runner, stop = asyncio.Runner(loop_factory=asyncio.new_event_loop), asyncio.Event()
        loop = runner.get_loop()

        def serve_until_stopped() -> None:
            with runner:
                runner.run(self._serve(listener, stop, grace))

        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=serve_until_stopped, name="harness-proxy", daemon=True)
        thread.start()
        try:
            yield url
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()

    async def _serve(self, listener: socket.socket, stop: asyncio.Event, grace: float) -> None:
        async with new_client() as client:
            server = web.Server(partial(self._handle, client), handler_cancellation=True, access_log=None)
            runner = web.ServerRunner(server, shutdown_timeout=grace)
            await runner.setup()
            await web.SockSite(runner, listener, backlog=1024).start()
            while not stop.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), 0.5)
                if self.capture:
                    self.capture.tidy()
            await runner.cleanup()

    async def _handle(self, client: aiohttp.ClientSession, incoming: web.BaseRequest) -> web.StreamResponse:
        try:
            if not (is_loopback(incoming.url.host) and incoming.rel_url.raw_path.startswith("/")):
                return as_response(error_response(403, "permission_error", "This proxy answers to 127.0.0.1 only."))
            if isinstance(self.stopped_by, Divergence):
                raise self.stopped_by
            return await self._answer(client, incoming.clone(client_max_size=MAX_REQUEST_BYTES))
        except (Divergence, CassetteError) as error:
            self.stopped_by = self.stopped_by or error
            kind = "harness_divergence" if isinstance(error, Divergence) else "harness_cannot_record"
            return as_response(error_response(400, kind, str(error)))
        except SetupError as error:
            return as_response(error_response(400, "invalid_request_error", str(error)))

    async def _answer(self, client: aiohttp.ClientSession, incoming: web.BaseRequest) -> web.StreamResponse:
        method, path, bare_path = incoming.method, incoming.rel_url.raw_path_qs, incoming.rel_url.raw_path
        live = Forwarding(client, incoming, *self.upstreams.route(path)) if self.upstreams else None
        if api := api_of(method, live.url if live else f"http://127.0.0.1{path}"):
            return await self._model_call(api, incoming, live)
        if lookups.is_lookup(method, bare_path):
            body = await incoming.read()
            name = lookups.lookup_name(method, path, body)
            if self.playback and (served := self.playback.lookups.get(name)):
                self._note_lookup(name, served)
                return as_response(served)
            if live:
                return await live.whole(body, partial(self._note_lookup, name))
        if live:
            return await live.unread()
        assert self.playback
        asked = f"{method} {without_credentials(bare_path)}"
        raise self.playback.unexpected(asked, f"The recording holds no answer to {asked}, which is no model call.")

    async def _model_call(self, api: Api, incoming: web.BaseRequest, live: Forwarding | None) -> web.StreamResponse:
        body, capture = await incoming.read(), self.capture
        request = self._reader.read(api, body, incoming.raw_path)
        step = capture.place(request, incoming.headers) if capture else None
        after = step.after.event if step and step.after else None
        if self.playback and (recorded := self.playback.take(request, after)):
            if capture and step:
                sent = recorded.event
                capture.requested(step, sent.url, sent.provider, sent.id, copied=True)
                capture.finished(step, recorded.result, recorded.result.headers)
            return await _send(incoming, serve(api, recorded.result, stream=request.settings.stream))
        if not (live and capture and step):
            assert self.playback
            raise self.playback.divergence(request)
        capture.requested(step, live.url, live.upstream.provider, new_id())
        response = Response(FORMATS[api])
        return await live.model_call(body, response, lambda result: capture.finished(step, result, response.headers))

    def _note_lookup(self, name: str, served: Served) -> None:
        if self.capture:
            self.capture.note(lookups.to_event(name, served))


async def _send(incoming: web.BaseRequest, served: Served) -> web.StreamResponse:
    if not served.breaks_off:
        return as_response(served)
    outgoing = web.StreamResponse(status=served.status, headers=served.headers)
    await outgoing.prepare(incoming)
    await outgoing.write(served.body)
    return break_off(incoming, outgoing)
