"""Carry a history to another provider, for a fork or a conversation that changes model."""

from __future__ import annotations

from itertools import groupby

from msgspec import structs

from harness.core.history import History
from harness.core.jsonio import Json
from harness.core.values import ToolCall
from harness.formats import FORMATS
from harness.formats.base import Part, as_blocks
from harness.formats.interface import Format, Reader


def translate(history: History, source: Reader, target: Format, *, moved: bool = False) -> History:
    """Text, media, calls and results carry over. Thinking, signatures and server tools belong to their provider.

    `moved` says that the provider changes, though the format may not.
    """
    if source is target and not moved:
        return history
    messages: list[Json] = []
    open_calls: list[ToolCall] = []
    for by_model, group in groupby(history.messages(), key=lambda message: source.role(message) == "assistant"):
        given = list(group)
        parts = [part for message in given for part in source.parts(message)]
        if by_model:
            open_calls = _calls(parts, len(messages))
            text = "".join(part.text for part in parts if part.kind == "text")
            messages += [target.assistant(text, open_calls)] if text.strip() or open_calls else []
        elif source is target and all(part.call_id for part in parts if part.result):
            messages += given
        else:
            messages += _from_the_user(parts, open_calls, target)
    return History.of(messages)


def portable_params(source: Format, target: Format) -> set[str]:
    """The names in params= that mean the same in both formats."""
    in_every_format = {"max_tokens", "temperature", "top_p", "stream", "timeout"}
    return in_every_format | (set(source.shared_params) & set(target.shared_params))


def adopt(messages: object, target: Format) -> History:
    """A history that a user gave, in whichever format it is. Raises ValueError for anything else."""
    if not (isinstance(messages, list) and all(isinstance(message, dict) for message in messages)):
        raise ValueError("it is no list of messages")
    for number, message in enumerate(messages, 1):
        if not (isinstance(message.get("role"), str) or any(each.is_own(message) for each in FORMATS.values())):
            raise ValueError(f"message {number} has no role")
    owners = (each for each in (target, *FORMATS.values()) if any(map(each.is_own, messages)))
    source = next(owners, target if all(map(target.takes_as_it_is, messages)) else FORMATS["anthropic"])
    return translate(History.of(source.fold(messages)), source, target)


def _calls(parts: list[Part], place: int) -> list[ToolCall]:
    calls = (part.call for part in parts if part.call)
    return [structs.replace(call, id=call.id or f"call_{place}_{n}") for n, call in enumerate(calls, 1)]


def _from_the_user(parts: list[Part], open_calls: list[ToolCall], target: Format) -> list[Json]:
    answered = [(_take_call(part, open_calls), part.result) for part in parts if part.result]
    said = [
        block
        for part in parts
        for block in (as_blocks(part.text) if part.kind == "text" else [part.block] if part.kind == "media" else [])
    ]
    return (target.results(answered) if answered else []) + ([target.user(said)] if said else [])


def _take_call(result: Part, open_calls: list[ToolCall]) -> ToolCall:
    """The call that a result answers, which is then no longer open."""
    by_id = [call for call in open_calls if call.id == result.call_id]
    found = by_id or [call for call in open_calls if call.name == result.call_name]
    if not found:
        return ToolCall(result.call_id, result.call_name, {})
    open_calls.remove(found[0])
    return found[0]
