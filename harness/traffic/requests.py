"""A model request as another program sent it, taken apart so that a long conversation is stored once.

Its credentials are forwarded, and never stored.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from harness.core.history import EMPTY, History, Shared
from harness.core.jsonio import Json, canonical, dumps, fingerprint
from harness.core.values import Api
from harness.events import ModelRequested
from harness.formats import FORMATS
from harness.formats.base import Part, as_object
from harness.formats.caching import CacheMark, lift_marks, with_marks
from harness.formats.request import Quirks, Settings, ThreadLink, parse_raw

MAX_TAG_CHARS = 100

_MAX_REMEMBERED_BYTES = 128 * 2**20
_CREDENTIAL = re.compile(r"auth|key|token|secret|password|sig|credential|cookie|^code\Z", re.IGNORECASE)


@dataclass(slots=True)
class Request:
    api: Api
    params: Shared
    history: History = EMPTY  # the messages that were sent, without their cache markers
    cache_marks: list[CacheMark] = field(default_factory=list)
    thread: Json | None = None
    prefixes: list[bytes] = field(default_factory=list)  # a hash of each start of the history, however it is spelled
    quirks: Quirks | None = None  # of a request that our own loop sent

    def body(self) -> Json:
        body = FORMATS[self.api].body(
            self.params.value, with_marks(self.history.messages(), self.cache_marks), self.quirks
        )
        return body | FORMATS[self.api].thread_params(self.thread) if self.thread else body

    @property
    def settings(self) -> Settings:
        return FORMATS[self.api].settings(self.params.value)

    @property
    def tags(self) -> dict[str, str]:
        """The user and the metadata that it names to its provider."""
        params = self.params.value
        metadata = as_object(params.get("labels")) | as_object(params.get("metadata"))
        user = params.get("user") or params.get("safety_identifier") or metadata.pop("user_id", None)
        return short_fields({"user": user} | metadata)

    @property
    def thread_link(self) -> ThreadLink:
        return FORMATS[self.api].thread_link(self.thread) if self.thread else ThreadLink()

    def is_reply(self, message: Json) -> bool:
        return FORMATS[self.api].role(message) == "assistant"

    def last_reply(self) -> tuple[History, list[Json]]:
        """The history before the last reply, and its messages. Some clients keep one for each streamed chunk."""
        before, reply = self.history, list[Json]()
        while before.parent is not None and (self.is_reply(before.message) or not reply):
            if self.is_reply(before.message):
                reply.insert(0, before.message)
            before = before.parent
        return before, reply

    def parts_after_last_reply(self) -> list[Part]:
        node, parts = self.history, list[Part]()
        while node.parent is not None and not self.is_reply(node.message):
            node, parts = node.parent, FORMATS[self.api].parts(node.message) + parts
        return parts

    @classmethod
    def of(cls, event: ModelRequested) -> Request:
        """A recorded request as it was sent: without what a thread on the server already held."""
        if not event.thread:
            return cls(event.api, event.params, event.history, event.cache_marks, quirks=event.quirks)
        params = {name: value for name, value in event.params.value.items() if name not in event.thread["params"]}
        history = History.of(event.history.messages(skip=event.thread["messages"]))
        return cls(event.api, Shared(params), history, event.cache_marks, event.thread["sent"])


@dataclass(slots=True)
class _KnownMessage:
    history: History
    prefix: bytes
    marks: list[CacheMark]


class RequestReader:
    """Remembers the messages that it has seen, so that it parses only the new ones of each request."""

    def __init__(self) -> None:
        self._seen: dict[tuple[bytes, bytes], _KnownMessage] = {}
        self._size = 0

    def read(self, api: Api, body: bytes, url: str) -> Request:
        """A body that is missing or malformed still makes a request, since its response may have been paid for."""
        if self._size > _MAX_REMEMBERED_BYTES:
            self._seen, self._size = {}, 0
        try:
            return self._read(api, body, url) if body else Request(api, Shared(FORMATS[api].params_in_url(url)))
        except (ValueError, RecursionError) as error:
            return Request(api, Shared({"$unreadable": f"{error} (body {fingerprint(body)})"}))

    def _read(self, api: Api, body: bytes, url: str) -> Request:
        sent = FORMATS[api].split_request(body, url)
        request = Request(api, Shared(sent.params), thread=sent.thread)
        last = _KnownMessage(EMPTY, b"", [])
        for number, raw in enumerate(sent.messages):
            key = last.history.digest, raw
            last = self._seen.get(key) or self._remember(api, key, last)
            request.prefixes.append(last.prefix)
            request.cache_marks += [([number, *path], value) for path, value in last.marks]
        request.history = last.history
        return request

    def _remember(self, api: Api, key: tuple[bytes, bytes], before: _KnownMessage) -> _KnownMessage:
        message = parse_raw(key[1])
        if not isinstance(message, dict):
            raise ValueError("a message is not a JSON object")
        marks = lift_marks(message)
        prefix = hashlib.blake2b(before.prefix + canonical(FORMATS[api].comparable(message)), digest_size=16).digest()
        self._size += len(key[1])
        self._seen[key] = _KnownMessage(History(before.history, message), prefix, marks)
        return self._seen[key]


def short_fields(fields: Json, max_chars: int = MAX_TAG_CHARS) -> dict[str, str]:
    """Those that can serve as tags, as text."""
    plain = {name: value for name, value in fields.items() if name and isinstance(value, str | int | float)}
    texts = {name: value if isinstance(value, str) else dumps(value) for name, value in plain.items()}
    return {name: text for name, text in texts.items() if 0 < len(text) <= max_chars}


def without_credentials(url: str) -> str:
    parts = urlsplit(url)
    query = "&".join(pair for pair in parts.query.split("&") if not _CREDENTIAL.search(unquote(pair.partition("=")[0])))
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query).geturl()


def credentials(url: str, headers: Mapping[str, str]) -> list[str]:
    """The secrets in a URL and headers, to be masked should a transcript or an error quote them."""
    parts = urlsplit(url)
    named = (*headers.items(), *parse_qsl(parts.query), ("password", unquote(parts.password or "")))
    secret = (value for name, value in named if _CREDENTIAL.search(name) and "idempotency" not in name.lower())
    return [value.rpartition(" ")[2] for value in secret if value]
