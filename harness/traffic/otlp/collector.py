"""An OTLP/HTTP server for traces and logs. It acknowledges what is in the inbox."""

from __future__ import annotations

import asyncio
import hmac
import socket
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from aiohttp import hdrs, web
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from harness.cassette.mask.secrets import MIN_SECRET_LENGTH
from harness.core.errors import HarnessError, SetupError
from harness.events import RunStarted
from harness.providers.table import is_on_loopback
from harness.traffic.otlp import decoding
from harness.traffic.otlp.decoding import MAX_REQUEST_BYTES, ExportRequest, TooLarge
from harness.traffic.otlp.inbox import Inbox
from harness.traffic.otlp.intake import NO_IDS, Arrival, receive

TOKEN_VARIABLE = "HARNESS_COLLECT_TOKEN"
PROTOBUF, JSON = "application/x-protobuf", "application/json"
MAX_HELD_BYTES = 2 * MAX_REQUEST_BYTES  # of all the requests under way

_SIGNALS: dict[str, type[ExportRequest]] = {
    "/v1/traces": traces.ExportTraceServiceRequest,
    "/v1/logs": logs.ExportLogsServiceRequest,
}
_READ_SECONDS = 60


class Refusal(Exception):
    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        self.status, self.message, self.headers = status, message, headers


def listen(host: str, port: int, token: str) -> socket.socket:
    family, in_url = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    if token and len(token) < MIN_SECRET_LENGTH:
        raise SetupError(f"{TOKEN_VARIABLE} must have at least {MIN_SECRET_LENGTH} characters.")
    if not (token or _is_loopback(in_url)):
        raise SetupError(
            f"Anyone who can reach {host} could add runs, so it needs a token. "
            f"Set {TOKEN_VARIABLE}, and have exporters send the header 'Authorization: Bearer TOKEN'."
        )
    try:
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise SetupError(f"Cannot listen on {in_url}:{port}: {error.strerror}. Choose another address.") from None


class Collector:
    def __init__(self, inbox: Inbox, given: RunStarted, token: str, warn: Callable[[str], None]) -> None:
        self.total = Arrival()  # without the ids of its traces, which would only grow
        self._inbox, self._given, self._token, self._warn = inbox, given, token, warn
        self._held_bytes = 0
        self._writer = ThreadPoolExecutor(1, "harness-collect")  # so only one request is decoded at a time

    async def serve(self, listener: socket.socket, stop: asyncio.Event) -> None:
        runner = web.ServerRunner(web.Server(self._handle, access_log=None, auto_decompress=False), shutdown_timeout=10)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024).start()
        await stop.wait()
        await runner.cleanup()
        self._writer.shutdown()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        try:
            kind = self._admit(request)
            rejected = (await self._receive(request, kind)).rejected
        except Refusal as refusal:
            return _response(request, Status(message=refusal.message), refusal.status, refusal.headers)
        message = f"They {NO_IDS}."
        if kind is logs.ExportLogsServiceRequest:
            logs_left = logs.ExportLogsPartialSuccess(rejected_log_records=rejected, error_message=message)
            return _response(request, logs.ExportLogsServiceResponse(partial_success=logs_left if rejected else None))
        spans_left = traces.ExportTracePartialSuccess(rejected_spans=rejected, error_message=message)
        return _response(request, traces.ExportTraceServiceResponse(partial_success=spans_left if rejected else None))

    def _admit(self, request: web.BaseRequest) -> type[ExportRequest]:
        scheme, _, sent = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        if self._token and not (scheme.lower() == "bearer" and _is_same(sent.strip(), self._token)):
            raise Refusal(401, "Send the header 'Authorization: Bearer TOKEN'.", {hdrs.WWW_AUTHENTICATE: "Bearer"})
        if not (self._token or _is_loopback(request.host)):  # as from a web page whose name now points here
            raise Refusal(403, f"Without {TOKEN_VARIABLE}, this collector answers only to 127.0.0.1 and localhost.")
        if request.path not in _SIGNALS:
            raise Refusal(404, f"This collector takes {' and '.join(_SIGNALS)}.")
        if request.method != hdrs.METH_POST:
            raise Refusal(405, "Use POST.", {hdrs.ALLOW: hdrs.METH_POST})
        if request.content_type not in (PROTOBUF, JSON) or _encoding(request) not in ("", "identity", "gzip"):
            raise Refusal(415, f"Send {PROTOBUF} or {JSON}, plain or in gzip.")
        return _SIGNALS[request.path]

    async def _receive(self, request: web.BaseRequest, kind: type[ExportRequest]) -> Arrival:
        """Exporters send a request again after a 503, and drop it after a 400 or a 413."""
        chunks, size = list[bytes](), 0
        try:
            async with asyncio.timeout(_READ_SECONDS):
                while max(size, request.content_length or 0) <= MAX_REQUEST_BYTES:
                    if not (chunk := await request.content.readany()):
                        break
                    chunks.append(chunk)
                    size, self._held_bytes = size + len(chunk), self._held_bytes + len(chunk)
                    if self._held_bytes > MAX_HELD_BYTES:
                        raise Refusal(503, "Too much is arriving at once.", {hdrs.RETRY_AFTER: "1"})
                else:
                    raise TooLarge
            return await asyncio.wrap_future(self._writer.submit(self._store, request, chunks, kind))
        except (TimeoutError, ConnectionError, web.RequestPayloadError):
            raise Refusal(503, "The request did not arrive whole.") from None
        except (OSError, sqlite3.Error, HarnessError) as error:
            self._warn(f"Cannot store spans in {self._inbox.home.spans}: {error}")
            raise Refusal(503, "The spans could not be stored.", {hdrs.RETRY_AFTER: "5"}) from None
        except ValueError as error:
            self._warn(f"Refused a request: {error}.")
            raise Refusal(413 if isinstance(error, TooLarge) else 400, f"Refused: {error}.") from None
        finally:
            self._held_bytes -= size

    def _store(self, request: web.BaseRequest, chunks: list[bytes], kind: type[ExportRequest]) -> Arrival:
        body = decoding.gunzip(b"".join(chunks)) if _encoding(request) == "gzip" else b"".join(chunks)
        chunks.clear()
        decode = decoding.from_json if request.content_type == JSON else decoding.from_protobuf
        arrival = receive(self._inbox, [decode(body, kind)], self._given)
        if arrival.unread.keys() - self.total.unread.keys() or (arrival.rejected and not self.total.rejected):
            self._warn(" ".join(arrival.warnings()))  # each kind is told once, and its total at the end
        self.total.new, self.total.rejected = self.total.new + arrival.new, self.total.rejected + arrival.rejected
        self.total.unread += arrival.unread
        return arrival


def _response(
    request: web.BaseRequest, message: Message, status: int = 200, headers: dict[str, str] | None = None
) -> web.Response:
    is_json = request.content_type == JSON
    body = json_format.MessageToJson(message, indent=None).encode() if is_json else message.SerializeToString()
    return web.Response(body=body, status=status, headers=headers, content_type=JSON if is_json else PROTOBUF)


def _encoding(request: web.BaseRequest) -> str:
    return request.headers.get(hdrs.CONTENT_ENCODING, "").lower()


def _is_same(sent: str, token: str) -> bool:
    return hmac.compare_digest(*(each.encode(errors="surrogateescape") for each in (sent, token)))


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return is_on_loopback(f"http://{host}")
    return False
