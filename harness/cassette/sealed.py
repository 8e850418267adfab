"""The originals of what a user's masks hid, encrypted with HARNESS_SEAL_KEY in `traces/sealed/RUN`.

A line is one event as a Fernet token. Each process that writes starts with a header, and with a codec of its own.
The file is never kept, shipped or exported, and is pruned with its run.
"""

from __future__ import annotations

import base64
import hashlib
import os
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from harness.cassette.codec import HEADER, Codec
from harness.core.errors import CassetteError
from harness.core.home import Home
from harness.events import Event

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

KEY_VARIABLE = "HARNESS_SEAL_KEY"


def seal_key() -> str:
    return os.environ.get(KEY_VARIABLE, "")


class Seal:
    def __init__(self, home: Home, run_id: str) -> None:
        self._home, self._path, self._cipher = home, home.sealed / run_id, _cipher(seal_key())
        self._codec, self._opening = Codec(), b"\n" + self._cipher.encrypt(HEADER) + b"\n"

    def write(self, event: Event) -> None:
        try:
            if self._opening:
                self._home.prepare(self._home.sealed)
            with self._path.open("ab") as file:
                file.write(self._opening + self._cipher.encrypt(self._codec.encode(event)) + b"\n")
        except (OSError, ValueError, TypeError) as error:
            raise CassetteError(f"Cannot write {self._path}: {getattr(error, 'strerror', None) or error}.") from None
        self._opening = b""


def unseal(run_id: str, home: Home) -> list[Event]:
    """The run's original events, without any line that is torn or that another key sealed."""
    if not (seal_key() and (path := home.sealed / run_id).is_file()):
        return []
    from cryptography.fernet import InvalidToken

    cipher, codec, events = _cipher(seal_key()), Codec(), []
    for token in path.read_bytes().split():
        with suppress(InvalidToken, ValueError):
            if (line := cipher.decrypt(token)) == HEADER:
                codec = Codec()
            else:
                events.append(codec.decode(line))
    return events


@cache
def _cipher(key: str) -> Fernet:
    """Any text may be the key, so it is stretched as a password is."""
    from cryptography.fernet import Fernet

    stretched = hashlib.scrypt(os.fsencode(key), salt=b"harness seal", n=2**14, r=8, p=1, dklen=32)
    return Fernet(base64.urlsafe_b64encode(stretched))
