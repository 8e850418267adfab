"""Wire formats as pure functions, a folder each. `interface.py` says what a format does."""

from __future__ import annotations

from urllib.parse import urlsplit

from harness.core.jsonio import Json
from harness.core.values import Api
from harness.formats.anthropic.format import AnthropicFormat
from harness.formats.gemini.format import GeminiFormat
from harness.formats.interface import FieldKind, Format, Reader
from harness.formats.openai.format import OpenAIFormat
from harness.formats.responses.format import ResponsesFormat

__all__ = ["FORMATS", "Format", "Reader", "field_kind", "format_of_call", "is_media"]

FORMATS: dict[Api, Format] = {
    each.api: each for each in (AnthropicFormat(), OpenAIFormat(), ResponsesFormat(), GeminiFormat())
}

_RULES = [rule for each in FORMATS.values() for rule in each.fields]
_RULES_BY_KEY = {key: [rule for rule in _RULES if key in rule.keys] for rule in _RULES for key in rule.keys}


def format_of_call(method: str, url: str) -> Format | None:
    """None for a request that is no model call in a format that we read."""
    if method.upper() != "POST":
        return None
    path = urlsplit(url).path
    return next((each for each in FORMATS.values() if each.call_paths.search(path)), None)


def field_kind(holder: Json, key: str) -> FieldKind | None:
    """What a field of a message, request or response is in any format. None for text and ordinary structure."""
    for rule in _RULES_BY_KEY.get(key, ()):
        if (rule.kind == "data" or isinstance(holder[key], str)) and (rule.where is None or rule.where(holder)):
            return rule.kind
    return None


def is_media(block: Json) -> bool:
    """Whether an object in a message holds an image or a file, whose tokens do not follow from its length."""
    return any(each.is_media(block) for each in FORMATS.values())
