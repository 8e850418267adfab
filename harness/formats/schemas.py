"""A tool's JSON Schema in a form that providers take. Our own validation still uses the original."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from harness.core.jsonio import Json, dumps
from harness.formats.base import as_blocks, as_object, as_string, without

_UNIONS = ("anyOf", "oneOf")
_REFUSED_AT_THE_ROOT = (*_UNIONS, "allOf", "$ref", "enum", "not", "if", "then", "else")
_BY_NAME = ("properties", "$defs", "definitions", "patternProperties")
_IN_PLACE = (*_UNIONS, "allOf", "prefixItems", "items", "additionalProperties", "not")
_ALWAYS_STRICT = ("type", "description", "title", "enum", "const", "anyOf", "$ref", "$defs", "definitions", "items")
_STRING_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")


@dataclass(frozen=True)
class StrictDialect:
    """The part of JSON Schema that a provider can enforce."""

    keywords: tuple[str, ...]  # beyond those that all enforce
    all_required: bool  # so an optional property becomes one that may be null
    recursion: bool


def portable(schema: Json) -> Json:
    """With a plain object at its root, in the keywords of draft 2020-12, and with `items` for every array."""
    return as_object(_rewrite(_with_plain_root(schema), _modern))


def strict(schema: Json, dialect: StrictDialect) -> Json | None:
    """None where the dialect cannot say what the schema allows, as for a dict with any keys."""
    schema = portable(schema)
    if any(map(_is_open, _walk(schema, root=True))) or (not dialect.recursion and _is_recursive(schema, schema)):
        return None
    return as_object(_rewrite(schema, lambda node: _strict(node, dialect)))


def without_absent(value: Any, schema: Json, root: Json | None = None) -> Any:
    """Arguments without the nulls that a strict model writes for what it leaves out, so that defaults apply."""
    root = root or schema
    shapes = list(alternatives(schema, root))
    if isinstance(value, list):
        items = {"anyOf": [shape["items"] for shape in shapes if isinstance(shape.get("items"), dict)]}
        return [without_absent(item, items, root) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, item in value.items():
        having = [shape for shape in shapes if name in as_object(shape.get("properties"))]
        wanted = {"anyOf": [shape["properties"][name] for shape in having]}
        if item is not None or not having or any(map(_takes_null, alternatives(wanted, root))):
            kept[name] = without_absent(item, wanted, root)
    return kept


def _with_plain_root(schema: Json) -> Json:
    """Providers refuse a union at the root, so its branches' properties are merged, and the rule is put in words."""
    if not any(keyword in schema for keyword in _REFUSED_AT_THE_ROOT):
        return schema
    options: dict[str, list[Json]] = {}
    for shape in alternatives(schema, schema):
        for name, wanted in as_object(shape.get("properties")).items():
            if wanted not in options.setdefault(name, []):
                options[name].append(wanted)
    properties = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in options.items()}
    required = _required(schema, schema)
    plain = without(schema, *_REFUSED_AT_THE_ROOT) | {"type": "object", "properties": properties}
    plain["required"] = [name for name in properties if name in required]
    return _with_note(plain, {key: schema[key] for key in _REFUSED_AT_THE_ROOT if key in schema and key != "$ref"})


def _required(schema: Json, root: Json, within: tuple[int, ...] = ()) -> set[str]:
    """The properties that every valid input has."""
    if id(schema) in within:
        return set()
    within = (*within, id(schema))
    names = set(schema["required"]) if isinstance(schema.get("required"), list) else set()
    for part in as_blocks([_target(schema, root), *as_blocks(schema.get("allOf"))]):
        names |= _required(part, root, within)
    for branches in filter(None, (as_blocks(schema.get(union)) for union in _UNIONS)):
        names |= set.intersection(*(_required(branch, root, within) for branch in branches))
    return names


def alternatives(schema: Json, root: Json) -> Iterator[Json]:
    """The schema, and every one that it refers to or combines, each once."""
    unread, seen = [schema], set()
    while unread:
        if id(node := unread.pop(0)) not in seen:
            seen.add(id(node))
            yield node
            combined = [branch for key in (*_UNIONS, "allOf") for branch in _schemas(node.get(key))]
            unread += _schemas(_target(node, root)) + combined


