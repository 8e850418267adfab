"""What differs between two requests to a model."""

from __future__ import annotations

import difflib
import re
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from harness.core.history import History
from harness.core.jsonio import Json, dumps
from harness.events import ModelRequested
from harness.formats import FORMATS

_WIDTH = 160
_SENTENCE = re.compile(rf".{{1,{_WIDTH}}}?(?:[.!?] |。|$)|.{{1,{_WIDTH}}} |.{{1,{_WIDTH}}}")
_MAX_ALIGNED_LINES = 2000  # aligning takes quadratic time


@dataclass(frozen=True)
class FieldChange:
    field: str
    a: Any  # None where that side has no such thing
    b: Any

    @property
    def diff(self) -> str:
        """The lines that differ, marked - and +, with one line around them."""
        a, b = _lines(self.a), _lines(self.b)
        same = next((n for n, pair in enumerate(zip(a, b, strict=False)) if pair[0] != pair[1]), 0)
        window = slice(max(same - 1, 0), same + _MAX_ALIGNED_LINES)
        lines = list(difflib.unified_diff(a[window], b[window], n=1, lineterm=""))[3:]
        beyond = ["@ more lines follow, not compared"] if max(len(a), len(b)) > window.stop else []
        return "\n".join(["@ …" if line.startswith("@@") else line for line in lines] + beyond)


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


def inner_changes(a: Any, b: Any, field: str = "") -> list[FieldChange]:
    """The innermost fields that differ, such as `flights[0].date`."""
    if isinstance(a, dict) and isinstance(b, dict):
        return [c for key in a | b for c in inner_changes(a.get(key), b.get(key), f"{field}.{key}" if field else key)]
    if isinstance(a, list) and isinstance(b, list):
        return [c for n, pair in enumerate(zip_longest(a, b)) for c in inner_changes(*pair, f"{field}[{n}]")]
    return [] if a == b else [FieldChange(field, a, b)]


def settings(request: ModelRequested) -> Json:
    """A request without its conversation, under the same names for every API: `system`, `tool NAME` and the rest."""
    read = FORMATS[request.api].settings(request.params.value)
    tools = {f"tool {tool.name}": tool.definition for tool in read.tools}
    return {"model": read.model} | ({"system": read.system_text} if read.system else {}) | tools | read.other


def _shared_start(a: History, b: History) -> int:
    while a.parent is not None and b.parent is not None and a is not b and a != b:
        a, b = (a.parent, b) if a.length > b.length else (a, b.parent)
    return min(a.length, b.length)


def _lines(value: Any) -> list[str]:
    """A long line is broken into sentences, so that a change of one word in a paragraph can be seen."""
    lines = [] if value is None else (value if isinstance(value, str) else dumps(value, indent=2)).split("\n")
    return [piece for line in lines for piece in (_SENTENCE.findall(line) if len(line) > _WIDTH else [line])]
