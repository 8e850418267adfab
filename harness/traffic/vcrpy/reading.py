"""The HTTP exchanges in a vcrpy file of any dialect, within stated limits. Nothing that it names is constructed."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import urllib3
import yaml

from harness.core.jsonio import MAX_DEPTH, MAX_VALUES, check_values, dumps, loads, well_formed
from harness.core.values import Api
from harness.formats import format_of_call
from harness.formats.base import as_object
from harness.traffic.background import Poll

MAX_BYTES = 256 * 2**20  # of a file, and again of its bodies together, once decompressed and with aliases expanded
MAX_YAML_NODES = 2_000_000

_GZIP = b"\x1f\x8b"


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


def exchanges(data: bytes) -> Iterator[Exchange]:
    """Raises ValueError."""
    interactions = _interactions(as_object(_parse(data)))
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


def decompress(data: bytes, encoding: str = "", limit: int = MAX_BYTES) -> bytes:
    """Recorders often keep a Content-Encoding header after decoding the body, or drop it without decoding."""
    headers = {"content-encoding": "gzip" if data.startswith(_GZIP) else encoding}
    try:
        plain = urllib3.HTTPResponse(io.BytesIO(data), headers, preload_content=False).read(limit + 1) or data
    except urllib3.exceptions.DecodeError:
        if data.startswith(_GZIP):
            raise ValueError("its gzip data is damaged") from None
        plain = data
    if len(plain) > limit:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB, once decompressed")
    return plain


def _parse(data: bytes) -> Any:
    if data[:1024].removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"[")):
        return loads(data)
    try:
        _check_limits(data)
        return yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"its YAML cannot be read{where}: {error.problem}") from None
    except (yaml.YAMLError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"it is not YAML: {str(error).partition(chr(10))[0]}") from None


def _check_limits(data: bytes) -> None:
    """Measures the document as it would be with its aliases expanded, without building it."""
    nodes = size = 0
    anchored: dict[str | None, tuple[int, int]] = {}
    unclosed: list[tuple[str | None, int, int]] = []
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = 1, len(event.value)
            nodes, size = nodes + 1, size + len(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, nodes, size))
            nodes += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, nodes_before, size_before = unclosed.pop()
            anchored[anchor] = nodes - nodes_before, size - size_before
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise ValueError(f"the alias *{event.anchor} refers to nothing, or to what contains it")
            nodes, size = nodes + anchored[event.anchor][0], size + anchored[event.anchor][1]
        if len(unclosed) > MAX_DEPTH:
            raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
        if nodes > MAX_YAML_NODES or size > MAX_BYTES:
            raise ValueError(f"it expands past the limit of {MAX_YAML_NODES:,} nodes or {MAX_BYTES >> 20} MiB")


class _Loader(yaml.CSafeLoader):
    """Reads a tagged Python object as the data inside it."""


def _inner_data(loader: Any, tag: str, node: yaml.Node) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return loader.construct_scalar(node)
    if isinstance(node, yaml.SequenceNode):
        items = loader.construct_sequence(node, deep=True)
        return items[0] if "python/object" in node.tag and items else items  # such as a header's name, as an istr
    fields = loader.construct_mapping(node, deep=True)
    content = fields.get("args") or fields.get("state")  # a body that was an iterator or a BytesIO
    return content[0] if isinstance(content, list) else fields.get("dictitems", fields)


_Loader.add_multi_constructor("", _inner_data)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)  # JSON has no dates
