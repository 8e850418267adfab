"""What a wire format can do, in two halves: a `Reader` reads, and a `Format` also writes and speaks HTTP.

A request is its `params` and a history of messages. In every format, one message holds the whole of a reply. A
response is such a message and the envelope around it. Keys that start with $ are our own, and never go on the wire.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import msgspec

from harness.core.history import History
from harness.core.jsonio import Json, encode
from harness.core.values import AgentSpec, Api, Charge, Content, ToolCall
from harness.formats import caching, stops
from harness.formats.base import Answered, Part, Receipt, Role, StreamDecoder, Turn, as_object, readable, without
from harness.formats.outgoing import CallIds, Outgoing
from harness.formats.request import NO_QUIRKS, Quirks, Settings, SplitRequest, ThreadLink, parse_raw, raw_fields

FieldKind = Literal[
    "name",  # an id, a name or a label, which holds the history together
    "opaque",  # a signature, encrypted content or base64, which any change would ruin
    "data",  # the user's or the model's own JSON, in which no key has a meaning
]


@dataclass(frozen=True, slots=True)
class FieldRule:
    """What a mask must know about some fields of messages and responses."""

    kind: FieldKind
    keys: tuple[str, ...]
    where: Callable[[Json], bool] | None = None  # which objects it holds in, if not all


def of_type(*types: str) -> Callable[[Json], bool]:
    return lambda holder: holder.get("type") in types


class Reader(ABC):
    """Reads requests, messages and responses. A source to which nothing is ever sent needs no more than this."""

    api: ClassVar[Api]
    history_key: ClassVar[str]
    fields: ClassVar[tuple[FieldRule, ...]]

    # Requests

    def split_request(self, body: bytes, url: str) -> SplitRequest:
        """Takes a request apart. Raises ValueError or RecursionError for a body that is no request."""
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

    # Messages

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

    @abstractmethod
    def is_media(self, block: Json) -> bool: ...

    def fold(self, items: list[Json]) -> list[Json]:
        """A history on the wire as messages, which differs where a reply is several items."""
        return items

    # Responses

    @abstractmethod
    def split(self, body: Json) -> tuple[Json, Json]:
        """A response as its message and the envelope around it."""

    @abstractmethod
    def receipt(self, envelope: Json) -> Receipt: ...

    def stop_detail(self, envelope: Json) -> str:
        """What the provider said of why a reply stopped, such as which filter blocked it."""
        return ""

    @abstractmethod
    def turn(self, message: Json, envelope: Json, call_id_prefix: str = "call") -> Turn: ...

    @abstractmethod
    def charges(self, message: Json, envelope: Json) -> list[Charge]: ...


class Format(Reader):
    """A format that models are called in: the loop writes its requests, and a replay serves its responses."""

    path: ClassVar[str]  # for `path_for`, where it is the same for every call
    call_paths: ClassVar[re.Pattern[str]]  # how the path of a model call ends, on any host
    url_params: ClassVar[tuple[str, ...]] = ()  # the parameters that go into the URL, and not the body
    reserved: ClassVar[tuple[str, ...]]  # the parameters that an Agent sets itself, and so refuses in params=
    answer_params: ClassVar[tuple[str, ...]]  # those that shape an answer, and would spoil a summary
    shared_params: ClassVar[tuple[str, ...]]  # those that mean the same in any other format that lists them
    echoed: ClassVar[tuple[str, ...]] = ()  # the long parameters that every response repeats
    call_ids: ClassVar[str]  # a pattern for the ids of tool calls
    unique_call_ids: ClassVar[bool] = True  # across the whole history
    decoder: ClassVar[type[StreamDecoder]]

    # Acting on a reply

    def interpreted_turn(self, message: Json, envelope: Json, call_id_prefix: str = "call") -> Turn:
        """`turn` takes a reply at its word. This also sees one that is unfinished, unusable, or not text."""
        turn = self.turn(message, envelope, call_id_prefix)
        turn.stop_detail = self.stop_detail(envelope)
        self._interpret(turn, message, envelope)
        turn.is_bad = turn.stop in stops.BAD
        return turn

    def _interpret(self, turn: Turn, message: Json, envelope: Json) -> None:
        """Correct `turn` in place."""

    def continued(self, earlier: Json, params: Json, message: Json) -> Json:
        """A reply joined to the one before it, if its request's `params` hold that one's `continuation`."""
        return message

    # Writing messages

    @abstractmethod
    def user(self, content: Content) -> Json: ...

    @abstractmethod
    def assistant(self, text: str, calls: Sequence[ToolCall]) -> Json: ...

    @abstractmethod
    def results(self, answered: Answered, note: str | None = None) -> list[Json]:
        """The messages that answer a turn's calls: all the results in order, then the note."""

    @abstractmethod
    def without_thinking(self, message: Json) -> Json | None:
        """Without what was signed against the history before it. None if nothing is left."""

    @abstractmethod
    def edit_results(self, message: Json, edit: Callable[[Content], Content]) -> Json: ...

    def with_plain_arguments(self, message: Json) -> Json:
        """A reply whose calls' arguments are `unwrapped`, in a format that has them as text."""
        return message

    def takes_as_it_is(self, message: Json) -> bool:
        """Whether a message that is no format's own, with a role and plain text, needs no translation."""
        return True

    def unfold(self, messages: list[Json]) -> list[Json]:
        """The inverse of `fold`."""
        return messages

    # Writing a request

    @abstractmethod
    def params(self, spec: AgentSpec, max_tokens: int, quirks: Quirks = NO_QUIRKS) -> Json:
        """Everything in a request but the history. `max_tokens` is for a format that needs a limit and has none.

        In `spec.params`, every format understands max_tokens, temperature and top_p under those names.
        """

    def thread_params(self, thread: Json) -> Json:
        """A SplitRequest's `thread` as the parameters that it was."""
        return thread

    def path_for(self, params: Json) -> str:
        """Where to post a request, below the SDK's base URL."""
        return self.path

    def body(self, params: Json, messages: list[Json], quirks: Quirks | None = None) -> Json:
        """A request as it goes on the wire. With `quirks`, the history is first made acceptable to that provider."""
        if quirks is None:
            sent = self.unfold(messages)
        else:
            params, history = self._outgoing(quirks).add(messages).with_marker_placed(params, self.reserved)
            sent = history.messages()
        return self._head(params) | {self.history_key: [*params.get(self.history_key, ()), *sent]}

    def encode(self, params: Json, history: History, quirks: Quirks = NO_QUIRKS) -> bytes:
        """`body` as JSON. Only the messages that are new since an earlier request are fitted and encoded."""
        outgoing = self._outgoing(quirks).catch_up(history)
        params, sent = outgoing.with_marker_placed(params, self.reserved)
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
        return _without_ours(without(params, self.history_key, *self.url_params))

    # Responses over HTTP

    def from_document(self, document: object) -> Json:
        """The response in a body that was not streamed. Google puts even an error in a list."""
        return as_object(document[0] if isinstance(document, list) and document else document)

    @abstractmethod
    def is_reply(self, body: Json) -> bool: ...

    @abstractmethod
    def envelope(self, receipt: Receipt) -> Json:
        """An envelope with the id, model and stop reason, for a reply that came without one."""

    @abstractmethod
    def join(self, message: Json, envelope: Json) -> Json:
        """The inverse of `split`."""

    @staticmethod
    @abstractmethod
    def frames(body: Json, *, complete: bool = True, error: Json | None = None) -> Iterator[bytes]:
        """A response as server-sent events that decode to it again, or that break off as it did."""

    def unstreamed(self, body: Json) -> bytes:
        """A response as one JSON document."""
        return encode(_without_ours(body))

    def error_body(self, status: int, kind: str, message: str) -> Json:
        """An error as this format's SDKs read it, in a response or as the `error` of `frames`."""
        return {"type": "error", "error": {"type": kind, "message": message}}


def _without_ours(value: Json) -> Json:
    return {key: item for key, item in value.items() if not key.startswith("$")}
