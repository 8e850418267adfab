"""Hashes of cases and agents. Baselines are committed, so a hash is the same in every process and Python version."""

from __future__ import annotations

import ast
import inspect
import linecache
import re
import sys
from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import date
from enum import Enum
from functools import lru_cache, partial
from numbers import Number
from types import CodeType, FunctionType
from typing import Any

from harness.agent.config import AgentConfig
from harness.core.jsonio import dumps, fingerprint, to_json

_Definition = ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef


def stable_hash(value: Any) -> str:
    return fingerprint(_stable(value))


def hash_with_helpers(function: Any) -> str:
    """Also of the functions and constants that it names in its own file, where a scorer's fix may lie."""
    found: dict[str, Any] = {}
    waiting = [function]
    while waiting:
        each = waiting.pop()
        names = _names_in(each.__code__) if isinstance(each, FunctionType) else ()
        for name in sorted(set(names) - found.keys()):
            value = each.__globals__.get(name)
            is_helper = isinstance(value, FunctionType) and value.__globals__ is each.__globals__
            if is_helper or isinstance(value, str | Number):
                found[name] = value
                waiting.append(value)
    return stable_hash([function, found])


def _names_in(code: CodeType) -> list[str]:
    return [
        *code.co_names,
        *(name for each in code.co_consts if isinstance(each, CodeType) for name in _names_in(each)),
    ]


def _stable(value: Any, within: tuple[int, ...] = ()) -> Any:
    """`within` leads from a function to this value. There only data counts, and a client or a lock is just its type."""
    if id(value) in within:
        return "itself"
    inner = partial(_stable, within=(*within, id(value)) if within or callable(value) else ())
    if isinstance(value, Mapping):
        return {dumps(inner(key)): inner(item) for key, item in value.items()}
    if isinstance(value, Set):
        return sorted(map(inner, value), key=dumps)
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    if isinstance(value, AgentConfig):
        return inner([value.endpoint.name, value.system, value.params, [tool.spec for tool in value.own_tools]])
    if callable(value):
        return inner(_parts_of(value))
    if within and not _is_data(value):
        return type(value).__qualname__
    if getattr(value, "__dict__", None):
        return inner(_attributes(value) or repr(value))
    plain = to_json(value)
    return re.sub(r" at 0x[0-9a-f]+>", ">", plain) if isinstance(plain, str) else plain


def _is_data(value: Any) -> bool:
    is_record = is_dataclass(value) or hasattr(type(value), "model_fields")
    return is_record or isinstance(value, str | Number | Enum | date | None)


def _attributes(value: Any) -> dict[str, Any]:
    return {name: item for name, item in getattr(value, "__dict__", {}).items() if not name.startswith("_")}


def _parts_of(function: Any) -> Any:
    """Its code and the values that it was made with. The globals that it reads often differ between machines."""
    if isinstance(function, partial):
        return [function.func, function.args, function.keywords]
    if inspect.ismethod(function):
        return [function.__func__, _attributes(function.__self__)]
    function = inspect.unwrap(function)
    if not hasattr(function, "__qualname__"):  # an object that can be called
        return [type(function).__call__, _attributes(function)]
    if not isinstance(function, FunctionType) or str(function.__module__).split(".")[0] in sys.stdlib_module_names:
        return function.__qualname__
    closure = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is not assigned yet
            closure[name] = cell.cell_contents
    return [_code_of(function), closure, function.__defaults__, function.__kwdefaults__]


def _code_of(function: FunctionType) -> str:
    """From its syntax tree, which layout and comments do not change. Bytecode changes with each Python version."""
    code = function.__code__
    source = "".join(linecache.getlines(code.co_filename, function.__globals__))
    found = _definitions(source).get((code.co_name, code.co_firstlineno), [])
    starts = [(line, column) for line, _, column, _ in code.co_positions() if line and column is not None]
    # Of several lambdas on a line, it is the innermost whose body holds one of its instructions.
    exact = [each for each in found if isinstance(each, ast.Lambda) and any(_holds(each.body, at) for at in starts)]
    constants = [repr(each) for each in code.co_consts if isinstance(each, str | Number)]
    return fingerprint(_tree(exact[-1:] or found) or [code.co_names, constants])


@lru_cache(maxsize=8)
def _definitions(source: str) -> dict[tuple[str, int], list[_Definition]]:
    """By name and first line, outermost first."""
    found: dict[tuple[str, int], list[_Definition]] = {}
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, _Definition):
                first = [*getattr(node, "decorator_list", ()), node][0]
                found.setdefault((getattr(node, "name", "<lambda>"), first.lineno), []).append(node)
    return found


def _holds(node: ast.expr, position: tuple[int, int]) -> bool:
    return (node.lineno, node.col_offset) <= position < (node.end_lineno or 0, node.end_col_offset or 0)


def _tree(node: Any) -> Any:
    """Empty fields are left out, since newer versions of Python add some."""
    if isinstance(node, ast.AST):
        return [
            type(node).__name__,
            {name: _tree(part) for name, part in ast.iter_fields(node) if part not in (None, [])},
        ]
    return [_tree(each) for each in node] if isinstance(node, list) else ascii(node)
