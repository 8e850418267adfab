"""Mend the arguments of a small model that wrote a list, an object, a number or a boolean as a string."""

from __future__ import annotations

import ast
from contextlib import suppress
from typing import Any

from harness.core.jsonio import Json, encode, loads, well_formed
from harness.formats.schemas import alternatives

_JSON_TYPES = {
    list: {"array"},
    dict: {"object"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"integer", "number"},
    type(None): {"null"},
}
_ANY_TYPE = {"string"}.union(*_JSON_TYPES.values())
_MAX_LITERAL_CHARS = 100_000
_OWN, _REFERRING = {"type", "properties"}, {"$ref", "anyOf", "oneOf", "allOf"}


def unquoted(value: Any, schema: Json) -> Any:
    """The value with each string parsed that stands where the schema allows no string, and holds what it does allow."""
    return _unquoted(value, [schema], schema)


def _unquoted(value: Any, schemas: list[Any], root: Json) -> Any:
    choices = [choice for schema in schemas for choice in _choices(schema, root)]
    allowed = {name for choice in choices for name in _types(choice)}
    if isinstance(value, str) and "string" not in allowed:
        parsed = _parse(value)
        value = parsed if _JSON_TYPES.get(type(parsed), set()) & allowed else value
    if isinstance(value, dict):
        return {key: _unquoted(item, _of_property(choices, key), root) for key, item in value.items()}
    if isinstance(value, list):
        return [_unquoted(item, _of_item(choices, position), root) for position, item in enumerate(value)]
    return value


def _choices(schema: Any, root: Json) -> list[Json]:
    """The schemas that say what a value may be, without those that only refer to others."""
    if not isinstance(schema, dict):
        return [{}] if schema else []
    return [each for each in alternatives(schema, root) if each.keys() & _OWN or each.keys().isdisjoint(_REFERRING)]


def _types(schema: Json) -> set[str]:
    if "type" in schema:
        return {schema["type"]} if isinstance(schema["type"], str) else set(schema["type"])
    listed = schema.get("enum", [schema["const"]] if "const" in schema else [])
    return {name for each in listed for name in _JSON_TYPES.get(type(each), {"string"})} or _ANY_TYPE


def _of_property(choices: list[Json], key: str) -> list[Any]:
    named = [choice["properties"][key] for choice in choices if key in choice.get("properties", ())]
    return named or [choice.get("additionalProperties", True) for choice in choices if "object" in _types(choice)]


def _of_item(choices: list[Json], position: int) -> list[Any]:
    arrays = (choice for choice in choices if "array" in _types(choice))
    return [(each.get("prefixItems", [])[position:] or [each.get("items", True)])[0] for each in arrays]


def _parse(text: str) -> Any:
    """JSON, or a Python literal such as ['red', 'blue'] or True. Else the text itself."""
    with suppress(ValueError):
        return well_formed(loads(text))
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        if len(text) <= _MAX_LITERAL_CHARS and "\\" not in text:
            return loads(encode(ast.literal_eval(text.strip())))
    return text
