"""Compare what happens today with a recording, and say where they differ."""

from __future__ import annotations

import difflib
import re
import textwrap
from os.path import commonprefix
from typing import Any

from harness.cassette.mask import MASKED
from harness.core.errors import Divergence
from harness.core.formatting import printable
from harness.core.jsonio import dumps

_ABSENT = "(absent)"
_MAX_LINES = 60
_VOLATILE = re.compile(
    r"\d{4}-\d\d-\d\d|\d\d?:\d\d(:\d\d)?|\b1\d{9}(\.\d+)?\b|[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f-]{22}|\b[0-9a-f]{16,}\b"
    r"|(/tmp|/var/folders|\\Temp)[/\\]\S+|\b(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b"
    r"|\b(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* \d\d?\b|(?<=127\.0\.0\.1:)\d+"
)
_VOLATILE_ADVICE = (
    "This looks like a value that differs on every run. Record it, as in "
    "`system=lambda ctx: f\"Today is {ctx.recorded('today', date.today)}\"`, or hide it with `Agent(mask=[PATTERN])`. "
    "For a program that calls an SDK itself, set HARNESS_MASK. Then record once more."
)


def compare(step: str, field: str, recorded: Any, actual: Any) -> None:
    """Raises a Divergence for the innermost field that differs."""
    if found := _first_difference(field, recorded, actual):
        field, recorded, actual = found
        raise Divergence(step, field, recorded, actual, explain(recorded, actual))


def matches(recorded: Any, actual: Any) -> bool:
    return _first_difference("", recorded, actual) is None


def explain(recorded: Any, actual: Any) -> str:
    before, after = (value if isinstance(value, str) else dumps(value, indent=2) for value in (recorded, actual))
    lines = _diff(before, after) or _diff(dumps(recorded), dumps(actual))  # then only spacing or the type differs
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [f"… and {len(lines) - _MAX_LINES} more lines"]
    if before != after and _VOLATILE.sub("", before) == _VOLATILE.sub("", after):
        lines.append(_VOLATILE_ADVICE)
    return printable("\n".join(lines))


def _diff(before: str, after: str) -> list[str]:
    same = max(0, len(commonprefix([before, after])) - 2000)  # noqa: RUF071 (difflib is slow on long texts)
    sides = (_lines(text[same : same + 20_000]) for text in (before, after))
    return list(difflib.unified_diff(next(sides), next(sides), "recorded", "now", n=2, lineterm=""))


def _lines(text: str) -> list[str]:
    return [piece for line in text.split("\n") for piece in textwrap.wrap(line, 110) or [""]]


def _first_difference(field: str, recorded: Any, actual: Any) -> tuple[str, Any, Any] | None:
    if isinstance(recorded, dict) and isinstance(actual, dict):
        inner = (
            (f"{field}.{key}" if field else key, recorded.get(key, _ABSENT), actual.get(key, _ABSENT))
            for key in recorded | actual
        )
    elif isinstance(recorded, list) and isinstance(actual, list):
        inner = (
            (f"{field}[{index}]", _item(recorded, index), _item(actual, index))
            for index in range(max(len(recorded), len(actual)))
        )
    else:
        return None if _is_same(recorded, actual) else (field, recorded, actual)
    return next(filter(None, (_first_difference(*each) for each in inner if each[1] is not each[2])), None)


def _item(items: list[Any], index: int) -> Any:
    return items[index] if index < len(items) else _ABSENT


def _is_same(recorded: Any, actual: Any) -> bool:
    if recorded == actual:
        return isinstance(recorded, bool) == isinstance(actual, bool)  # in Python, True == 1
    is_masked = isinstance(recorded, str) and MASKED in recorded
    return is_masked and isinstance(actual, str | int | float) and _fits(recorded, str(actual))


def _fits(masked: str, text: str) -> bool:
    """A mask stands for any text."""
    first, *middle, last = masked.split(MASKED)
    position = len(first)
    for piece in middle:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return text.startswith(first) and text.endswith(last) and position <= len(text) - len(last)
