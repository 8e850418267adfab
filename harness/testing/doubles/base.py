"""What the doubles share. Local servers accept nearly any request, so a test against one proves nothing here."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from harness.core.jsonio import Json, canonical, dumps
from harness.core.values import ToolCall
from harness.formats.base import as_object, as_string
from harness.testing.script import Piece


@dataclass
class PlannedReply:
    """A scripted reply with its defaults filled in. `stop` and `usage` are in Anthropic's words."""

    id: str
    model: str
    pieces: list[Piece]
    thinking: str | None
    stop: str
    usage: Json

    @property
    def calls(self) -> list[ToolCall]:
        return [piece for piece in self.pieces if isinstance(piece, ToolCall)]

    @property
    def counts(self) -> tuple[int, int, int]:
        """The input tokens with the cached ones among them, the cached ones, and the output tokens."""
        cached = self.usage.get("cache_read_input_tokens", 0)
        return self.usage.get("input_tokens", 0) + cached, cached, self.usage.get("output_tokens", 0)


class Double(Protocol):
    too_long: str  # the API's words for a request that does not fit, with {tokens} and {window}

    def refusals(self, request: Json) -> Iterator[str]: ...

    def respond(self, reply: PlannedReply, request: Json) -> Json: ...


def sign(*what: Any) -> str:
    """Stands in for a signature or a cipher. It is valid base64, and the same in every process."""
    return hashlib.sha256(canonical(what)).hexdigest()


def written_arguments(call: ToolCall) -> str:
    return call.raw_input or dumps(call.input or {})


def unpaired(where: str, calls: list[str], results: list[str]) -> Iterator[str]:
    if unanswered := [call for call in calls if call not in results]:
        yield f"{where}: tool_use ids were found without tool_result blocks immediately after: {', '.join(unanswered)}"
    if orphans := [result for result in results if result not in calls or results.count(result) > 1]:
        yield f"{where}: unexpected tool_use_id in tool_result blocks: {', '.join(orphans)}"


def unknown_parameters(request: Json, *names: str) -> Iterator[str]:
    return (f"Unknown parameter: '{name}'." for name in request if name in names or name.startswith("$"))


def name_refusals(where: str, names: Iterable[object], pattern: str = "[a-zA-Z0-9_-]{1,128}") -> Iterator[str]:
    unfit = (name for name in names if not re.fullmatch(pattern, as_string(name)))
    return (f"{where}: the name {name!r} does not match the pattern '^{pattern}$'" for name in unfit)


def schema_refusals(name: object, schema: Json, *, strict: bool = False, all_required: bool = False) -> Iterator[str]:
    where = f"Invalid schema for the tool '{name}'"
    if schema.keys() & {"anyOf", "oneOf", "allOf"}:
        yield f"{where}: it must not have oneOf, allOf or anyOf at the top level"
    for node in _objects(schema) if strict else ():
        if node.get("additionalProperties") is not False:
            yield f"{where}: 'additionalProperties' must be false for every object"
        if all_required and (missing := as_object(node.get("properties")).keys() - node.get("required", ())):
            yield f"{where}: 'required' must include every key in properties. Missing '{min(missing)}'"


def _objects(value: Any) -> Iterator[Json]:
    if isinstance(value, dict) and value.get("type") == "object":
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(child)
