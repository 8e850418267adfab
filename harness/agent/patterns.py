"""JSON Schema's patterns are ECMAScript's, and jsonschema takes them as Python's. This puts that right."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import regress
from jsonschema import FormatChecker, ValidationError, validators

from harness.core.jsonio import Json

_ONLY_PYTHONS = re.compile(r"\(\?P|\\[AZ]")

PATTERN_CHECKER = FormatChecker(formats=())  # for checking a schema itself


@PATTERN_CHECKER.checks("regex", raises=re.error)
def _is_pattern(pattern: object) -> bool:
    return not isinstance(pattern, str) or callable(_compiled(pattern))


@cache
def with_ecmascript_patterns(draft: Any) -> Any:
    """A validator class like `draft`."""
    keywords = {"pattern": _pattern, "patternProperties": _pattern_properties}
    for name in draft.VALIDATORS.keys() & {"additionalProperties", "unevaluatedProperties"}:
        keywords[name] = _with_matches_listed(draft.VALIDATORS[name])
    return validators.extend(draft, keywords)  # type: ignore[no-untyped-call]


@lru_cache(maxsize=512)
def _compiled(pattern: str) -> Callable[[str], object]:
    """Python's own syntax, which Python servers write into their schemas, is taken too. Raises re.error."""
    for flags in () if _ONLY_PYTHONS.search(pattern) else ("u", ""):
        with suppress(regress.RegressError):
            return regress.Regex(pattern, flags).find
    return re.compile(pattern).search


def _matches(pattern: str, text: str) -> bool:
    return _compiled(pattern)(text) is not None


def _pattern(validator: Any, pattern: str, instance: Any, schema: Json) -> Iterator[ValidationError]:
    if isinstance(instance, str) and not _matches(pattern, instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Json, instance: Any, schema: Json) -> Iterator[ValidationError]:
    for pattern, subschema in patterns.items() if isinstance(instance, dict) else ():
        for name in (name for name in instance if _matches(pattern, name)):
            yield from validator.descend(instance[name], subschema, path=name, schema_path=pattern)


def _with_matches_listed(keyword: Any) -> Any:
    """These keywords would match `patternProperties` again, so they get the names that matched as plain properties."""

    def check(validator: Any, value: Any, instance: Any, schema: Json) -> Any:
        if isinstance(instance, dict) and (patterns := schema.get("patternProperties")):
            matched = {name: True for name in instance if any(_matches(pattern, name) for pattern in patterns)}
            schema = {key: each for key, each in schema.items() if key != "patternProperties"}
            schema["properties"] = matched | schema.get("properties", {})
        return keyword(validator, value, instance, schema)

    return check
