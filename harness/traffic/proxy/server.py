"""The proxy itself. Recording, replay and fork differ only in which of its three parts it is given."""

from __future__ import annotations

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

import aiohttp
from aiohttp import web
from msgspec import structs

from harness.agent.spend import SharedBudget
from harness.core.errors import CassetteError, Divergence, HarnessError, SetupError
from harness.events import ModelFailed, ModelFinished
from harness.formats import FORMATS, Format, format_of_call
from harness.providers.response import Response
from harness.providers.table import MASKED_HEADER, VERTEX, is_on_loopback
from harness.traffic.background import Poll
from harness.traffic.proxy.capture import Capture, Sender, StandingCapture
from harness.traffic.proxy.forwarding import Forwarding, as_response, break_off, new_client, own_error
from harness.traffic.proxy.lookups import is_about_a_conversation, is_lookup, lookup_event, lookup_name
from harness.traffic.proxy.playback import ProxyPlayback
from harness.traffic.proxy.recorded_tools import StopProgram
from harness.traffic.proxy.startup.harness_startup.calls import URL_VARIABLE as TOOLS_VARIABLE
from harness.traffic.proxy.tool_endpoint import TOOLS_PATH, ToolEndpoint
from harness.traffic.proxy.upstreams import Upstreams, may_look_up_vertex_project, pointing_at
from harness.traffic.requests import RequestReader, credentials
from harness.traffic.responses import Served, serve
from harness.traffic.unrecorded_requests import UnrecordedRequests, is_unread_model_call

MAX_REQUEST_BYTES = 100 * 2**20  # below the limit on a cassette's line


