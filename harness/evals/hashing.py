"""Hashes of cases, agents and scorers. Baselines are committed, so a hash is the same in every process and Python.

Data counts by its value. A function counts by its source text, and by the arguments that it was made with.
"""

from __future__ import annotations

import ast
import inspect
import linecache
import re
import sys
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import date
from enum import Enum
from functools import lru_cache, partial
from numbers import Number
from types import CodeType, FunctionType
from typing import Any

from harness.agent.config import AgentConfig
from harness.core.ids import new_run_id
from harness.core.jsonio import dumps, fingerprint, to_json

_Definition = ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef
CodeOf = Callable[[FunctionType], Any]  # what stands for a function's code in a hash


def by_text(function: FunctionType) -> Any:
    """With its decorators. One that has no source, as from `exec`, counts by its names and constants."""
    code = function.__code__
    text = _text_at(_file_of(function), code)
    return text or [code.co_names, [repr(each) for each in code.co_consts if isinstance(each, str | Number)]]


def by_file(function: FunctionType) -> Any:
    """For a scorer, whose fix may lie in a helper or a constant. One that has no source always counts as changed."""
    text = str(by_text(function))
    named = {name: function.__globals__.get(name) for name in re.findall(r"\w+", text)}
    constants = {name: value for name, value in named.items() if isinstance(value, str | Number)}
    return [text, constants, _file_of(function) or new_run_id()]


def as_in_9ccd37e(function: FunctionType) -> str:
    """That release took the syntax tree. This is only for finding the trials that it stored."""
    return fingerprint(_tree(_definitions_of(_file_of(function), function.__code__)) or by_text(function))


def stable_hash(value: Any, code_of: CodeOf = by_text) -> str:
    return fingerprint(_stable(value, code_of))


def _stable(value: Any, code_of: CodeOf, within: tuple[int, ...] = ()) -> Any:
    """`within` leads from a function to this value. There only data counts, and a client or a lock is just its type."""
    if id(value) in within:
        return "itself"
    inner = partial(_stable, code_of=code_of, within=(*within, id(value)) if within or callable(value) else ())
    if isinstance(value, Mapping):
        return {dumps(inner(key)): inner(item) for key, item in value.items()}
    if isinstance(value, Set):
        return sorted(map(inner, value), key=dumps)
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    if isinstance(value, AgentConfig):
        return inner([value.endpoint.name, value.system, value.params, [tool.spec for tool in value.own_tools]])
    if callable(value):
        return inner(_parts_of(value, code_of))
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


def _parts_of(function: Any, code_of: CodeOf) -> Any:
    """Its code and the arguments that it was made with. The globals that it reads often differ between machines."""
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
    return [code_of(function), closure, function.__defaults__, function.__kwdefaults__]


def _file_of(function: FunctionType) -> str:
    return "".join(linecache.getlines(function.__code__.co_filename, function.__globals__))


@lru_cache(maxsize=256)
def _text_at(source: str, code: CodeType) -> str:
    parts = (part for each in _definitions_of(source, code) for part in (*getattr(each, "decorator_list", ()), each))
    return "".join(ast.get_source_segment(source, part) or "" for part in parts)


def _definitions_of(source: str, code: CodeType) -> list[_Definition]:
    """`inspect.getsource` gives a lambda's first line, with all else that is on it."""
    found = _definitions(source).get((code.co_name, code.co_firstlineno), [])
    starts = [(line, column) for line, _, column, _ in code.co_positions() if line and column is not None]
    # Of several lambdas on a line, it is the innermost whose body holds one of its instructions.
    exact = [each for each in found if isinstance(each, ast.Lambda) and any(_holds(each.body, at) for at in starts)]
    return [*exact[-1:]] or found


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
