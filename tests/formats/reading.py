"""Feed a response to the product as a client does."""

import json

from harness.formats import FORMATS
from harness.providers.response import Response


def events(*data, named=False, end="\n"):
    """Server-sent events. Text is sent as it is."""
    frames = []
    for each in data:
        name = f"event: {each['type']}{end}" if named else ""
        frames.append(f"{name}data: {each if isinstance(each, str) else json.dumps(each, ensure_ascii=False)}{end * 2}")
    return "".join(frames).encode()


def read(api, body, status=200, *, size=None, on_delta=None):
    """Bytes are a stream, in chunks of `size`, and anything else is a JSON document."""
    streamed = isinstance(body, bytes)
    raw = body if streamed else json.dumps(body).encode()
    response = Response(FORMATS[api], on_delta)
    response.begin(status, {"content-type": "text/event-stream" if streamed else "application/json"})
    for start in range(0, len(raw), size or len(raw)):
        response.feed(raw[start : start + (size or len(raw))])
    return response.result("id")


def turn_of(api, result):
    return FORMATS[api].turn(result.message, result.envelope)
