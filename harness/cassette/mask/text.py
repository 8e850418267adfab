"""Take one text through all the masks, and note which of them hid each place."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from harness.cassette.mask import places
from harness.cassette.mask.cuts import CUT_CLUE, Cuts
from harness.cassette.mask.places import MASKED
from harness.cassette.mask.secrets import MIN_SECRET_LENGTH, Secrets
from harness.cassette.mask.user_masks import Mask, UserMask
from harness.core.jsonio import loads
from harness.core.loading import load_object

_DATA_URL = re.compile(r"data:[\w/+.-]+;base64,[\w+/=]*")
_IDENTIFIER = re.compile(r"[\w.:/-]*")
_NAMED_IN_CODE = ("agent", "model", "provider")  # however they look: a Vertex model's name passes for an email address
_STRING_OR_MASKED_NUMBER = re.compile(rf'"(?:[^"\\]|\\.)*+"?|(?<![\d.-])[\d.-]*+{MASKED}(?:[\d.]|{MASKED})*')


class TextMasker:
    """Each method returns the very object that it was given if there is nothing to hide."""

    def __init__(self, masks: Iterable[Mask], secrets: Iterable[str | None]) -> None:
        named = load_object(reference) if (reference := os.environ.get("HARNESS_MASK")) else []
        self.masks: list[Mask] = [*masks, *(named if isinstance(named, list | tuple) else [named])]
        self._user_masks = [UserMask(mask) for mask in self.masks]
        self._secrets = Secrets()
        self._secrets.add(secrets)
        self._cuts = Cuts(self._hide)
        self._done: dict[str, str] = {}  # a text comes by several times, and a user's mask may be slow
        self._hidden_by = places.HiddenBy()
        self._new_entries: list[str] = []

    @property
    def has_user_masks(self) -> bool:
        return bool(self._user_masks)

    def add_secrets(self, secrets: Iterable[str | None]) -> None:
        if self._secrets.add(secrets):
            self._done = {}

    def text(self, text: str) -> str:
        if not self._user_masks and len(text) < MIN_SECRET_LENGTH:
            return text
        hidden = self._done.get(text)
        if hidden is None:
            is_data = text.startswith("data:") and _DATA_URL.fullmatch(text)
            hidden = text if is_data else self._hide_and_note(text)
            if self._user_masks or hidden != text:
                self._done[text] = hidden
        return text if hidden == text else hidden

    def identifier(self, text: str, field: str = "") -> str:
        """Names and ids hold a run together, so a user's mask, such as one for digits, passes over a plain one."""
        if self._user_masks and field not in _NAMED_IN_CODE and not _IDENTIFIER.fullmatch(text):
            return self.text(text)
        return text if (hidden := self._secrets.hide(text)) == text else hidden

    def without_decoding(self, text: str) -> str:
        """Through the user's masks alone, as `loop_version` 0 masked it. Later turns repeat such text."""
        for mask in self._user_masks:
            text = mask.hide_as_it_stands(text)
        return text

    def _hide(self, text: str) -> str:
        text = self._secrets.hide(text)
        for mask in self._user_masks:
            text = mask.hide(text)
        return text

    def _hide_and_note(self, text: str) -> str:
        passes: list[tuple[Callable[[str], str], str | UserMask]] = [(self._secrets.hide, places.KEY)]
        passes += [(mask.hide, mask) for mask in self._user_masks]
        if CUT_CLUE in text:
            passes.insert(0, (self._cuts.hide_edges, places.CUT))
        hidden, names = text, None
        for hide, mask in passes:
            before, hidden = hidden, hide(hidden)
            if hidden != before:
                earlier = self._hidden_by[text][0] if names is None else names
                names = _names_after(before, hidden, earlier, mask if isinstance(mask, str) else mask.name)
        if names is None:
            return text
        hidden = _kept_as_json(text, hidden)
        self._cuts.with_secrets[text] = None
        if names:
            self._new_entries.append(places.entry(hidden, names))
        return hidden


def _names_after(before: str, after: str, earlier: list[str], name: str) -> list[str]:
    """The mask of each place in `after`, where `earlier` has those of `before` and the mask `name` came between."""
    fillings = places.fillings(after.split(MASKED), before) if earlier else None
    if fillings is None:
        return [name] * after.count(MASKED)
    old, names = iter(earlier), []
    for filling in fillings:
        covered = [next(old, name) for _ in range(filling.count(MASKED))]
        names.append(covered[0] if filling == MASKED else name)
    return names


def _kept_as_json(text: str, hidden: str) -> str:
    """Puts quotes around a hidden number, since a tool call's arguments must stay JSON."""
    if MASKED in hidden and text.lstrip().startswith("{"):
        with suppress(ValueError):
            loads(text)
            return _STRING_OR_MASKED_NUMBER.sub(
                lambda token: token[0] if token[0][0] == '"' else f'"{token[0]}"', hidden
            )
    return hidden
