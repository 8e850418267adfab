"""What is hidden without being asked for: known secrets, and text in the shape of a key, however it is escaped."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from html import escape

from harness.cassette.mask.places import MASKED

MIN_SECRET_LENGTH = 16

_ELLIPSIS = "..."
_MIN_REMNANT = 8
_SPACE = r"(?: |\+|%20|%2520|%2B)"
_PEM_BEGIN = rf"-----BEGIN(?:[A-Z]|{_SPACE})*PRIVATE{_SPACE}KEY(?:{_SPACE}BLOCK)?-----"
_PEM_END = _PEM_BEGIN.replace("BEGIN", "END")
_PEM_BODY = r"[A-Za-z0-9+/=%\\\r\n]"
_ESCAPES = (r"\\[bfnrt]", r"\\x..", r"\\u....", "%..", "%25..", r"[\d\[]m")  # the last ends a terminal's colour code


def _word(start: str) -> str:
    """`start` at the start of a word. An escape such as \\n ends in a letter, and yet comes between words."""
    return f"{start}(?:(?<![A-Za-z0-9]{start})|{'|'.join(f'(?<={each}{start})' for each in _ESCAPES)})"


# A pattern is compiled and tried only for text that holds its clue, which is far quicker than one alternation.
_KEY_PATTERNS = (
    ("PRIVATE", rf'(?s){_PEM_BEGIN}(?:(?:(?!-----BEGIN).)*?{_PEM_END}|[^"]*(?:"[\s+]*"[^"]*)*)'),
    ("PRIVATE", rf"(?<!{_PEM_BODY}){_PEM_BODY}{{16,}}+{_PEM_END}"),  # its start was cut off
    ("sk-", _word("sk-") + r"(?P<unless_words>[\w-]{20,})(?:\.\.\.[\w-]+)?"),
    ("AKIA", _word("AKIA") + r"[0-9A-Z]{16}\b"),
    ("AIza", _word("AIza") + r"[\w-]{35}"),
    *((f"gh{kind}_", _word(f"gh{kind}_") + "[A-Za-z0-9]{30,}") for kind in "pousr"),
    ("github_pat_", r"github_pat_\w{30,}"),
    ("xox", _word("xox[abprs]-") + r"[\w-]{20,}"),
    ("Bearer", r"(?:(?<=Bearer[ +])|(?<=Bearer%20))(?:[\w.~+/=-]|\\/|%2[BF]|%3D){20,}"),
)
_KEY_CLUES = tuple(dict.fromkeys(clue for clue, _ in _KEY_PATTERNS))
_KEY_KINDS = ("ant-", "proj-", "svcacct-")
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]*|[A-Z]{,12}|[A-Za-z]{,8}\d{1,4}|\d{,10}|[a-z\d]{,5}|[A-Z\d]{,5}")

_SURE_WORDS = r"API_?KEY|SECRET|\w*PASSWORD|PASSWD|PASSPHRASE"
_SECRET_NAME = re.compile(rf"(?:^|_)(?:{_SURE_WORDS}|KEY|TOKEN)(?:_|$)")
_SURE_NAME = re.compile(rf"(?:^|_)(?:(?:{_SURE_WORDS})(?:_|$)|(?:KEY|TOKEN)(?:_?\d+)?$)")
_NAME_ABOUT_A_SECRET = re.compile(
    r"_(?:FILE|PATH|DIR|URL|URI|ENDPOINT|HOST|NAME|ID|ARN|PREFIX|SUFFIX|ISSUER|AUDIENCE|SCOPES?|TYPE|ALGORITHM|HEADER"
    r"|FORMAT|POLICY|PROVIDER|BACKEND|REGION|SUBJECT|TEMPLATE|MESSAGE)$"
    r"|(?:^|_)(?:PUBLIC|PUBLISHABLE|CACHE|SORT|PARTITION)_KEY$"
)


class Secrets:
    """The secrets in the environment, and those that are added."""

    def __init__(self) -> None:
        self._known: list[tuple[str, str]] = []  # each with a clue, longest first
        self._clues = _KEY_CLUES
        named = ((name, os.environ[name]) for name in filter(_may_name_a_secret, os.environ))
        self.add(value for name, value in named if _SURE_NAME.search(name.upper()) or not _is_words(value))

    def add(self, secrets: Iterable[str | None]) -> bool:
        """Whether any was new."""
        known = {secret for secret, _ in self._known}
        new = {secret for secret in secrets if secret and len(secret) >= MIN_SECRET_LENGTH} - known
        if new:
            self._known = [(secret, _clue(secret)) for secret in sorted(known | new, key=len, reverse=True)]
            self._clues = (*_KEY_CLUES, _ELLIPSIS, *(clue for _, clue in self._known))
        return bool(new)

    def may_be_in(self, text: str) -> bool:
        """A quick test, which holds for JSON too, since no escaping changes a clue."""
        return any(map(text.__contains__, self._clues))

    def hide(self, text: str) -> str:
        if len(text) < MIN_SECRET_LENGTH or not self.may_be_in(text):
            return text
        for secret, clue in self._known:
            if clue in text:
                text = _spellings(secret).sub(MASKED, text)
            if _ELLIPSIS in text:
                text = _without_remnants(text, secret)
        for clue, pattern in _KEY_PATTERNS:
            if clue in text:
                text = _compiled(pattern).sub(_hide_key, text)
        return text


_compiled = cache(re.compile)


def _without_remnants(text: str, secret: str) -> str:
    """Error messages, as pydantic's, keep the start and the end of a long value, with an ellipsis between."""
    pieces = text.split(_ELLIPSIS)
    for index in range(len(pieces) - 1):
        before, after = pieces[index : index + 2]
        if (start := before.rfind(secret[:_MIN_REMNANT])) >= 0 and secret.startswith(before[start:]):
            pieces[index] = before[:start] + MASKED
        if (end := after.find(secret[-_MIN_REMNANT:])) >= 0 and secret.endswith(after[: end + _MIN_REMNANT]):
            pieces[index + 1] = MASKED + after[end + _MIN_REMNANT :]
    return _ELLIPSIS.join(pieces)


