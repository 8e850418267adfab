"""A user's mask. It sees each text as it was written, inside JSON or a URL, and then the encoded text too."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

from harness.cassette.identity import identity
from harness.cassette.mask.places import MASKED, short_digest
from harness.core.errors import SetupError
from harness.core.home import Home
from harness.core.jsonio import well_formed

Mask = str | re.Pattern[str] | Callable[[str], str]  # a regular expression to hide, or a function that hides

_LONG = 1000  # characters, beyond which a careless pattern takes long enough to hold up other threads
_MAX_ENCODINGS = 4  # JSON in JSON in JSON
_BETWEEN_QUOTES = re.compile(r'(?:[^"\\\x00-\x1f]|\\.)++')  # inside a string or not, since the text may be cut
_ESCAPE = re.compile(r"""(?:\\u[0-9A-Fa-f]{4})+|\\[bfnrt"/\\]|\\x[0-9a-f]{2}|\\'""")  # JSON's, then Python's
_JSON_PUNCTUATION = " ,:[]{}"
_URL_PART = re.compile(r"(?<![\w.~+%-])[\w.~+-]*+(?:%[0-9A-Fa-f]{2}[\w.~+-]*+)++")


class UserMask:
    def __init__(self, mask: Mask) -> None:
        self._mask = mask if callable(mask) else _compile(mask)

    @property
    def name(self) -> str:
        """Stands for the mask in an event's `hidden`, without letters and digits: a pattern can be the secret."""
        if isinstance(self._mask, re.Pattern):
            return short_digest(re.sub(r"(\\.)|\w", lambda found: found[1] or "a", self._mask.pattern))
        return short_digest(getattr(self._mask, "__name__", type(self._mask).__name__))

    def hide(self, text: str, depth: int = _MAX_ENCODINGS) -> str:
        if depth and ("\\" in text or '":' in text or '["' in text):
            text = _BETWEEN_QUOTES.sub(lambda found: self._in_json(found[0], len(found.string), depth - 1), text)
        if depth and "%" in text:
            text = _URL_PART.sub(lambda found: self._in_url(found[0], depth - 1), text)
        return self.hide_as_it_stands(text)

    def hide_as_it_stands(self, text: str) -> str:
        if isinstance(self._mask, re.Pattern):
            pattern = self._mask if len(text) < _LONG else _without_the_gil(self._mask)
            return pattern.sub(_hide_match, text)
        try:
            hidden = self._mask(text)
        except Exception:  # we cannot tell what it would have let through
            return MASKED
        return hidden if isinstance(hidden, str) else MASKED

    def _in_json(self, encoded: str, text_length: int, depth: int) -> str:
        if not encoded.strip(_JSON_PUNCTUATION):
            return encoded
        written = _ESCAPE.sub(_unescape, encoded)
        if len(written) == text_length or (hidden := self.hide(written, depth)) == written:
            return encoded
        again = json.dumps(well_formed(hidden), ensure_ascii=encoded.isascii() and "\\u" in encoded)[1:-1]
        return again.replace(json.dumps(MASKED)[1:-1], MASKED)

    def _in_url(self, encoded: str, depth: int) -> str:
        for written in dict.fromkeys((unquote(encoded), unquote_plus(encoded))):
            if (hidden := self.hide(written, depth)) != written:
                return MASKED.join(quote(piece, safe="") for piece in hidden.split(MASKED))
        return encoded


def digest_of(mask: Mask, home: Home) -> str:
    """Tells one mask from any other. It is keyed, since a pattern can be the secret itself."""
    if isinstance(mask, FunctionType):
        code, cells = mask.__code__, [cell.cell_contents for cell in mask.__closure__ or ()]
        constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
        said = [mask.__module__, mask.__qualname__, code.co_code, code.co_names, constants, mask.__defaults__, cells]
        return identity(repr(said), home)
    return identity(repr(mask if callable(mask) else [_compile(mask).pattern, _compile(mask).flags]), home)


def _compile(mask: str | re.Pattern[str]) -> re.Pattern[str]:
    try:
        pattern = re.compile(mask)
        pattern.match("")  # refuses a pattern of bytes
    except (re.error, TypeError) as error:
        raise SetupError(f"The mask {mask!r} is neither a regular expression nor a function: {error}.") from None
    return pattern


def _unescape(found: re.Match[str]) -> str:
    return str(json.loads('"' + found[0].replace("\\x", "\\u00").replace("\\'", "'") + '"'))


def _hide_match(found: re.Match[str]) -> str:
    """What is hidden already stays as it is."""
    if not found[0] or MASKED in found.string[max(found.end() - len(MASKED), 0) : found.start() + len(MASKED)]:
        return found[0]
    return MASKED


@lru_cache(256)
def _without_the_gil(pattern: re.Pattern[str]) -> Any:
    """The same pattern for the `regex` package, which lets other threads run while it searches a string."""
    import regex

    names = ("ASCII", "IGNORECASE", "MULTILINE", "DOTALL", "VERBOSE")
    flags = sum(getattr(regex, name) for name in names if pattern.flags & getattr(re, name))
    try:
        return regex.compile(pattern.pattern, flags | regex.VERSION0)
    except regex.error:
        return pattern
