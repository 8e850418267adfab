"""OTLP's export requests as plain values: protobuf or JSON, in a request's body or in a file."""

from __future__ import annotations

import base64
import codecs
import gzip
import io
import math
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import IO, Any, AnyStr

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from harness.core.jsonio import Json, loads, well_formed
from harness.formats.base import as_object

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_REQUEST_BYTES = 64 * 2**20  # once decompressed, as the specification advises
MAX_ITEMS = 200_000  # spans or log records in one request

ExportRequest = ExportTraceServiceRequest | ExportLogsServiceRequest

_DAMAGED = (gzip.BadGzipFile, zlib.error, zstd.ZstdError, EOFError)
_JSON_START = re.compile(r'\s*\{\s*"resource_?(spans|logs|metrics)"\s*:\s*\[', re.IGNORECASE)
_ID_KEYS = ("traceId", "spanId", "parentSpanId", "trace_id", "span_id", "parent_span_id")
_HEX_ID = re.compile(r"(?:[0-9A-Fa-f]{16}){1,2}")
_FIRST_FIELD = b"\n"  # with which every export request in protobuf starts


class TooLarge(ValueError):
    def __init__(self, limit: str = f"{MAX_REQUEST_BYTES >> 20} MiB") -> None:
        super().__init__(f"a request is larger than the limit of {limit}. Export in smaller batches")


@dataclass(slots=True)
class OtlpEvent:
    """A span's event, or a log record."""

    name: str
    time: float
    attributes: Json
    body: Any = None
    trace_id: str = ""
    span_id: str = ""


@dataclass(slots=True)
class OtlpSpan:
    trace_id: str  # empty if it is not valid, as is `span_id`
    span_id: str
    parent_span_id: str = ""
    name: str = ""
    started: float = 0
    ended: float = 0
    attributes: Json = field(default_factory=dict)
    events: list[OtlpEvent] = field(default_factory=list)
    error: str | None = None  # the message of its status, if that is an error
    resource: Json = field(default_factory=dict)


def from_protobuf(data: bytes, kind: type[ExportRequest]) -> ExportRequest:
    """Like all else here, raises ValueError for what is malformed."""
    try:
        return kind.FromString(data)
    except DecodeError:
        raise ValueError(f"it is not an {kind.__name__} in protobuf") from None


def from_json(data: bytes | str, kind: type[ExportRequest] | None = None) -> ExportRequest:
    """Without a `kind`, its keys tell."""
    document = well_formed(loads(data))
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    has_logs = document.keys() & {"resourceLogs", "resource_logs"}
    kind = kind or (ExportLogsServiceRequest if has_logs else ExportTraceServiceRequest)
    _ids_to_base64(document)
    try:
        return json_format.ParseDict(document, kind(), ignore_unknown_fields=True)
    except json_format.ParseError as error:
        raise ValueError(f"it is not an {kind.__name__}: {str(error)[:300].rstrip('.')}") from None


def gunzip(data: bytes) -> bytes:
    try:
        return _within_limit(gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_REQUEST_BYTES + 1))
    except _DAMAGED as error:
        raise ValueError(f"its gzip data is damaged: {error}") from None


def items(request: ExportRequest) -> Iterator[OtlpSpan | OtlpEvent]:
    if isinstance(request, ExportLogsServiceRequest):
        logs = [scope.log_records for group in request.resource_logs for scope in group.scope_logs]
        _check_count(sum(map(len, logs)))
        yield from (_log(record) for records in logs for record in records)
        return
    _check_count(sum(len(scope.spans) for group in request.resource_spans for scope in group.scope_spans))
    for group in request.resource_spans:
        resource = _attributes(group.resource.attributes)
        yield from (_span(span, resource) for scope in group.scope_spans for span in scope.spans)


def is_otlp(path: Path) -> bool:
    with suppress(ValueError, *_DAMAGED), _open(path) as file:
        start = file.read(4096)
        if _starts_as_json(start):
            return True
        file.seek(0)
        return _FIRST_FIELD in (start[:1], start[4:5]) and next(_protobuf_requests(file), None) is not None
    return False


def requests_in(path: Path) -> Iterator[ExportRequest]:
    """A file's requests, one at a time, so that it may be of any size."""
    try:
        with _open(path) as file:
            start = file.read(4096)
            file.seek(0)
            if _starts_as_json(start):
                yield from _json_requests(io.TextIOWrapper(file, _encoding(start)))
            else:
                yield from _protobuf_requests(file)
    except _DAMAGED as error:
        raise ValueError(f"its compressed data is damaged: {error}") from None


