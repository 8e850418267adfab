"""What a tool returns, as content for a model."""

from __future__ import annotations

import gc
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from types import ModuleType, SimpleNamespace
from typing import Any

import msgspec

from harness.agent.attachments import media_block, media_type_of_base64
from harness.core.errors import ToolError
from harness.core.jsonio import MAX_DEPTH, Json, check_depth, dumps, well_formed
from harness.core.values import Content

_BLOCK_FIELDS = {"text": "text", "image": "source", "document": "source", "search_result": "content"}


def as_content(returned: Any) -> Content:
    """Text and content blocks stay as they are. Anything else becomes JSON text, or raises a ToolError."""
    if isinstance(returned, str):
        return str(well_formed(str.__str__(returned)))
    value = _as_json(returned)
    items = value if isinstance(value, list) else [value]
    if any(map(_is_block, items)) and all(_is_block(item) or isinstance(item, str) for item in items):
        return [
            {"type": "text", "text": item} if isinstance(item, str) else _true_to_type(item) for item in items if item
        ]
    return value if isinstance(value, str) else dumps(value)


def _as_json(returned: Any) -> Any:
    from pydantic_core import to_jsonable_python

    try:
        data = _without_missing(returned, pandas) if (pandas := sys.modules.get("pandas")) else returned
        value = to_jsonable_python(data, fallback=_simpler, inf_nan_mode="strings")
        check_depth(value, MAX_DEPTH)
    except (ValueError, TypeError, RecursionError) as error:
        why = "it holds bytes that are not UTF-8 text" if "utf-8" in str(error) else str(error)
        advice = "Return text, JSON data, or harness.attach(path) for a file."
        message = f"The tool ran, but the {_type_name(returned)} that it returned cannot be sent: {why}. {advice}"
        raise ToolError(message, kind="bad_result") from None
    return well_formed(value)


def _without_missing(value: Any, pandas: Any) -> Any:
    """pandas' missing values become None. Its NaT passes for a datetime, which pydantic then fails to read."""
    if type(value) is dict:
        return {key: _without_missing(item, pandas) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [_without_missing(item, pandas) for item in value]
    return None if value is pandas.NaT or value is pandas.NA else value


def _simpler(value: Any) -> Any:
    """One step toward JSON, for a value that pydantic does not know. It imports none of the libraries."""
    if hasattr(value, "iloc"):
        return _pandas_data(value)
    if type(value).__module__ == "numpy" and hasattr(value, "dtype") and value.dtype.kind in "mM":
        return value.astype(str).tolist()  # as Python values, nanosecond times would be integers
    for method in ("to_dicts", "to_pylist", "tolist", "to_list"):  # polars, Arrow, numpy and torch
        if callable(convert := getattr(value, method, None)):
            return convert()
    has_own_text = any("__str__" in vars(kind) for kind in type(value).__mro__[:-1])
    if isinstance(value, Mapping) or (isinstance(value, Collection) and hasattr(value, "keys")):
        return dict(value)
    if isinstance(value, Collection) and not has_own_text:
        return list(value)
    if isinstance(value, SimpleNamespace) and not has_own_text:
        return vars(value)
    with suppress(TypeError):
        return msgspec.to_builtins(value)  # msgspec's and attrs' classes
    text = str(value)
    if not has_own_text and text.startswith("<"):  # such as <Order object at 0x7f…>
        raise TypeError(f"{_type_name(value)} has no form as JSON or text")
    if (".." in text or "…" in text) and _holds_an_array(value):
        raise TypeError(f"the text of {_type_name(value)} leaves out part of an array or a table")
    return text


def _holds_an_array(value: Any, depth: int = 5) -> bool:
    if not depth or isinstance(value, type | ModuleType):
        return False
    return hasattr(type(value), "shape") or any(_holds_an_array(held, depth - 1) for held in gc.get_referents(value))


def _pandas_data(data: Any) -> Any:
    """A DataFrame's rows, or a Series' values. An index goes along unless it only counts the rows from 0."""
    only_counts = (
        data.index.name is None and data.index.dtype.kind == "i" and list(data.index) == list(range(len(data)))
    )
    if data.ndim == 1 and data.index.is_unique and data.index.nlevels == 1:
        values = data.astype(object).where(data.notna(), None).tolist()
        return values if only_counts else dict(zip(map(str, data.index), values, strict=True))
    frame = data if only_counts else data.reset_index(allow_duplicates=True)
    columns = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame.columns]
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    if len(set(columns)) < len(columns):
        return {"columns": columns, "rows": rows}
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _type_name(value: Any) -> str:
    return type(value).__qualname__


def _is_block(item: Any) -> bool:
    """Data that only has a "type" of the same name is not one."""
    if not isinstance(item, dict) or (field := _BLOCK_FIELDS.get(str(item.get("type")))) is None:
        return False
    if field == "text":
        return isinstance(item.get("text"), str) and item.keys() <= {"type", "text", "cache_control", "citations"}
    return isinstance(item.get(field), dict | list)


def _true_to_type(block: Json) -> Json:
    """Providers refuse an image whose stated type is not its real one."""
    source = block.get("source")
    if (
        isinstance(source, dict)
        and source.get("type") == "base64"
        and (real := media_type_of_base64(source.get("data")))
    ):
        return block | media_block(real, source["data"])
    return block
