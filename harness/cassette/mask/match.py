"""Whether today's text is a recorded one, through today's masks and without what differs on every run."""

from __future__ import annotations

from collections.abc import Iterable

from harness.cassette.mask.places import CUT, KEY, MASKED, HiddenBy, fillings
from harness.cassette.mask.text import TextMasker
from harness.cassette.mask.user_masks import Mask, UserMask

# A place with no name is from the first release, which did not note whether it held a key.
_ONE_WORD = (KEY, "")


class TextMatch:
    """What a user's mask hid must be hidden again. A key's place takes any one word, so that CI can make one up."""

    def __init__(self, masker: TextMasker, entries: Iterable[str], volatile: Iterable[Mask] = ()) -> None:
        self._masker, self._hidden_by = masker, HiddenBy(entries)
        self._volatile = [UserMask(each) for each in volatile]

    def matches(self, recorded: str, actual: str) -> bool:
        hidden = self._masker.text(actual)
        if recorded in (hidden, self._masker.without_decoding(actual)):
            return True
        if self.comparable(recorded) == self.comparable(actual):
            return True
        return any(self._fits(recorded, masks, hidden) for masks in self._hidden_by[recorded])

    def comparable(self, text: str) -> str:
        text = self._masker.text(text)
        for mask in self._volatile:
            text = mask.hide(text)
        return text

    def _fits(self, recorded: str, masks: list[str], actual: str) -> bool:
        first, *rest = recorded.split(MASKED)
        pieces, open_places = [first], []
        for mask, piece in zip(masks, rest, strict=True):
            if mask in (*_ONE_WORD, CUT):
                pieces.append(piece)
                open_places.append(mask)
            else:
                pieces[-1] += MASKED + piece
        found = fillings([*map(self.comparable, pieces)], self.comparable(actual)) if open_places else None
        return found is not None and all(
            mask == CUT or [text] == text.split() for mask, text in zip(open_places, found, strict=True)
        )
