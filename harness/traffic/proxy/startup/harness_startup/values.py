"""Python values and errors as JSON, and back.

A cassette is data, so it never names code to import. It can only choose among the types that a `Codec` was given.
"""

from __future__ import annotations

import builtins
import json
import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints
from uuid import UUID

_TYPE = "$type"
_MAX_DEPTH = 30  # each level may take three of the 100 that the proxy reads
_AS_TEXT: dict[type, tuple[Callable[[Any], str], Callable[[str], Any]]] = {
    **{kind: (kind.isoformat, kind.fromisoformat) for kind in (date, datetime, time)},
    **{kind: (str, kind) for kind in (float, Decimal, UUID, type(Path()))},
    bytes: (lambda data: b64encode(data).decode(), b64decode),
    timedelta: (lambda span: str(span.total_seconds()), lambda text: timedelta(seconds=float(text))),
}
_COLLECTIONS = (tuple, set, frozenset)
_ERRORS = [each for each in vars(builtins).values() if isinstance(each, type) and issubclass(each, Exception)]
_STANDARD = [*_AS_TEXT, *_COLLECTIONS, dict, *_ERRORS, SystemExit, json.JSONDecodeError]


class Codec:
    def __init__(self, annotations: Iterable[Any] = ()) -> None:
        """It knows the standard types, those in `annotations`, and those of their fields."""
        self._types: dict[str, dict[str | None, type]] = {}  # by name, and then by module
        for kind in [*_types_in(annotations), *_STANDARD]:
            self._types.setdefault(kind.__qualname__, {})[_module_of(kind)] = kind

    def encode(self, value: Any) -> Any:
        """Raises an exception unless `decode` gives the value back."""
        data = self._encode(value, 0)
        again = self.decode(data)
        if not (again == value or (repr(again), str(again)) == (repr(value), str(value))):
            raise ValueError("it does not survive as JSON")
        json.dumps(data, ensure_ascii=False).encode()  # refuses half a surrogate pair
        return data

    def decode(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self.decode(item) for item in data]
        if not isinstance(data, dict):
            return data
        if _TYPE not in data:
            return {key: self.decode(item) for key, item in data.items()}
        named = self._types.get(data[_TYPE], {})  # if its module is not among them, it has moved
        kinds = [named[data.get("module")]] if data.get("module") in named else list(named.values())
        if len(kinds) != 1:
            raise TypeError(f"{data[_TYPE]} is not a known type")
        return _from_parts(kinds[0], self.decode(data["value"]))

    def _encode(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if depth > _MAX_DEPTH:
            raise ValueError("it is nested too deeply")
        if _is_scalar(value):
            return value
        if kind is list:
            return [self._encode(item, depth + 1) for item in value]
        if kind is dict and _TYPE not in value and all(type(key) is str for key in value):
            return {key: self._encode(item, depth + 1) for key, item in value.items()}
        if kind not in self._types.get(kind.__qualname__, {}).values():
            raise TypeError(f"{kind.__qualname__} is not a known type")
        data = {_TYPE: kind.__qualname__, "value": self._encode(_parts(value), depth + 1)}
        return {**data, "module": module} if (module := _module_of(kind)) else data


def described(value: Any, depth: int = 0) -> Any:
    """JSON that tells one input from another, and is the same in every run. A client or a connection is its type."""
    if _is_scalar(value):
        return value
    if depth < _MAX_DEPTH:
        if isinstance(value, dict):
            return {str(described(key)): described(item, depth + 1) for key, item in value.items()}
        if isinstance(value, (list, *_COLLECTIONS)):
            items = [described(item, depth + 1) for item in value]
            return items if isinstance(value, (list, tuple)) else sorted(items, key=str)
        if type(value) in _AS_TEXT or isinstance(value, Enum) or _field_names(type(value)):
            return described(_parts(value), depth + 1)
    return str(value) if isinstance(value, (str, int, float)) else f"<{type(value).__qualname__}>"


def _module_of(kind: type) -> str | None:
    """It only tells apart known types of one name, such as MCP's and Pydantic AI's TextContent."""
    return None if kind in _STANDARD else kind.__module__


def _is_scalar(value: Any) -> bool:
    return value is None or type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value))


def _parts(value: Any) -> Any:
    kind = type(value)
    if kind in _AS_TEXT:
        return _AS_TEXT[kind][0](value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, _COLLECTIONS):
        return list(value)
    if kind is dict:
        return [list(pair) for pair in value.items()]
    if hasattr(kind, "from_exception_data"):  # pydantic's ValidationError
        return {"title": value.title, "line_errors": value.errors(include_url=False)}
    if kind.__module__ == "builtins":
        return list(value.__reduce__()[1])  # unlike its args, these hold an OSError's file
    if isinstance(value, BaseException):
        return {"args": value.args, **vars(value)}
    if hasattr(kind, "model_fields"):
        unset = {name: field.default for name, field in kind.model_fields.items() if name not in value.model_fields_set}
        return {name: item for name, item in value if not (name in unset and item is unset[name])}
    return {name: getattr(value, name) for name in _field_names(kind) or getattr(kind, "__slots__", [])}


def _from_parts(kind: Any, parts: Any) -> Any:
    if kind in _AS_TEXT:
        return _AS_TEXT[kind][1](parts)
    if issubclass(kind, Enum) or kind in (dict, *_COLLECTIONS):
        return kind(parts)
    if hasattr(kind, "from_exception_data"):
        return kind.from_exception_data(**parts)
    if issubclass(kind, tuple) or (issubclass(kind, BaseException) and kind.__module__ == "builtins"):
        return kind(*parts)
    if hasattr(kind, "model_fields"):
        return kind.model_construct(**parts)
    value = kind.__new__(kind)  # its constructor has run once already, and may change what it is given
    for name, item in parts.items():
        object.__setattr__(value, name, item)
    return value


def _field_names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)] if is_dataclass(kind) else list(getattr(kind, "model_fields", ()))


def _types_in(annotations: Iterable[Any]) -> list[type]:
    found, waiting = list[type](), list(annotations)
    while waiting:
        each = waiting.pop()
        waiting += [get_origin(each), *get_args(each)] if get_origin(each) else []
        is_class = isinstance(each, type) and not get_origin(each) and each.__module__ != "builtins"
        if is_class and each not in found:
            found.append(each)
            if hasattr(each, "model_fields"):
                waiting += [field.annotation for field in each.model_fields.values()]
            else:
                with suppress(Exception):  # an annotation may name what only a type checker imports
                    waiting += get_type_hints(each).values()
    return found
