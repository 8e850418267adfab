"""JSON Schemas, made from type hints or given as they are, and validation against them."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from functools import partial
from itertools import islice
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Union, get_args, get_origin, get_type_hints

from harness.agent.arguments import unquoted
from harness.agent.context import Context
from harness.core.errors import SetupError
from harness.core.jsonio import Json, dumps, encode
from harness.formats.schemas import without_absent

if TYPE_CHECKING:
    from pydantic import ValidationError

_MAPS_OF_SCHEMAS = ("properties", "patternProperties", "$defs")
_DATA = ("default", "enum", "const", "examples")
_MAX_PROBLEMS = 10
_MAX_QUOTED = 80  # characters; a longer value is left out, since cutting it could hide a secret from the masks


class Invalid(ValueError):
    """The message is written for the model."""


class Typed:
    """A Python type with its schema."""

    def __init__(self, python_type: Any, what: str) -> None:
        from pydantic import PydanticUserError, TypeAdapter

        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(python_type)
            self.schema = tidy(self._adapter.json_schema())
        except PydanticUserError as error:
            raise SetupError(f"No JSON Schema can be made for {what}: {error.message.splitlines()[0]}") from None
        self._extra: Any = None if _takes_extras(self.schema) else "forbid"

    def validate(self, value: Any) -> Any:
        from pydantic import ValidationError

        try:
            return self._adapter.validate_json(encode(value), extra=self._extra)
        except ValidationError as error:
            raise Invalid(_problems(error)) from None


class Given:
    """A schema that the user wrote."""

    def __init__(self, schema: Json, what: str) -> None:
        from jsonschema import Draft202012Validator, SchemaError, validators
        from referencing import Registry

        from harness.agent.patterns import PATTERN_CHECKER, with_ecmascript_patterns

        draft: Any = validators.validator_for(schema, Draft202012Validator)
        try:
            draft.check_schema(schema, format_checker=PATTERN_CHECKER)
        except SchemaError as error:
            raise SetupError(f"The JSON Schema of {what} is invalid: {error.message}") from None
        self.schema = schema
        # A "$schema" would bring the plain validator back after a $ref. With an empty registry, no $ref is fetched.
        rules = {key: value for key, value in schema.items() if key != "$schema"}
        self._validator = with_ecmascript_patterns(draft)(rules, registry=Registry())

    def validate(self, value: Any) -> Any:
        if errors := list(islice(self._validator.iter_errors(value), _MAX_PROBLEMS)):
            raise Invalid("; ".join(f"{error.json_path}: {_schema_problem(error)}" for error in errors))
        return copy.deepcopy(value)  # the original is part of the history


class Signature:
    """How a function is described to a model, and how the model's input becomes its arguments."""

    def __init__(self, function: Callable[..., Any], name: str, schema: Json | None) -> None:
        import docstring_parser

        described = function.func if isinstance(function, partial) else function
        docstring = docstring_parser.parse(inspect.getdoc(described) or "")
        paragraphs = (docstring.short_description, docstring.long_description)
        self.description = ("\n\n" if docstring.blank_after_short_description else "\n").join(filter(None, paragraphs))
        bound = function.keywords if isinstance(function, partial) else {}
        self._parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in bound]
        hints = _hints(described, name)
        contexts = {p.name: hint for p in self._parameters if (hint := _context_in(hints.get(p.name)))}
        self._contexts = list(contexts)
        self.takes_context = bool(contexts)
        self.needs_deps = any(map(_names_deps, contexts.values()))  # it takes a `Context[T]`, not a bare `Context`
        notes = {parameter.arg_name: parameter.description for parameter in docstring.params}
        what = f"the tool {name!r}"
        self._input = Typed(self._model(name, hints, notes), what) if schema is None else Given(schema, what)
        self.schema = self._input.schema

    def bind(self, given: Json, context: Context[Any]) -> tuple[list[Any], Json]:
        """Raises Invalid."""
        try:
            valid = self._input.validate(given)
        except Invalid:  # small models quote values, and strict ones give null for what they would leave out
            valid = self._input.validate(without_absent(unquoted(given, self.schema), self.schema))
        named = dict(valid) if isinstance(valid, dict) else {name[1:]: value for name, value in valid}
        named |= dict.fromkeys(self._contexts, context)
        return [named.pop(p.name) for p in self._parameters if p.kind is p.POSITIONAL_ONLY], named

    def _model(self, name: str, hints: Json, notes: dict[str, str | None]) -> Any:
        from pydantic import ConfigDict, Field, create_model

        fields: Json = {}
        for parameter in self._parameters:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise SetupError(f"The tool {name!r} takes {parameter}. Name its parameters, or give it a schema=.")
            if parameter.name not in self._contexts:
                note: Json = {"description": notes[parameter.name]} if notes.get(parameter.name) else {}
                hint = Annotated[hints.get(parameter.name, Any), Field(alias=parameter.name, **note)]  # type: ignore[valid-type]
                # The prefix keeps names such as `schema` and `_id` apart from pydantic's own.
                fields[f"p{parameter.name}"] = (
                    hint,
                    ... if parameter.default is parameter.empty else parameter.default,
                )
        return create_model(name, __config__=ConfigDict(extra="forbid", arbitrary_types_allowed=True), **fields)


