"""Whether today's text is a recorded one, but for the places that masks hid."""

from __future__ import annotations

from collections.abc import Iterable

from harness.cassette.mask.places import KEY, MASKED, HiddenBy, fillings
from harness.cassette.mask.text import TextMasker


class MaskedMatch:
    """A place that one of today's masks hid must be hidden again, and a key's place takes one word.

    Any other place was hidden by a mask that we lack, or by one that we cannot name, and takes any text.
    """

    def __init__(self, masker: TextMasker, entries: Iterable[str]) -> None:
        self._masker, self._hidden_by, self._our_masks = masker, HiddenBy(entries), masker.mask_names

    def loose_places(self, recorded: str, actual: str) -> int | None:
        """How many places of `recorded` could not be checked. None if the texts differ."""
        forms = self._masker.text(actual), self._masker.as_first_released(actual)
        if recorded in forms:
            return 0
        counts = (self._count(recorded, masks, form) for masks in self._hidden_by[recorded] for form in forms)
        return min((count for count in counts if count is not None), default=None)

    def _count(self, recorded: str, masks: list[str], actual: str) -> int | None:
        first, *rest = recorded.split(MASKED)
        pieces, unchecked = [first], []
        for mask, piece in zip(masks, rest, strict=True):
            if mask in self._our_masks:
                pieces[-1] += MASKED + piece
                continue
            if mask != KEY and pieces[-1].endswith('"') and piece.startswith('"'):  # it may have been a JSON number
                pieces[-1], piece = pieces[-1][:-1], piece[1:]
            pieces.append(piece)
            unchecked.append(mask)
        found = fillings(pieces, actual)
        if found is None or any(
            mask == KEY and [text] != text.split() for mask, text in zip(unchecked, found, strict=True)
        ):
            return None
        return sum(text.strip('"') != MASKED for text in found)