def _open(path: Path) -> Any:
    with path.open("rb") as file:
        magic = file.read(4)
    return (
        gzip.open(path) if magic[:2] == b"\x1f\x8b" else zstd.open(path) if magic == b"(\xb5/\xfd" else path.open("rb")
    )


def _encoding(start: bytes) -> str:
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def _starts_as_json(start: bytes) -> bool:
    return bool(_JSON_START.match(start.decode(_encoding(start), errors="replace")))


def _json_requests(file: IO[str]) -> Iterator[ExportRequest]:
    """A request on each line, or one document whose first line leaves a bracket open."""
    for number in count(1):
        if not (text := file.readline(MAX_REQUEST_BYTES + 1)):
            return
        if text.rstrip().endswith(("{", "[")):
            text += file.read(MAX_REQUEST_BYTES + 1)
        try:
            if text.strip():
                yield from_json(_within_limit(text))
        except ValueError as error:
            raise ValueError(f"at line {number:,}, {error}") from None


def _protobuf_requests(file: IO[bytes]) -> Iterator[ExportRequest]:
    """One request, or several that each follow their length, as the OpenTelemetry Collector writes them."""
    head = file.read(4)
    if head.startswith(_FIRST_FIELD):
        yield _traces_or_logs(_within_limit(head + file.read(MAX_REQUEST_BYTES)))
        return
    while head:
        if (size := int.from_bytes(head)) > MAX_REQUEST_BYTES:
            raise TooLarge
        if len(head) < 4 or len(data := file.read(size)) < size:
            raise ValueError("its last request is cut off")
        yield _traces_or_logs(data)
        head = file.read(4)


def _traces_or_logs(data: bytes) -> ExportRequest:
    """Protobuf does not name its type. Log records that are read as spans have no trace id."""
    with suppress(ValueError):
        request = from_protobuf(data, ExportTraceServiceRequest)
        if any(item.trace_id for item in items(request)):
            return request
    return from_protobuf(data, ExportLogsServiceRequest)


def _within_limit(data: AnyStr) -> AnyStr:
    if len(data) > MAX_REQUEST_BYTES:
        raise TooLarge
    return data


def _check_count(number: int) -> None:
    if number > MAX_ITEMS:
        raise TooLarge(f"{MAX_ITEMS:,} spans or log records")


def _ids_to_base64(holder: Json) -> None:
    """OTLP's JSON differs from protobuf's own in that its ids are hex."""
    for key, value in holder.items():
        if key in _ID_KEYS and isinstance(value, str) and _HEX_ID.fullmatch(value):
            holder[key] = base64.b64encode(bytes.fromhex(value)).decode()
        elif isinstance(value, list) and key != "attributes":
            for item in value:
                _ids_to_base64(as_object(item))


def _span(span: Span, resource: Json) -> OtlpSpan:
    return OtlpSpan(
        trace_id=_id(span.trace_id, 16),
        span_id=_id(span.span_id, 8),
        parent_span_id=_id(span.parent_span_id, 8),
        name=span.name,
        started=_seconds(span.start_time_unix_nano or span.end_time_unix_nano),
        ended=_seconds(max(span.start_time_unix_nano, span.end_time_unix_nano)),
        attributes=_attributes(span.attributes),
        events=[OtlpEvent(e.name, _seconds(e.time_unix_nano), _attributes(e.attributes)) for e in span.events],
        error=span.status.message if span.status.code == Status.STATUS_CODE_ERROR else None,
        resource=resource,
    )


def _log(record: LogRecord) -> OtlpEvent:
    attributes = _attributes(record.attributes)
    name = record.event_name or str(attributes.get("event.name", ""))
    time = _seconds(record.time_unix_nano or record.observed_time_unix_nano)
    return OtlpEvent(name, time, attributes, _value(record.body), _id(record.trace_id, 16), _id(record.span_id, 8))


def _id(raw: bytes, size: int) -> str:
    return raw.hex() if len(raw) == size and any(raw) else ""


def _seconds(nanoseconds: int) -> float:
    return nanoseconds // 1000 / 1e6


def _attributes(pairs: Iterable[KeyValue]) -> Json:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            return value.bytes_value.decode(errors="replace")  # in base64, no mask would see what it holds
        case "double_value" if not math.isfinite(value.double_value):
            return str(value.double_value)
    return getattr(value, kind)
