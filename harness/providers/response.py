"""One HTTP response from a provider, read as it arrives, and judged when it ends."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping

from harness.core.jsonio import Json, loads, well_formed
from harness.core.values import Failure
from harness.events import ModelFailed, ModelFinished, ModelReplied
from harness.formats.base import OnDelta, StreamDecoder, without
from harness.formats.failures import failure_of
from harness.formats.interface import Format
from harness.formats.thinking import ThinkingSplitter

MAX_RESPONSE_BYTES = 64 * 2**20

_CONTENT = re.compile(rb'delta"|"parts"')
_EVENT_STREAM = re.compile(rb"\s*(data|event):")
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


class Response:
    """Call `begin`, then `feed` the bytes of the body, then `result`. Set `failure` if the connection fails."""

    def __init__(self, wire_format: Format, on_delta: OnDelta | None = None, *, keep_echo: bool = True) -> None:
        """Without `keep_echo`, the result leaves out what the response only repeats of its request."""
        self.format = wire_format
        self.is_masked = False  # it will be stored through a user's masks, which a proxy on the way must know
        self._dropped = () if keep_echo else wire_format.echoed
        self.status: int | None = None
        self.headers: Mapping[str, str] = {}
        self.failure: Failure | None = None
        self._on_delta = ThinkingSplitter(on_delta) if on_delta else None
        self._decoder: StreamDecoder | None = None
        self._unread: list[bytes] = []
        self._data: list[bytes] = []
        self._size = 0
        self._sent_at = time.perf_counter()
        self._ttft_ms: float | None = None

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        """`headers` must answer to lower-case names."""
        self.status, self.headers = status, headers
        if status < 300 and "text/event-stream" in headers.get("content-type", ""):
            self._decoder = self.format.decoder(self._on_delta)

    @property
    def is_over(self) -> bool:
        """Whether the last event of a stream has come."""
        return self._decoder is not None and self._decoder.is_over

    def feed(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > MAX_RESPONSE_BYTES:
            self._refuse(f"it is larger than {MAX_RESPONSE_BYTES >> 20} MiB")
        if self.failure:
            return
        self._unread.append(chunk)
        if self._decoder and (b"\n" in chunk or b"\r" in chunk):
            lines = b"".join(self._unread).splitlines(keepends=True)
            self._unread = [] if lines[-1].endswith(b"\n") else [lines.pop()]  # a final \r may be half of \r\n
            for line in lines:
                self._take_line(line.rstrip(b"\r\n"), self._decoder)

    def _take_line(self, line: bytes, decoder: StreamDecoder) -> None:
        if line.startswith(b"data:"):
            self._data.append(line[5:])
        elif line.startswith((b"{", b" ", b"}")) and line.strip():
            self._data.append(line)  # Google writes an error into its stream as bare JSON
        elif not line and self._data and not self.failure:
            data, self._data = b"\n".join(self._data), []
            if self._ttft_ms is None and _CONTENT.search(data):
                self._ttft_ms = round((time.perf_counter() - self._sent_at) * 1e3, 1)
            try:
                if data.strip():
                    decoder.feed(data.decode(errors="replace"))
            except _MALFORMED as error:
                self._refuse(f"{type(error).__name__}: {error}")

    def _refuse(self, why: str) -> None:
        self.failure = Failure("bad_reply", f"The provider's reply cannot be read: {why}.", self.status, retryable=True)

    def result(self, request_id: str) -> ModelFinished:
        """The event for this response, without its price or headers."""
        if not (self._decoder or self.failure) and (self.status or 0) < 300:
            self._read_a_mislabelled_stream()
        body = self._finish_stream(self._decoder) if self._decoder else self._finish_body()
        message, envelope = self.format.split(well_formed(without(body, *self._dropped)))
        receipt = self.format.receipt(envelope)
        common: Json = {
            "id": request_id,
            "message": message,
            "envelope": envelope,
            "model": receipt.model,
            "charges": self.format.charges(message, envelope),
            "streamed": self._decoder is not None,
            "ttft_ms": self._ttft_ms,
        }
        if self.failure:
            return ModelFailed(self.failure, **common)
        return ModelReplied(receipt.stop_reason, **common)

    def _read_a_mislabelled_stream(self) -> None:
        if _EVENT_STREAM.match(raw := b"".join(self._unread)):
            self._decoder, self._unread, self._size = self.format.decoder(self._on_delta), [], 0
            self.feed(raw)

    def _finish_stream(self, decoder: StreamDecoder) -> Json:
        if not self.failure:
            self.feed(b"\n\n")  # some servers and recorders leave the last event open
            if self.failure and not decoder.complete:
                self.failure = None  # that event was torn
        if self._on_delta:
            self._on_delta.flush()
        try:
            decoder.finish()
        except _MALFORMED as error:
            self._refuse(f"{type(error).__name__}: {error}")
        if decoder.error:
            self.failure = failure_of(decoder.error, self.status)
            return decoder.body | {"error": decoder.error.get("error")}
        if not (decoder.complete or self.failure):
            self.failure = Failure("incomplete_stream", "The stream ended early.", self.status, retryable=True)
        return decoder.body

    def _finish_body(self) -> Json:
        if self.failure:
            return {}
        raw, rejected = b"".join(self._unread), (self.status or 0) >= 300
        try:
            body = self.format.from_document(loads(raw))
        except _MALFORMED:
            body = {}
        if rejected or body.get("error"):
            told = body or {"error": _start(raw, 2000)}
            self.failure = failure_of(told, self.status, self.headers.get("x-should-retry"))
        elif not self.format.is_reply(body):
            self._refuse(f"it is no {self.format.api} message, and starts {_start(raw, 200)!r}")
        return body


def _start(raw: bytes, size: int) -> str:
    """Whole words only, since half a key is a secret that no mask knows."""
    text = raw[:size].decode(errors="replace")
    return text if len(raw) <= size else re.sub(r"\A[^\s,<>]*", "…", text[::-1])[::-1]