def _hide_key(found: re.Match[str]) -> str:
    rest = found.groupdict().get("unless_words")
    return found[0] if rest and not rest.startswith(_KEY_KINDS) and _is_words(rest) else MASKED


def _is_words(text: str) -> bool:
    """Such as the end of a URL, in which `sk-hynix-2026-earnings` is no key."""
    return all(map(_PLAIN_WORD.fullmatch, re.split(r"[\W_]", text)))


@lru_cache(4096)
def _may_name_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name.upper())) and not _NAME_ABOUT_A_SECRET.search(name.upper())


@lru_cache(256)
def _clue(secret: str) -> str:
    """Its longest part that no escaping changes."""
    return max(re.split("[^A-Za-z0-9]+", secret), key=len)


@lru_cache(256)
def _spellings(secret: str) -> re.Pattern[str]:
    """The secret as it is, or escaped once or more for JSON, Python, CSV, a URL or HTML."""
    return re.compile("".join(each if each.isascii() and each.isalnum() else _spelling(each) for each in secret))


def _spelling(character: str) -> str:
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    escaped = [
        r"\\{0,15}" + re.escape(character),
        re.escape(character * 2) if character in "\"'" else None,  # in CSV or SQL
        "".join(rf"\\{{1,8}}x{byte:02x}" for byte in character.encode(errors="surrogatepass")),
        "".join(rf"\\{{1,8}}u{unit}" for unit in units),
        "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="surrogatepass")),
        rf"\\{{1,8}}x{ord(character):02x}|&#0*{ord(character)};|{re.escape(escape(character))}",
        {"\n": r"\\{1,8}n", "\r": r"\\{1,8}r", "\t": r"\\{1,8}t", " ": r"\+"}.get(character),
    ]
    return f"(?i:{'|'.join(filter(None, reversed(escaped)))})"
