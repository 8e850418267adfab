"""Where two JSON values differ, and the lines that show it. Replays, `diff` and the viewer all use this."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from harness.cassette.mask.places import fits
from harness.core.formatting import printable
from harness.core.jsonio import canonical, dumps, loads

ABSENT = "(absent)"  # stands for the side that has no such field; test for it with `is`

_MAX_LINES = 60
_MAX_ALIGNED_LINES = 2000  # aligning takes quadratic time
_WIDTH = 160
_SENTENCE = re.compile(rf".{{1,{_WIDTH}}}?(?:[.!?] |。|$)|.{{1,{_WIDTH}}} |.{{1,{_WIDTH}}}")
_VOLATILE = re.compile(
    r"\d{4}-\d\d-\d\d|\d\d?:\d\d(:\d\d)?|\b1\d{9}(\.\d+)?\b|[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f-]{22}|\b[0-9a-f]{16,}\b"
    r"|(/tmp|/var/folders|\\Temp)[/\\]\S+|\b(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b"
    r"|\b(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* \d\d?\b|(?<=127\.0\.0\.1:)\d+"
)
_VOLATILE_ADVICE = (
    "This looks like a value that differs on every run. Leave it out of the comparison with `volatile=[PATTERN]`, "
    "on the Agent or the test's marker, or with --volatile PATTERN. There is no need to record again."
)
_ORDER_ADVICE = (
    "Only the order of the JSON keys differs. The model would see other text, so sort the keys, or record once more."
)


class Difference(NamedTuple):
    field: str
    before: Any
    after: Any


def differences(
    field: str, before: Any, after: Any, rename: Callable[[str], str] | None = None
) -> Iterator[Difference]:
    """Every innermost field that differs. A key that only `after` has is first taken through `rename`."""
    if before is after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        if rename:
            after = {key if key in before else rename(key): value for key, value in after.items()}
        for key in before | after:
            inner = f"{field}.{key}" if field else key
            yield from differences(inner, before.get(key, ABSENT), after.get(key, ABSENT), rename)
    elif isinstance(before, list | tuple) and isinstance(after, list | tuple):
        for index, (old, new) in enumerate(zip_longest(before, after, fillvalue=ABSENT)):
            yield from differences(f"{field}[{index}]", old, new, rename)
    elif before != after or isinstance(before, bool) != isinstance(after, bool):  # in Python, True == 1
        yield Difference(field, before, after)


def diff_lines(before: Any, after: Any, context: int = 1) -> list[str]:
    """The lines that differ, marked - and +, with `context` lines around them. None has no lines."""
    old, new = _lines(before), _lines(after)
    same = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    window = slice(max(same - context, 0), same + _MAX_ALIGNED_LINES)
    lines = list(difflib.unified_diff(old[window], new[window], n=context, lineterm=""))[3:]
    beyond = ["@ more lines follow, not compared"] if max(len(old), len(new)) > window.stop else []
    return ["@ …" if line.startswith("@@") else line for line in lines] + beyond


def explain(recorded: Any, actual: Any) -> str:
    """The diff of a divergence, with advice where its cause is a usual one."""
    before, after = _as_text(recorded), _as_text(actual)
    lines = diff_lines(before, after, 2) or diff_lines(dumps(recorded), dumps(actual))  # then only the type differs
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [f"… and {len(lines) - _MAX_LINES} more lines"]
    if _differ_only_in_key_order(before, after):
        lines.append(_ORDER_ADVICE)
    elif before != after and _VOLATILE.sub("", before) == _VOLATILE.sub("", after):
        lines.append(_VOLATILE_ADVICE)
    return printable("\n".join(["--- recorded", "+++ now", *lines]))


def resembles(recorded: Any, actual: Any) -> bool:
    """Equal if any text may stand in a masked place. It serves to find a recording, and not to pass a replay."""
    return all(
        isinstance(each.before, str) and each.after is not ABSENT and fits(each.before, str(each.after))
        for each in differences("", recorded, actual)
    )


def _differ_only_in_key_order(before: str, after: str) -> bool:
    try:
        old, new = loads(before), loads(after)
        return dumps(old) != dumps(new) and canonical(old) == canonical(new)
    except ValueError:
        return False


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value, indent=2)


def _lines(value: Any) -> list[str]:
    """A long line is broken into sentences, so that a change of one word in a paragraph can be seen."""
    lines = [] if value is None else _as_text(value).split("\n")
    return [piece for line in lines for piece in (_SENTENCE.findall(line) if len(line) > _WIDTH else [line])]