def tidy(schema: Json) -> Json:
    """One spelling for a schema, whichever pydantic wrote it: no titles, references inlined, no extra fields."""
    definitions = schema.get("$defs", {})
    recursive: set[str] = set()

    def walk(node: Any, inside: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [walk(item, inside) for item in node]
        if not isinstance(node, dict):
            return node
        name = str(node.get("$ref", "")).removeprefix("#/$defs/")
        if name in inside:
            recursive.add(name)
        elif name in definitions:
            return walk(definitions[name] | {k: v for k, v in node.items() if k != "$ref"}, (*inside, name))
        closed = {"additionalProperties": False} if "properties" in node else {}
        return closed | {key: field(key, node[key], inside) for key in sorted(node) if key not in _DROPPED}

    def field(key: str, value: Any, inside: tuple[str, ...]) -> Any:
        if key in _MAPS_OF_SCHEMAS:
            return {name: walk(each, inside) for name, each in value.items()}
        return value if key in _DATA else walk(value, inside)

    tidied: Json = walk(schema, ())
    kept: Json = {}
    while pending := sorted(recursive - kept.keys()):
        kept[pending[0]] = walk(definitions[pending[0]], (pending[0],))
    return tidied | ({"$defs": kept} if kept else {})


_DROPPED = ("title", "$defs", "discriminator")  # a discriminator points into $defs


def _takes_extras(node: Any) -> bool:
    if isinstance(node, dict):
        is_open = "properties" in node and node.get("additionalProperties", False) is not False
        return is_open or _takes_extras(list(node.values()))
    return isinstance(node, list) and any(map(_takes_extras, node))


def _hints(function: Callable[..., Any], name: str) -> Json:
    target = function if inspect.isroutine(function) else type(function).__call__
    try:
        return get_type_hints(target, include_extras=True)
    except NameError as error:
        raise SetupError(f"A type hint of the tool {name!r} cannot be resolved: {error}. Import it for real.") from None


def _context_in(hint: Any) -> Any:
    """The `Context` or `Context[T]` in a type hint, which may be optional or annotated."""
    return next((arm for arm in (hint, *get_args(hint)) if Context in (arm, get_origin(arm))), None)


def _names_deps(context_hint: Any) -> bool:
    """False for a bare `Context`, and where the type of its deps allows None."""
    return any({deps, *_union_arms(deps)}.isdisjoint({Any, object, None, NoneType}) for deps in get_args(context_hint))


def _union_arms(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else ()


def _problems(error: ValidationError) -> str:
    lines = []
    for problem in error.errors()[:_MAX_PROBLEMS]:
        given = dumps(problem["input"], default=str)
        got = f" (got {given})" if problem["type"] != "missing" and len(given) <= _MAX_QUOTED else ""
        lines.append(f"{'.'.join(map(str, problem['loc'])) or 'value'}: {problem['msg']}{got}")
    return "; ".join(lines)


def _schema_problem(error: Any) -> str:
    given = repr(error.instance)
    return str(error.message if len(given) <= _MAX_QUOTED else error.message.replace(given, "The value", 1))
