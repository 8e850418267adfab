"""One HTTP response from a provider, read as it arrives, and judged when it ends."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from typing import Any

from harness.core.jsonio import Json, dumps, loads, well_formed
from harness.core.values import Failure
from harness.events import ModelFailed, ModelFinished, ModelReplied
from harness.formats.base import OnDelta, StreamDecoder, as_count, as_object
from harness.formats.interface import Format

MAX_RESPONSE_BYTES = 64 * 2**20

_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
_OVERFLOW = re.compile(
    r"prompt is too long|input is too long|context.(length|size|window|limit)|maximum context|request_too_large",
    re.IGNORECASE,
)
_PERMANENT = re.compile(r"invalid_request|authentication|permission|not_found|billing|insufficient_quota")


class Response:
    """Call `begin`, then `feed` the bytes of the body, then `result`. Set `failure` if the connection fails."""

    def __init__(self, wire: Format, on_delta: OnDelta | None = None) -> None:
        self.wire = wire
        self.status: int | None = None
        self.headers: Mapping[str, str] = {}
        self.failure: Failure | None = None
        self._on_delta = on_delta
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
            self._decoder = self.wire.decoder(self._on_delta)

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
        elif not line and self._data and not self.failure:
            data, self._data = b"\n".join(self._data), []
            if self._ttft_ms is None and b'delta"' in data:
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
        body = self._finish_stream(self._decoder) if self._decoder else self._finish_body()
        message, envelope = self.wire.split(well_formed(body))
        common: Json = {
            "id": request_id,
            "message": message,
            "envelope": envelope,
            "model": self.wire.receipt(envelope).model,
            "charges": self.wire.charges(envelope),
            "streamed": self._decoder is not None,
            "ttft_ms": self._ttft_ms,
        }
        if self.failure:
            return ModelFailed(self.failure, **common)
        return ModelReplied(self.wire.stop_reason(envelope), **common)

    def _finish_stream(self, decoder: StreamDecoder) -> Json:
        if not self.failure:
            self.feed(b"\n\n")  # some servers and recorders leave the last event open
            if self.failure and not decoder.complete:
                self.failure = None  # that event was torn
        try:
            decoder.finish()
        except _MALFORMED as error:
            self._refuse(f"{type(error).__name__}: {error}")
        if decoder.error:
            self.failure = _failure(decoder.error, self.status)
            return decoder.body | {"error": decoder.error.get("error")}
        if not (decoder.complete or self.failure):
            self.failure = Failure("incomplete_stream", "The stream ended early.", self.status, retryable=True)
        return decoder.body

    def _finish_body(self) -> Json:
        if self.failure:
            return {}
        raw, rejected = b"".join(self._unread), (self.status or 0) >= 300
        try:
            parsed = loads(raw)
        except ValueError:
            parsed = None
        body = as_object(parsed)
        if rejected or body.get("error"):
            told = body or {"error": raw[:2000].decode(errors="replace")}
            self.failure = _failure(told, self.status, self.headers.get("x-should-retry"))
        elif not self.wire.is_reply(body):
            self._refuse(f"it is no {self.wire.api} message, and starts {raw[:200].decode(errors='replace')!r}")
        return body


def _failure(body: Json, status: int | None, should_retry: str | None = None) -> Failure:
    error: Any = well_formed(body.get("error") or body)
    details = as_object(error)
    kind = str(details.get("type") or details.get("code") or f"http_{status}")
    message = str(details.get("message") or (dumps(error) if details else error))
    labels = f"{kind} {details.get('code')}"
    rejected = (status or 0) >= 300
    overflow = status == 413 or (status != 429 and bool(_OVERFLOW.search(f"{labels} {message}")))
    code = status if rejected else as_count(details.get("code"))  # OpenRouter puts a status inside its streams
    if should_retry in ("true", "false"):
        retryable = should_retry == "true"
    elif code:
        retryable = (code in (408, 409, 429) or code >= 500) and "insufficient_quota" not in labels
    else:
        retryable = not _PERMANENT.search(labels)
    return Failure(kind, message, status, retryable and not overflow, overflow, billed=not rejected)
