"""What differs between two requests to a model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from harness.analysis.transcript import Step, steps
from harness.cassette.recording import Recording
from harness.core.history import History
from harness.core.jsonio import Json
from harness.events import ModelRequested
from harness.formats import FORMATS
from harness.formats.request import ThreadLink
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


def requests_before(step: Step, earlier_turns: Sequence[Recording]) -> Iterator[ModelRequested]:
    """Those of the same agent, the latest first."""
    while step.previous:
        step = step.previous
        yield step.attempt.request
    if "." not in step.at:
        for turn in reversed(earlier_turns):
            yield from (each.attempt.request for each in reversed(steps(turn).values()) if "." not in each.at)


def unrecorded_start(step: Step, earlier_turns: Sequence[Recording]) -> ThreadLink:
    """The reply or conversation on the provider's server that the recorded messages go on from, if there is one."""
    for request in chain([step.attempt.request], requests_before(step, earlier_turns)):
        if not request.thread:
            break
        if not request.thread["messages"]:
            return FORMATS[request.api].thread_link(request.thread["sent"])
    return ThreadLink()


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
