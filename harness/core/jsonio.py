"""JSON as the whole package reads and writes it."""

from __future__ import annotations

import hashlib
import json
from typing import Any

import msgspec

Json = dict[str, Any]

MAX_DEPTH = 100
MAX_VALUES = 10_000_000  # `[],` is 3 bytes of text and 64 of memory

encode = msgspec.json.Encoder().encode
canonical = msgspec.json.Encoder(order="sorted").encode


def dumps(value: Any, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=False, **options)


def loads(text: str | bytes) -> Any:
    """Parse JSON from outside. Raises ValueError if it is malformed, nested too deeply or has too many values."""
    if len(text) > MAX_VALUES:
        check_values(text)
    try:
        value = json.loads(text)
    except RecursionError:
        raise ValueError(f"JSON is nested deeper than {MAX_DEPTH} levels") from None
    if len(text) > 2 * MAX_DEPTH and _count(text, "[{") > MAX_DEPTH:
        check_depth(value, MAX_DEPTH)
    return value


def check_values(text: str | bytes, room: int = MAX_VALUES) -> int:
    """Refuses text that could fill the memory once parsed, and returns the room that is left for more."""
    room -= _count(text, ",[{")
    if room < 0:
        raise ValueError(f"it holds more than the limit of {MAX_VALUES:,} commas and brackets")
    return room


def _count(text: str | bytes, marks: str) -> int:
    return sum(map(text.count, marks)) if isinstance(text, str) else sum(map(text.count, marks.encode()))


def check_depth(value: Any, limit: int) -> None:
    level = [value]
    for _ in range(limit + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise ValueError(f"JSON is nested deeper than {limit} levels")


def well_formed(value: Any) -> Any:
    """The same JSON with split surrogate pairs joined and lone ones replaced, since UTF-8 cannot hold them."""
    try:
        encode(value)
    except UnicodeEncodeError:
        return json.loads(dumps(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    return value


def fingerprint(value: Any) -> str:
    return hashlib.blake2b(canonical(value), digest_size=6).hexdigest()


def to_json(value: Any) -> Any:
    """A Python value as JSON: models and dataclasses become objects, and what has no JSON form becomes text."""
    from pydantic_core import to_jsonable_python

    plain = to_jsonable_python(value, fallback=str, inf_nan_mode="strings")
    check_depth(plain, MAX_DEPTH)
    return well_formed(plain)