def _target(node: Json, root: Json) -> Json | None:
    if not (reference := as_string(node.get("$ref"))).startswith("#"):
        return None
    for step in reference.split("/")[1:]:
        root = as_object(root.get(step.replace("~1", "/").replace("~0", "~")))
    return root


def _schemas(value: Any) -> list[Json]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def _walk(node: Json, *, root: bool = False) -> Iterator[Json]:
    if not root or node.get("additionalProperties"):
        yield node
    named = [child for key in _BY_NAME for child in as_object(node.get(key)).values()]
    for child in _schemas(named) + [child for key in _IN_PLACE for child in _schemas(node.get(key))]:
        yield from _walk(child)


def _rewrite(node: Any, change: Callable[[Json], Json]) -> Any:
    if isinstance(node, list):
        return [_rewrite(each, change) for each in node]
    if not isinstance(node, dict):
        return node
    changed = dict(node)
    for key, value in node.items():
        if key in _IN_PLACE:
            changed[key] = _rewrite(value, change)
        elif key in _BY_NAME:
            children: Json = {name: {} if child is True else child for name, child in as_object(value).items()}
            changed[key] = {name: _rewrite(child, change) for name, child in children.items() if child is not False}
    return change(changed)


def _types(node: Json) -> list[Any]:
    return node["type"] if isinstance(node.get("type"), list) else [node.get("type")]


def _modern(node: Json) -> Json:
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
    if "array" in _types(node):
        node.setdefault("items", {"anyOf": node["prefixItems"]} if node.get("prefixItems") else {})
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)
    return node


def _is_open(node: Json) -> bool:
    if "object" in _types(node):
        return node.get("additionalProperties", "properties" not in node) is not False or "patternProperties" in node
    return len(node.get("allOf", ())) > 1 or not node.keys() & {"type", "enum", "const", "$ref", "allOf", *_UNIONS}


def _is_recursive(node: Json, root: Json, within: tuple[int, ...] = ()) -> bool:
    targets = (_target(each, root) for each in _walk(without(node, "$defs", "definitions")))
    return any(id(t) in within or _is_recursive(t, root, (*within, id(t))) for t in targets if t)


def _takes_null(node: Json) -> bool:
    return (
        "null" in _types(node) or None in node.get("enum", ()) or not node.keys() - {"description", "title", "default"}
    )


def _strict(node: Json, dialect: StrictDialect) -> Json:
    if "allOf" in node:
        node = node["allOf"][0] | without(node, "allOf")
    if "oneOf" in node:
        node["anyOf"] = node.pop("oneOf")
    known = (*_ALWAYS_STRICT, *dialect.keywords, *(["format"] if node.get("format") in _STRING_FORMATS else []))
    kept = {key: value for key, value in node.items() if key in known}
    if "object" in _types(node):
        properties, required = as_object(node.get("properties")), node.get("required", [])
        if dialect.all_required:
            properties = {name: each if name in required else _nullable(each) for name, each in properties.items()}
            required = list(properties)
        kept |= {"properties": properties, "required": required, "additionalProperties": False}
    kept = _with_note(kept, without(node, *kept, "$schema", "discriminator"))
    if "$ref" in kept and kept.keys() - {"$ref"}:  # a reference may have nothing beside it
        kept["anyOf"] = [{"$ref": kept.pop("$ref")}]
    return kept


def _nullable(node: Json) -> Json:
    branches = node.get("anyOf") or [without(node, "description")]
    if any(map(_takes_null, branches)):
        return node
    return {"anyOf": [*branches, {"type": "null"}]} | {key: node[key] for key in node.keys() & {"description"}}


def _with_note(node: Json, unenforced: Json) -> Json:
    """The model can still read what the provider will not enforce."""
    if not unenforced:
        return node
    return node | {"description": f"{node.get('description', '')}\nAlso: {dumps(unenforced)}".lstrip()}
