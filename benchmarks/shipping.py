"""How many bytes a long conversation ships, against its size.

    python benchmarks/shipping.py [--turns 500]

A scripted model plays the turns, and each is shipped before the next begins. The object store is a stand-in for S3 on
loopback, which the real client talks to and which counts the bytes of every request body.
"""

from __future__ import annotations

import argparse
import os
import random
import re
import string
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from harness import Agent, shipping
from harness.core.home import Home
from harness.shipping import outbox
from harness.testing import ScriptedModel

_LISTED = "<Contents><Key>{}</Key><Size>{}</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"

objects: dict[str, bytes] = {}
received: list[int] = []


class Store(BaseHTTPRequestHandler):
    """The three calls that shipping makes: put, list and delete many."""

    protocol_version = "HTTP/1.1"

    def do_PUT(self) -> None:
        objects[unquote(self.path).removeprefix("/bucket/")] = self._body()
        self._reply("")

    def do_GET(self) -> None:
        [prefix] = parse_qs(urlsplit(self.path).query)["prefix"]
        listed = (_LISTED.format(key, len(data)) for key, data in objects.items() if key.startswith(prefix))
        self._reply(f"<ListBucketResult>{''.join(listed)}</ListBucketResult>")

    def do_POST(self) -> None:
        keys = re.findall("<Key>(.*?)</Key>", self._body().decode())
        deleted = (f"<Deleted><Key>{key}</Key></Deleted>" for key in keys if objects.pop(key))
        self._reply(f"<DeleteResult>{''.join(deleted)}</DeleteResult>")

    def log_message(self, *_: object) -> None:
        pass

    def _body(self) -> bytes:
        received.append(int(self.headers["Content-Length"]))
        return self.rfile.read(received[-1])

    def _reply(self, text: str) -> None:
        self.send_response(200)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=int, default=500)
    turns, chance = parser.parse_args().turns, random.Random(1)
    agent = Agent(ScriptedModel(lambda _: "".join(chance.choices(string.ascii_lowercase + " ", k=1000))))
    with tempfile.TemporaryDirectory() as home, ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.environ.update(
            HARNESS_HOME=home,
            HARNESS_SHIP_TO="s3://bucket",
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.server_port}",
            AWS_ALLOW_HTTP="true",
            AWS_ACCESS_KEY_ID="made-up",
            AWS_SECRET_ACCESS_KEY="made-up",
            AWS_REGION="us-east-1",
        )
        run = None
        for turn in range(turns):
            run = agent.run(f"Question {turn}", after=run)
            while outbox.unsent(Home.find()):
                time.sleep(0.001)
        before_flush = sum(received)
        if not (run and shipping.flush(60) and list(objects.values()) == [written := run.cassette.read_bytes()]):
            raise SystemExit("After a flush, the store does not hold just the whole cassette.")
    print(f"{turns} turns make a cassette of {len(written):,} bytes.")
    print(
        f"Shipped: {before_flush / len(written):.2f} times that, and {sum(received) / len(written):.2f} with the flush."
    )


if __name__ == "__main__":
    main()
