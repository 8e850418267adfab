"""What every wire format can do.

A request is its `params` and a history of messages. In every format, one message holds the whole of a reply. A
response is such a message and the envelope around it. Keys that start with $ are our own, and never go on the wire.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar
from urllib.parse import urlsplit

import msgspec

from harness.core.history import History
from harness.core.jsonio import Json, encode
from harness.core.values import AgentSpec, Api, Charge, Content, ToolCall
from harness.formats import caching
from harness.formats.base import Answered, OnDelta, Part, Receipt, Role, StreamDecoder, Turn, as_object, without
from harness.formats.fields import FieldRule
from harness.formats.outgoing import CallIds, Outgoing
from harness.formats.readable import readable
from harness.formats.request import NO_QUIRKS, Quirks, Settings, SplitRequest, ThreadLink, parse_raw, raw_fields


class Format(ABC):
    api: ClassVar[Api]
    path: ClassVar[str]  # for `path_for`, where it is the same for every call
    call_paths: ClassVar[re.Pattern[str]]  # how the path of a model call ends, on any host
    history_key: ClassVar[str]
    reserved: ClassVar[tuple[str, ...]]  # the parameters that an Agent sets itself, and so refuses in params=
    answer_params: ClassVar[tuple[str, ...]]  # those that shape an answer, and would spoil a summary
    shared_params: ClassVar[tuple[str, ...]]  # those that mean the same in any other format that lists them
    echoed: ClassVar[tuple[str, ...]] = ()  # the long parameters that every response repeats
    call_ids: ClassVar[str]  # a pattern for the ids of tool calls
    unique_call_ids: ClassVar[bool] = True  # across the whole history
    fields: ClassVar[tuple[FieldRule, ...]]

    # Writing a request

    @abstractmethod
    def params(self, spec: AgentSpec, max_tokens: int, quirks: Quirks = NO_QUIRKS) -> Json:
        """Everything in a request but the history. `max_tokens` is for a format that needs a limit and has none.

        In `spec.params`, every format understands max_tokens, temperature and top_p under those names.
        """

    def path_for(self, params: Json) -> str:
        """Where to post a request, below the SDK's base URL."""
        return self.path

    def body(self, params: Json, messages: list[Json], quirks: Quirks | None = None) -> Json:
        """A request as it goes on the wire. With `quirks`, the history is first made acceptable to that provider."""
        if quirks is None:
            sent = self.unfold(messages)
        else:
            params, history = self._with_marker_placed(params, self._outgoing(quirks).add(messages))
            sent = history.messages()
        return self._head(params) | {self.history_key: [*params.get(self.history_key, ()), *sent]}

    def encode(self, params: Json, history: History, quirks: Quirks = NO_QUIRKS) -> bytes:
        """`body` as JSON. Only the messages that are new since an earlier request are fitted and encoded."""
        outgoing = self._outgoing(quirks).catch_up(history)
        params, sent = self._with_marker_placed(params, outgoing)
        earlier = outgoing.sent.encoded()
        last = earlier[-1:] if sent is outgoing.sent else [encode(sent.message)]
        items = [*map(encode, params.get(self.history_key, ())), *earlier[:-1], *last] or [b""]
        outgoing.keep_for(history)
        items[0] = encode(self._head(params) | {self.history_key: []})[:-2] + items[0]
        items[-1] += b"]}"
        return b",".join(items)  # the one copy of a long history

    @abstractmethod
    def fit(self, message: Json, outgoing: Outgoing) -> list[Json]:
        """A message as the provider takes it, which may be several on the wire."""

    def _outgoing(self, quirks: Quirks) -> Outgoing:
        unique = self.unique_call_ids or bool(quirks.call_ids)
        return Outgoing(self.fit, quirks, CallIds(quirks.call_ids or self.call_ids, unique=unique))

    def _head(self, params: Json) -> Json:
        return {key: value for key, value in params.items() if key != self.history_key and not key.startswith("$")}

    def _with_marker_placed(self, params: Json, outgoing: Outgoing) -> tuple[Json, History]:
        """The marker on a whole request gives way to the user's own, and some providers want it on a block."""
        sent, marker = outgoing.sent, params.get(caching.MARKER)
        if not marker:
            return params, sent
        others = [*caching.markers(*map(params.get, self.reserved)), *outgoing.markers]
        # A marker may not outlive one that comes before it.
        if len(others) >= caching.MAX_MARKERS or any(caching.lifetime(m) < caching.lifetime(marker) for m in others):
            return without(params, caching.MARKER), sent
        if outgoing.quirks.cache_markers == "block" and sent.parent is not None:
            marked = caching.with_last_block_marked(sent.message, marker)
            return without(params, caching.MARKER), History(sent.parent, marked)
        return params, sent

    # Reading a request

    def is_call(self, method: str, url: str) -> bool:
        return method.upper() == "POST" and bool(self.call_paths.search(urlsplit(url).path))

    def polled_reply(self, method: str, url: str) -> str | None:
        """The id of the pending reply that this request asks after, if it is such a request."""
        return None

    def split_request(self, body: bytes, url: str) -> SplitRequest:
        """The inverse of `body`. Raises ValueError or RecursionError for a body that is no request."""
        fields = raw_fields(body)
        split = self._split_history(fields.pop(self.history_key, b"[]"))
        split.params = {name: parse_raw(raw) for name, raw in fields.items()} | self.params_in_url(url) | split.params
        while split.messages and self.role(first := as_object(parse_raw(split.messages[0]))) == "system":
            split.params.setdefault(self.history_key, []).append(first)
            del split.messages[0]
        return split

    def _split_history(self, history: bytes | msgspec.Raw) -> SplitRequest:
        return SplitRequest({}, [bytes(message) for message in msgspec.json.decode(history, type=list[msgspec.Raw])])

    def params_in_url(self, url: str) -> Json:
        """The parameters that a call's URL holds, and that its body therefore lacks."""
        return {}

    @abstractmethod
    def settings(self, params: Json) -> Settings: ...

    def thread_link(self, thread: Json) -> ThreadLink:
        """What a SplitRequest's `thread` points to."""
        return ThreadLink()

    def thread_params(self, thread: Json) -> Json:
        """A SplitRequest's `thread` as the parameters that it was."""
        return thread

    # Messages

    @abstractmethod
    def user(self, content: Content) -> Json: ...

    @abstractmethod
    def assistant(self, text: str, calls: Sequence[ToolCall]) -> Json: ...

    @abstractmethod
    def results(self, answered: Answered, note: str | None = None) -> list[Json]:
        """The messages that answer a turn's calls: all the results in order, then the note."""

    @abstractmethod
    def role(self, message: Json) -> Role: ...

    @abstractmethod
    def parts(self, message: Json) -> list[Part]:
        """A message piece by piece, as it is."""

    def readable_parts(self, message: Json, envelope: Json | None = None) -> list[Part]:
        """A message for a person to read. Give a reply's envelope too, since some formats cite sources there."""
        return readable(self.parts(message))

    def comparable(self, message: Json) -> Json:
        """A message in one spelling, where clients have several for the same thing."""
        return caching.unmarked(message)

    @abstractmethod
    def is_own(self, message: Json) -> bool:
        """Whether a message has something that only this format has."""

    def takes_as_it_is(self, message: Json) -> bool:
        """Whether a message that is no format's own, with a role and plain text, needs no translation."""
        return True

    @abstractmethod
    def is_media(self, block: Json) -> bool: ...

    def fold(self, items: list[Json]) -> list[Json]:
        """A history on the wire as messages, which differs where a reply is several items."""
        return items

    def unfold(self, messages: list[Json]) -> list[Json]:
        return messages

    @abstractmethod
    def without_thinking(self, message: Json) -> Json | None:
        """Without what was signed against the history before it. None if nothing is left."""

    @abstractmethod
    def edit_results(self, message: Json, edit: Callable[[Content], Content]) -> Json: ...

    # Responses

    @abstractmethod
    def split(self, body: Json) -> tuple[Json, Json]:
        """A response as its message and the envelope around it."""

    @abstractmethod
    def join(self, message: Json, envelope: Json) -> Json: ...

    def from_document(self, document: object) -> Json:
        """The response in a body that was not streamed. Google puts even an error in a list."""
        return as_object(document[0] if isinstance(document, list) and document else document)

    @abstractmethod
    def is_reply(self, body: Json) -> bool: ...

    @abstractmethod
    def receipt(self, envelope: Json) -> Receipt: ...

    @abstractmethod
    def stop_reason(self, envelope: Json) -> str | None:
        """In the provider's own words."""

    def with_plain_arguments(self, message: Json) -> Json:
        """A reply whose calls' arguments are `unwrapped`, in a format that has them as text."""
        return message

    @abstractmethod
    def turn(self, message: Json, envelope: Json, call_id_prefix: str = "call") -> Turn: ...

    @abstractmethod
    def charges(self, envelope: Json) -> list[Charge]: ...

    @abstractmethod
    def decoder(self, on_delta: OnDelta | None = None) -> StreamDecoder: ...

    @abstractmethod
    def frames(self, body: Json, *, complete: bool = True, error: Json | None = None) -> Iterator[bytes]:
        """A response as server-sent events that decode to it again, or that break off as it did."""

    def frames_of_failure(self, body: Json) -> Iterator[bytes]:
        """A stream that failed, from what `Response` kept of it."""
        error = {"type": "error", "error": body["error"]} if body.get("error") else None
        return self.frames(without(body, "error"), complete=False, error=error)

    def unstreamed(self, body: Json) -> bytes:
        """A response as one JSON document."""
        return encode({key: value for key, value in body.items() if not key.startswith("$")})

    def error_body(self, status: int, kind: str, message: str) -> Json:
        """An error as this format's SDKs read it, in a response or as the `error` of `frames`."""
        return {"type": "error", "error": {"type": kind, "message": message}}
