"""A scripted move as the HTTP response that a provider would send, and a loopback server for the real SDKs."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from msgspec import structs

from harness.core.jsonio import Json, encode, loads
from harness.core.values import Api, ToolCall
from harness.formats import FORMATS, format_of_call
from harness.formats.base import as_blocks
from harness.testing.doubles import DOUBLES
from harness.testing.doubles.base import Double, PlannedReply
from harness.testing.doubles.gemini import ON_VERTEX
from harness.testing.script import Fault, Reply

BYTES_PER_TOKEN = 4

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass
class Rendered:
    status: int | None  # None for a dropped connection
    headers: dict[str, str] = field(default_factory=dict)
    chunks: list[bytes] = field(default_factory=list)
    delay: float = 0.0


Responder = Callable[..., Rendered]  # takes the body, the API, and as keywords any parameters in the URL


def render(move: Reply | Fault, request: Json, size: int, api: Api, double: Double | None = None) -> Rendered:
    """`size` is the request's, in bytes. `double` is one that remembers the earlier replies."""
    double, wire_format = double or DOUBLES[api](), FORMATS[api]
    if isinstance(move, Fault):
        return _fault(move, request, size, api, double)
    body = double.respond(_planned(move, request, size, api), request)
    if request.get("stream"):
        return Rendered(200, {"content-type": "text/event-stream"}, list(wire_format.frames(body)), move.delay)
    return Rendered(200, {"content-type": "application/json"}, [wire_format.unstreamed(body)], move.delay)


def _fault(fault: Fault, request: Json, size: int, api: Api, double: Double) -> Rendered:
    if fault.what == "drop":
        return Rendered(None)
    status = fault.what if isinstance(fault.what, int) else 529
    error = FORMATS[api].error_body(status, _ERROR_TYPES.get(status, "api_error"), fault.message)
    headers = {} if fault.retry_after is None else {"retry-after": f"{fault.retry_after:g}"}
    if isinstance(fault.what, int) or not request.get("stream"):
        return Rendered(status, headers | {"content-type": "application/json"}, [encode(error)])
    partial = double.respond(_planned(Reply("This reply breaks o"), request, size, api), request)
    frames = FORMATS[api].frames(partial, complete=False, error=error if fault.what == "stream_error" else None)
    return Rendered(200, headers | {"content-type": "text/event-stream"}, list(frames))


def _planned(reply: Reply, request: Json, size: int, api: Api) -> PlannedReply:
    # Ids follow from the request alone, so that a script gives the same run in any process.
    turn = f"{len(as_blocks(request.get(FORMATS[api].history_key)))}_{size}"
    pieces = [
        structs.replace(piece, id=piece.id or f"call_{turn}_{position}") if isinstance(piece, ToolCall) else piece
        for position, piece in enumerate(reply.pieces, 1)
    ]
    stop = reply.stop or ("tool_use" if any(isinstance(piece, ToolCall) for piece in pieces) else "end_turn")
    usage = {"input_tokens": size // BYTES_PER_TOKEN, "output_tokens": 1 + len(encode(pieces)) // BYTES_PER_TOKEN}
    model = str(request.get("model"))
    return PlannedReply(turn, model, pieces, reply.thinking, stop, usage if reply.usage is None else reply.usage)


@contextmanager
def serve(respond: Responder) -> Iterator[str]:
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.respond = respond
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.is_open = False
            if not sys.is_finalizing():  # its thread has gone by then, and would never answer
                server.shutdown()


class _Server(ThreadingHTTPServer):
    request_queue_size = 512
    respond: Responder
    is_open = True


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        is_messages = self.path.partition("?")[0].endswith("/messages")  # under any prefix
        if not (wire_format := FORMATS["anthropic"] if is_messages else format_of_call("POST", self.path)):
            return self.send_error(404)
        in_url = wire_format.params_in_url(self.path) | (
            {ON_VERTEX: True} if "/publishers/google/" in self.path else {}
        )
        rendered = (
            self.server.respond(loads(body), wire_format.api, **in_url) if self.server.is_open else Rendered(None)
        )
        time.sleep(rendered.delay)
        if rendered.status is None:
            self.close_connection = True
            return None
        self.send_response(rendered.status)
        for name, value in (rendered.headers | {"transfer-encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.writelines(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in (*filter(None, rendered.chunks), b""))
        return None

    def log_message(self, format: str, *args: Any) -> None:
        """A test's output is the test's."""
