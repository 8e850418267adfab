"""Where a model gives its tool calls no ids, as Gemini may, frameworks make up random ones. Those are no divergence."""

from __future__ import annotations

from collections.abc import Iterable, Set
from typing import Any

from harness.core.jsonio import Json
from harness.core.values import Api
from harness.formats import FORMATS
from harness.traffic.requests import Request


def call_ids(api: Api, messages: Iterable[Json]) -> list[str]:
    parts = (part for message in messages for part in FORMATS[api].parts(message))
    return list(dict.fromkeys(part.call.id for part in parts if part.call and part.call.id))


def with_recorded_ids(actual: Request, recorded: Request, from_the_model: Set[str]) -> Any:
    """Today's body, with each id that the program made up replaced by the one that it made up in the recording."""
    now, before = (call_ids(each.api, each.history.messages()) for each in (actual, recorded))
    names = {new: old for new, old in zip(now, before, strict=False) if new not in before and old not in from_the_model}
    return _renamed(actual.body(), names) if names else actual.body()


def _renamed(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _renamed(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, names) for item in value]
    return names.get(value, value) if isinstance(value, str) else value
