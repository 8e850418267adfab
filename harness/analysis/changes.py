"""What differs between two requests to a model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from harness.core.history import History
from harness.core.jsonio import Json
from harness.events import ModelRequested
from harness.formats import FORMATS
from harness.runtime.recorded.difference import ABSENT, diff_lines, differences


@dataclass(frozen=True)
class FieldChange:
    field: str
    a: Any  # None where that side has no such thing
    b: Any

    @property
    def diff(self) -> str:
        """The lines that differ, marked - and +, with one line around them."""
        return "\n".join(diff_lines(self.a, self.b))


@dataclass(frozen=True)
class RequestChange:
    settings: list[FieldChange]
    shared: int  # messages that both start with
    removed: list[Json]  # the earlier request's messages after those
    added: list[Json]


def request_change(before: ModelRequested | None, after: ModelRequested) -> RequestChange:
    if before is None:
        return RequestChange([], 0, [], after.history.messages())
    shared = _shared_start(before.history, after.history)
    removed, added = before.history.messages(shared), after.history.messages(shared)
    return RequestChange(changes(settings(before), settings(after)), shared, removed, added)


def changes(a: Json, b: Json) -> list[FieldChange]:
    return [FieldChange(field, a.get(field), b.get(field)) for field in a | b if a.get(field) != b.get(field)]


def inner_changes(a: Any, b: Any) -> list[FieldChange]:
    """The innermost fields that differ, such as `flights[0].date`."""
    found = ((each.field, each.before, each.after) for each in differences("", a, b))
    return [FieldChange(field, *(None if side is ABSENT else side for side in sides)) for field, *sides in found]


def settings(request: ModelRequested) -> Json:
    """A request without its conversation, under the same names for every API: `system`, `tool NAME` and the rest."""
    read = FORMATS[request.api].settings(request.params.value)
    tools = {f"tool {tool.name}": tool.definition for tool in read.tools}
    return {"model": read.model} | ({"system": read.system_text} if read.system else {}) | tools | read.other


def _shared_start(a: History, b: History) -> int:
    while a.parent is not None and b.parent is not None and a is not b and a != b:
        a, b = (a.parent, b) if a.length > b.length else (a, b.parent)
    return min(a.length, b.length)
