"""A model request as another program sent it, taken apart so that a long conversation is stored once."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import msgspec

from harness.core.history import EMPTY, History, Shared
from harness.core.jsonio import MAX_DEPTH, Json, canonical, encode, fingerprint, loads, well_formed
from harness.core.values import Api
from harness.events import ModelRequested
from harness.formats.base import as_blocks, as_object

CacheMark = tuple[list[int], Any]

_PATHS: dict[Api, re.Pattern[str]] = {
    "anthropic": re.compile(
        r"(/v1/messages"
        r"|/publishers/anthropic/models/(?!count-tokens)[^/]+:(streamR|r)awPredict"  # Vertex
        r"|/model/[^/]*anthropic[^/]*/invoke)/?\Z"  # Bedrock
    ),
    "openai": re.compile(r"/chat/completions/?\Z"),
}
_BASE_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
_CREDENTIAL = re.compile(r"auth|key|token|secret|password|sig|credential|cookie|^code=", re.IGNORECASE)
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_MARK = "cache_control"
_MAX_REMEMBERED_BYTES = 128 * 2**20


def api_of(method: str, url: str) -> Api | None:
    """None for whatever is not a model call."""
    path = urlsplit(url).path
    return next((api for api, pattern in _PATHS.items() if method.upper() == "POST" and pattern.search(path)), None)


def base_url(api: Api) -> str:
    """Where the SDK of an API goes, unless it is told otherwise in code."""
    return os.environ.get(f"{api.upper()}_BASE_URL") or _BASE_URLS[api]


def without_credentials(url: str) -> str:
    parts = urlsplit(url)
    query = "&".join(pair for pair in parts.query.split("&") if not _CREDENTIAL.search(pair.partition("=")[0] + "="))
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query).geturl()


def credentials(headers: Mapping[str, str]) -> list[str]:
    """To be masked, should a transcript or an error quote them."""
    secret = (value for name, value in headers.items() if _CREDENTIAL.search(name) and "idempotency" not in name)
    return [value.rpartition(" ")[2] for value in secret]


@dataclass(slots=True)
class Request:
    api: Api
    params: Shared
    history: History = EMPTY  # the messages that were sent, without their cache markers
    cache_marks: list[CacheMark] = field(default_factory=list)
    thread: Json | None = None
    prefixes: list[bytes] = field(default_factory=list)  # a hash of each start of the history, however it is spelled

    def body(self) -> Json:
        return _body(self.params.value, self.history, self.cache_marks, self.thread)

    @classmethod
    def of(cls, event: ModelRequested) -> Request:
        """A recorded request as it was sent: without what a thread on the server already held."""
        if not event.thread:
            return cls(event.api, event.params, event.history, event.cache_marks)
        params = {name: value for name, value in event.params.value.items() if name not in event.thread["params"]}
        history = History.of(event.history.messages(skip=event.thread["messages"]))
        return cls(event.api, Shared(params), history, event.cache_marks, event.thread["sent"])


@dataclass(slots=True)
class _Message:
    history: History
    prefix: bytes
    marks: list[CacheMark]


class RequestReader:
    """Remembers the messages that it has seen, so that it parses only the new ones of each request."""

    def __init__(self) -> None:
        self._seen: dict[tuple[bytes, bytes], _Message] = {}
        self._size = 0

    def read(self, api: Api, body: bytes) -> Request:
        """A body that is missing or malformed still makes a request, since its response may have been paid for."""
        if self._size > _MAX_REMEMBERED_BYTES:
            self._seen, self._size = {}, 0
        try:
            return self._read(api, body) if body else Request(api, Shared({}))
        except (ValueError, RecursionError) as error:
            return Request(api, Shared({"$unreadable": f"{error} (body {fingerprint(body)})"}))

    def _read(self, api: Api, body: bytes) -> Request:
        try:
            fields = _FIELDS.decode(body)
        except msgspec.DecodeError:  # as when JavaScript has cut a string inside a surrogate pair
            fields = _FIELDS.decode(encode(well_formed(loads(body))))
        raw_messages = msgspec.json.decode(fields.pop("messages", b"[]"), type=list[msgspec.Raw])
        params = {name: _parse(raw) for name, raw in fields.items()}
        thread = params.pop("thread") if as_object(params.get("thread")) else None
        while raw_messages and as_object(first := _parse(raw_messages[0])).get("role") in ("system", "developer"):
            params.setdefault("messages", []).append(first)
            del raw_messages[0]
        request = Request(api, Shared(params), thread=thread)
        last = _Message(EMPTY, b"", [])
        for number, raw in enumerate(raw_messages):
            key = last.history.digest, bytes(raw)
            last = self._seen.get(key) or self._remember(key, last)
            request.prefixes.append(last.prefix)
            request.cache_marks += [([number, *path], value) for path, value in last.marks]
        request.history = last.history
        return request

    def _remember(self, key: tuple[bytes, bytes], before: _Message) -> _Message:
        message = _parse(key[1])
        if not isinstance(message, dict):
            raise ValueError("a message is not a JSON object")
        marks = _lift_marks(message, [])
        # Clients turn text into a block to mark it, and back again once the marker has moved on.
        spelled_out = message | {"content": as_blocks(message.get("content"))}
        prefix = hashlib.blake2b(before.prefix + canonical(spelled_out), digest_size=16).digest()
        self._size += len(key[1])
        self._seen[key] = _Message(History(before.history, message), prefix, marks)
        return self._seen[key]


def _parse(raw: bytes | msgspec.Raw) -> Any:
    text = bytes(raw)
    return loads(text) if text.count(b"{") + text.count(b"[") > MAX_DEPTH else msgspec.json.decode(text)


def _lift_marks(holder: Json, path: list[int]) -> list[CacheMark]:
    marks = [(path, holder.pop(_MARK))] if _MARK in holder else []
    for number, block in enumerate(holder["content"] if isinstance(holder.get("content"), list) else ()):
        marks += _lift_marks(block, [*path, number]) if isinstance(block, dict) else []
    return marks


def _with_mark(holder: Json, path: list[int], value: Any) -> Json:
    if not path:
        return holder | {_MARK: value}
    blocks = [_with_mark(b, path[1:], value) if n == path[0] else b for n, b in enumerate(holder["content"])]
    return holder | {"content": blocks}


def _body(params: Json, history: History, marks: list[CacheMark], thread: Json | None) -> Json:
    whole = {"content": history.messages()}
    for path, value in marks:
        whole = _with_mark(whole, path, value)
    messages = [*params.get("messages", ()), *whole["content"]]
    return params | {"messages": messages} | ({"thread": thread} if thread else {})