@dataclass
class Proxy:
    playback: ProxyPlayback | None = None  # answers first
    upstreams: Upstreams | None = None  # answer the rest; without them, the rest is a divergence
    capture: Capture | None = None  # needed with upstreams
    budget: SharedBudget | None = None  # for the live calls
    stopped_by: HarnessError | None = field(default=None, init=False)  # the first reason for the program to stop
    live_calls: int = field(default=0, init=False)  # the model calls that were recorded from an upstream
    unrecorded_requests: UnrecordedRequests = field(default_factory=UnrecordedRequests, init=False)
    _reader: RequestReader = field(default_factory=RequestReader, init=False)

    @cached_property
    def _tools(self) -> ToolEndpoint:
        return ToolEndpoint(self.playback, self.capture)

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
            self._tools.close()
            if self.capture and (warning := self.unrecorded_requests.warning()):
                self.capture.note(warning)

    def variables(self, url: str) -> dict[str, str]:
        """The environment that sends a program's SDKs here."""
        recorded = self.playback.providers if self.playback else set()
        variables = pointing_at(url, offline=not self.upstreams, keys_for=recorded)
        variables[TOOLS_VARIABLE] = url + TOOLS_PATH
        if VERTEX not in recorded and may_look_up_vertex_project():
            del variables[VERTEX.url_variable]
            self.unrecorded_requests.misses_vertex = True
        return variables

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
            if not (is_on_loopback(str(incoming.url.origin())) and incoming.rel_url.raw_path.startswith("/")):
                return own_error(incoming, 403, "permission_error", "This proxy answers to 127.0.0.1 only.")
            if isinstance(self.stopped_by, Divergence | StopProgram):
                raise self.stopped_by
            return await self._answer(client, incoming.clone(client_max_size=MAX_REQUEST_BYTES))
        except (Divergence, CassetteError) as error:
            self.stopped_by = self.stopped_by or error
            kind = "harness_divergence" if isinstance(error, Divergence) else "harness_cannot_record"
            return own_error(incoming, 400, kind, str(error))
        except SetupError as error:
            self.stopped_by = self.stopped_by or (error if isinstance(error, StopProgram) else None)
            return own_error(incoming, 400, "invalid_request_error", str(error))

    async def _answer(self, client: aiohttp.ClientSession, incoming: web.BaseRequest) -> web.StreamResponse:
        method, path = incoming.method, incoming.rel_url.raw_path_qs
        if path.startswith(f"{TOOLS_PATH}/"):
            return await self._tool_call(incoming)
        live = Forwarding(client, incoming, *self.upstreams.route(path)) if self.upstreams else None
        url = live.url if live else f"http://127.0.0.1{path}"
        if served := await self._recorded_lookup(url, incoming):
            return as_response(served)
        if found := format_of_call(method, url):
            return await self._model_call(found, url, incoming, live)
        if (poll := Poll.of(method, url)) and (answer := await self._poll(poll, incoming, live)) is not None:
            return answer
        if not live:
            assert self.playback
            asked = f"{method} {incoming.rel_url.raw_path}"
            raise self.playback.unexpected(asked, f"The recording holds no answer to {asked}.")
        is_kept = is_lookup(method, path)
        if not is_kept or is_unread_model_call(method, incoming.rel_url.raw_path):
            self.unrecorded_requests.add(method, url)
        if is_kept:
            body = await incoming.read()
            return await live.whole(body, partial(self._keep_lookup, lookup_name(method, path, body), url, incoming))
        return await live.unread()

    async def _tool_call(self, incoming: web.BaseRequest) -> web.StreamResponse:
        if incoming.method != "POST" or isinstance(self.capture, StandingCapture):
            raise SetupError(f"{TOOLS_PATH} takes POST, under `harness record`, `replay` and `fork`.")
        action = incoming.path.removeprefix(f"{TOOLS_PATH}/")
        return web.json_response(self._tools.answer(action, await incoming.read()))

    async def _model_call(
        self, found: Format, url: str, incoming: web.BaseRequest, live: Forwarding | None
    ) -> web.StreamResponse:
        capture, sender = self.capture, Sender.of(incoming.headers)
        if live and capture and not capture.keeps_duplicates and capture.has_run_of(sender):
            return await live.unread()
        if live and MASKED_HEADER in incoming.headers:  # its Agent records it, through masks that we lack
            if self.playback:
                raise SetupError("An Agent with mask= cannot be forked as a program. Fork its own run, with --agent.")
            self.unrecorded_requests.masked_calls += 1
            return await live.unread()
        body, secrets = await incoming.read(), credentials(url, incoming.headers)
        request = self._reader.read(found.api, body, url)
        if step := capture.place(request, incoming.headers, secrets) if capture else None:
            step.wrappers = self._tools.confirmed(incoming.headers)
        if self.playback:
            self.playback.masker.add_secrets(secrets)
            if recorded := self.playback.take(request, step.after.event if step and step.after else None):
                await self._tools.hold_back(recorded, incoming.headers)
                if capture and step:
                    capture.played_back(step, recorded, sender)
                return await _send(incoming, serve(found.api, recorded.first_answer, stream=request.settings.stream))
        if not (live and capture and step):
            assert self.playback
            raise self.playback.divergence(request)
        if self.budget and self.budget.is_spent:
            raise StopProgram("The budget is spent.")
        live.attempt = str(capture.sent(step, url, live.upstream.provider, sender))
        self.live_calls += 1
        response = Response(found)

        def done(result: ModelFinished) -> None:
            capture.answered(step, result, response.headers)
            self._charge(step.result)

        return await live.model_call(body, response, done)

    def _charge(self, result: ModelFinished | None) -> None:
        """A call that went into the background has no result yet, and so counts as one with no price."""
        if self.budget:
            cost_usd = result.cost_usd if result else None
            self.budget.spent_usd += cost_usd or 0.0
            self.budget.unpriced_replies += cost_usd is None and not isinstance(result, ModelFailed)

    async def _poll(self, poll: Poll, incoming: web.BaseRequest, live: Forwarding | None) -> web.StreamResponse | None:
        """Returns None for a poll of a call that we do not know. In a replay, the first poll gets the result."""
        if self.playback and (recorded := self.playback.served.get(poll.reply_id)):
            result = structs.replace(recorded.result, streamed=poll.stream)
            return await _send(incoming, serve(poll.api, result, stream=poll.stream, events_seen=poll.events_seen))
        if live and self.capture and self.capture.awaits(poll.reply_id):
            done = partial(self.capture.polled, poll.reply_id)
            return await live.model_call(await incoming.read(), Response(FORMATS[poll.api]), done)
        return None

    async def _recorded_lookup(self, url: str, incoming: web.BaseRequest) -> Served | None:
        method, path = incoming.method, incoming.rel_url.raw_path_qs
        if not (self.playback and is_lookup(method, path)):
            return None
        if self.live_calls and is_about_a_conversation(incoming.path):
            return None
        name = lookup_name(method, path, await incoming.read())
        if served := self.playback.lookups.take(name):
            self._keep_lookup(name, url, incoming, served)
        return served

    def _keep_lookup(self, name: str, url: str, incoming: web.BaseRequest, served: Served) -> None:
        if self.capture:
            self.capture.note(lookup_event(name, served), credentials(url, incoming.headers))


async def _send(incoming: web.BaseRequest, served: Served) -> web.StreamResponse:
    if not served.breaks_off:
        return as_response(served)
    outgoing = web.StreamResponse(status=served.status, headers=served.headers)
    await outgoing.prepare(incoming)
    await outgoing.write(served.body)
    return break_off(incoming, outgoing)
