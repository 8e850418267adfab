"""Tell people apart even where a mask hides their names.

A tag's value or a `who` that a mask hides is stored as its masked text and a digest, as in `«masked»«#1f0c…»`.
The digest is keyed, so nobody can test a guess against it without the key, which never leaves the home.
"""

from __future__ import annotations

import hmac
import os
import re
from pathlib import Path

from harness.core.errors import SetupError
from harness.core.files import create_once
from harness.core.home import Home

KEY_VARIABLE = "HARNESS_IDENTITY_KEY"  # for several homes that must agree on who is who

_SUFFIX = re.compile(r"«#([0-9a-f]{16})»\Z")
_MEMORY_ADDRESS = re.compile(r"<[^<>]* at 0x[0-9a-f]+>")
_KEY_OF_THIS_PROCESS = os.urandom(32)


def identity(value: str, home: Home) -> str:
    """16 hex digits, the same for a value and for its stored form. The first call in a home makes its key."""
    if stored := _SUFFIX.search(value):
        return stored[1]
    return keyed_digest(value, _known_key(home) or _new_key(home))


def require_identifying(tag: str, value: str) -> None:
    """An object's default text is its address, which Python gives to another person's object a moment later."""
    if _MEMORY_ADDRESS.search(value):
        raise SetupError(f"The tag {tag!r} holds an object's address in memory, which identifies nobody. Give an id.")


def suffix(value: str, home: Home) -> str:
    """How the stored form of `value` ends, where a mask hides it."""
    return f"«#{identity(value, home)}»"


def known_suffix(value: str, home: Home) -> str | None:
    """The suffix to search for, or None if the home has no key. A search must not make one."""
    return suffix(value, home) if _known_key(home) else None


def split_suffix(stored: str) -> tuple[str, str]:
    """The text, and the suffix or ""."""
    found = _SUFFIX.search(stored)
    return (stored[: found.start()], found[0]) if found else (stored, "")


def keyed_digest(value: str, key: bytes) -> str:
    return hmac.digest(key, value.encode(errors="surrogatepass"), "sha256")[:8].hex()


def key_in(path: Path) -> bytes:
    """The key in this file, made if there is none. Of several processes that make it at once, the first wins."""
    if not path.exists():
        create_once(path, os.urandom(32).hex().encode())
    return path.read_bytes().strip()


def _key_file(home: Home) -> Path:
    return home.traces / "identity.key"


def _known_key(home: Home) -> bytes | None:
    try:
        return os.fsencode(os.environ.get(KEY_VARIABLE, "")) or _key_file(home).read_bytes().strip()
    except OSError:
        return None


def _new_key(home: Home) -> bytes:
    try:
        home.prepare(home.traces)
        return key_in(_key_file(home))
    except OSError:  # the home cannot be written, and people must still be told apart
        return _KEY_OF_THIS_PROCESS
