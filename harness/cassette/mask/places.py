"""The places in a stored text that were hidden, which mask hid each, and whether today's text fits around them.

An event's `hidden` has an entry `DIGEST:MASK,MASK` for each masked text that is new in its run: a digest of the text
as stored, and the name of a mask for each place. A name is `key`, `cut`, or the `name` of a `UserMask`.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence

MASKED = "«masked»"
KEY = "key"  # a known secret, or text in the shape of a key
CUT = "cut"  # what a cut left of something hidden


def short_digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=4).hexdigest()


def entry(stored: str, masks: Sequence[str]) -> str:
    return f"{short_digest(stored)}:{','.join(masks)}"


class HiddenBy:
    """Which masks hid the places of each stored text. Texts can be stored alike, so there may be several answers."""

    def __init__(self, entries: Iterable[str] = ()) -> None:
        self._masks: dict[str, list[list[str]]] = {}
        self.add(entries)

    def add(self, entries: Iterable[str]) -> None:
        for digest, _, masks in (each.partition(":") for each in entries):
            known = self._masks.setdefault(digest, [])
            if masks.split(",") not in known:
                known.append(masks.split(","))

    def __getitem__(self, stored: str) -> list[list[str]]:
        """The name is "" where nothing was noted, as in the cassettes of earlier releases."""
        places = stored.count(MASKED)
        noted = self._masks.get(short_digest(stored), ()) if places else ()
        return [masks for masks in noted if len(masks) == places] or [[""] * places]


def fillings(pieces: Sequence[str], text: str) -> list[str] | None:
    """What `text` has between these pieces, each taken where it first fits. None if they are not all there."""
    if len(pieces) == 1:
        return [] if text == pieces[0] else None
    first, *middle, last = pieces
    start, stop, found = len(first), len(text) - len(last), []
    if start > stop or not (text.startswith(first) and text.endswith(last)):
        return None
    for piece in middle:
        if (end := text.find(piece, start, stop)) < 0:
            return None
        found.append(text[start:end])
        start = end + len(piece)
    return [*found, text[start:stop]]


def fits(stored: str, text: str) -> bool:
    """Whether some mask could have made `stored` of `text`. It serves to find a thing, and not to pass a replay."""
    return fillings(stored.split(MASKED), text) is not None
