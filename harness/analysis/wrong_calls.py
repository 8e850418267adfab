"""Where a failing trial parts from the passing trials of its case.

Two trials word their replies differently and look things up in any order, so their first difference tells nothing.
This compares only what they changed: the calls that did not fail, to tools that are not read-only.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from harness.analysis.changes import FieldChange, inner_changes
from harness.analysis.tool_errors import has_failed
from harness.analysis.transcript import answers
from harness.cassette.recording import Recording
from harness.core.values import ToolCall, ToolResult
from harness.formats import FORMATS

Turns = Sequence[Recording]


@dataclass(frozen=True, eq=False)
class PlacedCall:
    run_id: str
    turn: int
    at: str  # "" if it is only known from the history that the conversation began with
    call: ToolCall
    result: ToolResult | None

    @property
    def failed(self) -> bool:
        return self.result is not None and has_failed(self.result)


@dataclass(frozen=True)
class WrongCall:
    """An `unexpected` call is one that no passing trial made. A `missing` one is one that they all made."""

    kind: Literal["unexpected", "missing"]
    tool: str
    failing: PlacedCall | None  # for a missing call, the nearest try at it, which failed
    passing: PlacedCall | None  # for an unexpected call, the nearest one that was made in its place
    arguments: list[FieldChange]  # from the passing call to the failing one
    includes_reads: bool  # no tool is known to be read-only, so look-ups were compared too


def wrong_calls(failing: Turns, passing: Sequence[Turns], read_only: Sequence[str] = ()) -> list[WrongCall]:
    """A call too many or too few comes before one with other arguments, which may be only another wording.

    `read_only` holds patterns such as `get_*`, for tools that the recordings do not mark.
    """
    if not passing:
        return []
    specs = (spec for turns in (failing, *passing) for turn in turns for spec in turn.specs.values())
    tools = [tool for spec in specs for tool in spec.tools]
    includes_reads = not (read_only or any(tool.read_only for tool in tools))
    # A sub-agent is judged by its own calls, and not by the wording of its task.
    ignored = {tool.name for tool in tools if tool.read_only or tool.agent}

    def writes(turns: Turns) -> list[PlacedCall]:
        marked = (each for each in _calls(turns) if each.call.name not in ignored)
        return [each for each in marked if not any(fnmatchcase(each.call.name, pattern) for pattern in read_only)]

    tried = writes(failing)
    own = [each for each in tried if not each.failed]
    others = [[each for each in writes(turns) if not each.failed] for turns in passing]
    lacking = [_beyond(other, own) for other in others]
    found = []
    for unexpected in _in_all([_beyond(own, other) for other in others]):
        instead = _take_nearest(unexpected, lacking)
        changes = _changes(instead, unexpected)
        found.append(WrongCall("unexpected", unexpected.call.name, unexpected, instead, changes, includes_reads))
    # If the passing trials agree on no call, as when an argument is free text, they may still agree on a tool.
    for missing in [*_in_all(lacking), *lacking[0]]:
        if missing in lacking[0] and all(_nearest(missing, calls) for calls in lacking):
            _take_nearest(missing, lacking)
            attempt = _nearest(missing, [each for each in tried if each.failed])
            changes = _changes(missing, attempt)
            found.append(WrongCall("missing", missing.call.name, attempt, missing, changes, includes_reads))
    return sorted(found, key=lambda each: each.kind == "unexpected" and each.passing is not None)


def _calls(turns: Turns) -> Iterator[PlacedCall]:
    """A fork, or a program that keeps its own history, has the calls of earlier turns in that history alone."""
    first = turns[0]
    if first.model_attempts:
        parts_of = FORMATS[first.model_attempts[0].request.api].parts
        parts = [part for message in first.started.history.messages() for part in parts_of(message)]
        results = [part for part in parts if part.result]
        for call in filter(None, (part.call for part in parts)):
            position = next((n for n, result in enumerate(results) if answers(result, call)), None)
            yield PlacedCall(first.id, 1, "", call, None if position is None else results.pop(position).result)
    for number, turn in enumerate(turns, 1):
        for made in turn.calls.values():
            if made.attempts:
                yield PlacedCall(turn.id, number, made.at, made.call, made.final.result if made.final else None)


def _beyond(calls: list[PlacedCall], others: list[PlacedCall]) -> list[PlacedCall]:
    """The calls that `others` has no equal for. Each of those is used once, so paying twice is not paying once."""
    unmatched = [(each.call.name, each.call.input) for each in others]
    left = []
    for each in calls:
        if (asked := (each.call.name, each.call.input)) in unmatched:
            unmatched.remove(asked)
        else:
            left.append(each)
    return left


def _in_all(lists: list[list[PlacedCall]]) -> list[PlacedCall]:
    """The calls of the first list that every other has an equal for."""
    common = lists[0]
    for other in lists[1:]:
        unmatched = _beyond(common, other)
        common = [each for each in common if each not in unmatched]
    return common


def _take_nearest(to: PlacedCall, lists: list[list[PlacedCall]]) -> PlacedCall | None:
    """Removes each list's nearest call, which is then accounted for. Returns the nearest of them all."""
    taken = []
    for calls in lists:
        if nearest := _nearest(to, calls):
            calls.remove(nearest)
            taken.append(nearest)
    return _nearest(to, taken)


def _nearest(to: PlacedCall, candidates: list[PlacedCall]) -> PlacedCall | None:
    same_tool = (each for each in candidates if each.call.name == to.call.name)
    return min(same_tool, key=lambda each: len(_changes(to, each)), default=None)


def _changes(a: PlacedCall | None, b: PlacedCall | None) -> list[FieldChange]:
    return inner_changes(a.call.input, b.call.input) if a and b else []
