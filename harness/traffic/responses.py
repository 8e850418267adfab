"""A recorded result as an HTTP response again."""

from __future__ import annotations

from dataclasses import dataclass

from harness.core.jsonio import Json, encode
from harness.core.values import Api
from harness.events import ModelFailed, ModelFinished
from harness.formats import FORMATS
from harness.formats.base import without
from harness.providers.table import ATTEMPT_HEADER

JSON = "application/json"
EVENT_STREAM = "text/event-stream"


@dataclass(slots=True)
class Served:
    status: int
    headers: dict[str, str]
    body: bytes
    breaks_off: bool = False  # the connection was lost after this much


def error_response(api: Api, status: int, kind: str, message: str, *, retry: bool = False) -> Served:
    """An error of the proxy's own."""
    body = encode(FORMATS[api].error_body(status, kind, message))
    return Served(status, {"content-type": JSON, "x-should-retry": str(retry).lower()}, body)


def serve(api: Api, result: ModelFinished, *, stream: bool, events_seen: int = 0) -> Served:
    """`stream` is what the client asks for, which a reply can be served as however it was recorded."""
    body = FORMATS[api].join(result.message, result.envelope)
    if isinstance(result, ModelFailed):
        served = _serve_failure(api, result, body)
        served.headers["retry-after-ms"] = "1"  # a replay has no reason to wait before it tries again
    elif stream:
        *frames, last = FORMATS[api].frames(body)
        served = Served(200, {"content-type": EVENT_STREAM}, b"".join([*frames[events_seen:], last]))
    else:
        served = Served(200, {"content-type": JSON}, FORMATS[api].unstreamed(body))
    served.headers = result.headers | served.headers | {ATTEMPT_HEADER: result.id}
    return served


def _serve_failure(api: Api, result: ModelFailed, body: Json) -> Served:
    failure = result.failure
    if result.streamed:
        error = {"type": "error", "error": body["error"]} if body.get("error") else None
        frames = FORMATS[api].frames(without(body, "error"), complete=False, error=error)
        return Served(200, {"content-type": EVENT_STREAM}, b"".join(frames), failure.kind == "connection")
    if failure.status is None:
        return error_response(api, 502, failure.kind, failure.message, retry=True)
    if body:
        return Served(failure.status, {"content-type": JSON}, encode(body))
    return Served(failure.status, {"content-type": "text/plain"}, failure.message.encode())
