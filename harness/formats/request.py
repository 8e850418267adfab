"""Requests in terms that belong to no wire format."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from harness.core.jsonio import MAX_DEPTH, Json, encode, loads, well_formed
from harness.core.values import Value
from harness.formats.base import as_text

_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])


class Quirks(Value, frozen=True):
    """How one provider departs from its format. A recorded request holds these, so add to them and never rename."""

    max_tokens_param: str | None = None  # its name for the limit on a reply, if it refuses the format's others
    cache_markers: Literal["request", "block"] | None = None  # where it wants a marker, if not as its format has it
    thinks: bool = False  # the model thinks unless told not to, which needs room within max_tokens
    stream_usage: bool = True  # it takes the option that asks for usage in a stream
    call_ids: str | None = None  # a pattern of its own for the ids of tool calls, which must then be unique too
    refused_fields: tuple[str, ...] = ()  # fields of an assistant message that it does not take back
    reasoning_with_calls: bool = False  # a message with tool calls must have reasoning, even if that is empty
    encrypted_reasoning: bool = True  # it takes the option that asks for reasoning to send back
    signed_calls: bool = False  # a message with tool calls must have a thought signature, as for Gemini
    signer: str = ""  # whose signatures it takes, where providers that share an id do not share those
    server_tool_parts: bool = True  # it takes Gemini's option to put its own tools' calls into the reply
    user_after_results: bool = True  # a user's message may follow a tool's, with no reply between them


NO_QUIRKS = Quirks()


@dataclass(frozen=True, slots=True)
class OfferedTool:
    name: str
    definition: Json  # as it is on the wire, without any wrapper around it
    schema: Json | None = None  # None for a tool that the provider defines
    description: str = ""
    deferred: bool = False  # the model sees it only once a search has found it


@dataclass(slots=True)
class Settings:
    """All of a request but its history."""

    model: str
    stream: bool
    system: list[Json]  # as text blocks in Anthropic's shape
    tools: list[OfferedTool]
    other: Json  # every parameter but the model, the system prompt and the tools, as it is on the wire
    sampling: Json = field(default_factory=dict)  # those set of max_tokens, temperature, top_p, top_k and seed
    max_tokens_param: str = "max_tokens"  # what to set in params= for a longer reply
    in_cache_key: Json = field(default_factory=dict)  # those of `other` whose change loses the cached prefix
    cache_seconds: int = 0  # the longest life that a cache marker on the system prompt or a tool asks for
    auto_cache_seconds: int = 0  # likewise for a marker on the whole request, which the provider places itself
    leading: int = 0  # how many messages come before the history, to hold the system prompt
    stored_context: str = ""  # the name under which the provider holds more of the prompt, which the request leaves out

    @property
    def system_text(self) -> str:
        return as_text(self.system)


@dataclass(slots=True)
class SplitRequest:
    """Another program's request. The messages stay JSON, so that a reader can skip those that it has seen."""

    params: Json
    messages: list[bytes]
    thread: Json | None = None  # the parameters that point to a history on the server, taken out of `params`


@dataclass(frozen=True, slots=True)
class ThreadLink:
    """Which history on the server a request goes on with."""

    reply_id: str | None = None  # the one that ends with this reply, by its Receipt's id
    conversation_id: str | None = None  # or all the earlier requests and replies with this id
    inherited: tuple[str, ...] = ()  # the parameters that hold on until a request sets them again


def raw_fields(body: bytes) -> dict[str, msgspec.Raw]:
    try:
        return _FIELDS.decode(body)
    except msgspec.DecodeError:  # as when JavaScript has cut a string inside a surrogate pair
        return _FIELDS.decode(encode(well_formed(loads(body))))


def parse_raw(raw: bytes | msgspec.Raw) -> Any:
    """Raises ValueError for JSON that is nested too deeply."""
    text = bytes(raw)
    return loads(text) if text.count(b"{") + text.count(b"[") > MAX_DEPTH else msgspec.json.decode(text)


def numbers(params: Json, **names: str) -> Json:
    """The numeric parameters under our names, given as `ours="theirs"`."""
    return {ours: params[theirs] for ours, theirs in names.items() if isinstance(params.get(theirs), int | float)}


def only(params: Json, *names: str) -> Json:
    return {name: params[name] for name in names if name in params}
