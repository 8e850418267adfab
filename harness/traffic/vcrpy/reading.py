"""The HTTP exchanges in a vcrpy document, whichever dialect it is in."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from harness.core.jsonio import MAX_VALUES, check_values, dumps, well_formed
from harness.core.values import Api
from harness.formats import format_of_call
from harness.formats.base import as_object
from harness.traffic.background import Poll
from harness.traffic.vcrpy.document import MAX_BYTES, decompress


class NotACassette(ValueError):
    """The file is well-formed YAML or JSON, but no vcrpy cassette."""


@dataclass(slots=True)
class HttpMessage:
    headers: dict[str, str]  # by lower-case name
    body: bytes = b""  # decompressed; read for model calls and polls only


@dataclass(slots=True, eq=False)
class Exchange:
    api: Api | None  # of a model call
    poll: Poll | None  # where it asks after a call in the background
    method: str
    url: str
    status: int
    request: HttpMessage
    response: HttpMessage


def exchanges(document: Any) -> Iterator[Exchange]:
    """Raises ValueError."""
    interactions = _interactions(as_object(document))
    if not isinstance(interactions, list):
        raise NotACassette("it has no list of `interactions`, so it is not a vcrpy cassette")
    room, values_left = MAX_BYTES, MAX_VALUES
    for number, interaction in enumerate(interactions, 1):
        try:
            exchange = _exchange(as_object(interaction), room)
            for message in (exchange.request, exchange.response):
                values_left = check_values(message.body, values_left)
        except (ValueError, TypeError, RecursionError) as error:
            raise ValueError(f"interaction {number}: {error}") from None
        room -= len(exchange.request.body) + len(exchange.response.body)
        yield exchange


def _interactions(document: dict[str, Any]) -> Any:
    """A serializer of a project's own, such as LangChain's, may write the two lists that vcrpy holds in memory."""
    requests, responses = document.get("requests"), document.get("responses")
    if isinstance(requests, list) and isinstance(responses, list) and len(requests) == len(responses):
        return [{"request": request, "response": responses[number]} for number, request in enumerate(requests)]
    return document.get("interactions")


def _exchange(interaction: dict[str, Any], room: int) -> Exchange:
    request, response = as_object(interaction.get("request")), as_object(interaction.get("response"))
    url, status = request.get("uri"), response.get("status", response.get("status_code"))
    status = str(as_object(status).get("code", status))
    if not isinstance(url, str) or not (status.isdecimal() and 100 <= int(status) < 1000):
        raise ValueError("it needs a request with a `uri` and a response with a `status`")
    method, url = str(request.get("method")), well_formed(url)
    call, poll = format_of_call(method, url), Poll.of(method, url)
    sent, received = HttpMessage(_headers(request)), HttpMessage(_headers(response))
    for message, stored in ((sent, request), (received, response)) if call or poll else ():
        message.body = decompress(_body(stored), message.headers.get("content-encoding", ""), room)
        room -= len(message.body)
    return Exchange(call.api if call else None, poll, method, url, int(status), sent, received)


def _headers(stored: dict[str, Any]) -> dict[str, str]:
    headers = {}
    for name, values in as_object(stored.get("headers")).items():
        value = values[0] if isinstance(values, list) and values else values
        headers[str(name).lower()] = value.decode("latin-1") if isinstance(value, bytes) else str(value)
    return dict(well_formed(headers))


def _body(stored: dict[str, Any]) -> bytes:
    if "parsed_body" in stored:  # pydantic-ai
        return _as_bytes(dumps(stored["parsed_body"]))
    body = stored.get("body", stored.get("content"))  # the second is the older httpx shape
    body = as_object(body).get("string", body)
    return b"".join(map(_as_bytes, body)) if isinstance(body, list) else _as_bytes(body)


def _as_bytes(body: Any) -> bytes:
    if body is None or isinstance(body, bytes):
        return body or b""
    return str(well_formed(body if isinstance(body, str) else dumps(body))).encode()
