"""Serve a scripted model on loopback, for the real SDKs."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from harness.core.jsonio import loads
from harness.formats import FORMATS, format_of_call
from harness.testing.rendering import Rendered

Responder = Callable[..., Rendered]  # takes the body, the API, and as keywords any parameters in the URL


@contextmanager
def serve(respond: Responder) -> Iterator[str]:
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.respond = respond
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.is_open = False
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
        in_url = wire_format.params_in_url(self.path)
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
