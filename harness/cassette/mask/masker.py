"""Hide secrets in events before they are written anywhere. The live model and tools see the originals.

Every string is masked, but for the fields that are named here as our own and those that a format says are opaque.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from msgspec import Struct, json, structs

from harness.cassette import identity
from harness.cassette.mask.cuts import CUT_CLUE
from harness.cassette.mask.places import MASKED
from harness.cassette.mask.text import TextMasker
from harness.cassette.mask.user_masks import Mask
from harness.core.history import EMPTY, History, Shared
from harness.core.home import Home
from harness.core.jsonio import Json
from harness.core.values import Content, ToolCall
from harness.events import Event, FunctionCalled, SpanRecorded
from harness.formats import field_kind

__all__ = ["MASKED", "Mask", "Masker", "allowed_headers", "is_masked"]

E = TypeVar("E", bound=Event)

_EXTRA_HEADERS = "extra_headers"
_HEADERS = re.compile(r"anthropic-beta|(x-)?request-id|retry-after(-ms)?|x-should-retry|(anthropic|x)-ratelimit-.*")

# The fields of our own events and values, by name.
_MADE_BY_US = frozenset({
    "at", "copied", "masked", "hidden", "time", "scope", "forked_at", "run_id", "after_run_id", "parent_run_id",
    "outer_run_id", "conversation_id", "superseded_by", "trace_id", "span_id", "parent_span_id", "api", "protocol",
    "inner_run_id", "masks", "sandbox", "purpose", "origin", "status", "cause", "limit", "capture_id", "lacks",
})  # fmt: skip
_IDENTIFIERS = frozenset({
    "id", "dropped", "name", "agent", "model", "provider", "kind", "error", "reason", "stop_reason", "release",
    "defined_at", "daily_per", "wrapper", "inside", "call_id",
})  # fmt: skip
_FREE_FORM = frozenset({"input", "value", "output", "attributes"})
_IDENTIFIERS_IN_A_SETUP = frozenset({"api", "protocol", "cache", "daily_per"})
_EVAL_TAGS_THAT_USERS_NAME = ("eval.suite", "eval.variant", "eval.case")


def allowed_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items() if _HEADERS.fullmatch(name.lower())}


def is_masked(value: str) -> bool:
    """Whether a tag's value or a `who` is known only in its masked form."""
    return MASKED in value or bool(identity.split_suffix(value)[1])


class Masker(TextMasker):
    """Hides key patterns, the secrets in the environment, `secrets`, `masks`, and the mask in HARNESS_MASK."""

    def __init__(
        self, masks: Iterable[Mask] = (), secrets: Iterable[str | None] = (), home: Home | None = None
    ) -> None:
        super().__init__(masks, secrets)
        self._home = home
        self._histories: dict[History, History] = {EMPTY: EMPTY}
        self._shared: dict[bytes, Shared] = {}

    def event(self, event: E) -> E:
        """For an event that is then stored: itself if there is nothing to hide, else a copy marked as masked."""
        if event.hidden:
            self._hidden_by.add(event.hidden)
        masked: E = self._if_needed(event)
        if masked is not event:
            masked.masked = True
            masked.hidden = event.hidden + [self._new_entries.pop(0) for _ in range(len(self._new_entries))]
        return masked

    def for_keys_only(self) -> Masker:
        masker = Masker(home=self._home)
        masker._user_masks, masker._secrets = [], self._secrets
        return masker

    def before_cut(self, content: Content) -> None:
        """Take note of text that is about to be cut, so that a secret which the cut splits is hidden all the same."""
        self._cuts.recent.extend([content] if isinstance(content, str) else (b.get("text", "") for b in content))

    def remember(self, raw: History, stored: History) -> None:
        """Take `stored` as the masked form of `raw`, so that only the messages after it are masked."""
        self._histories[raw] = stored

    def label(self, value: str) -> str:
        """The stored form of a value that tells people apart, such as a tag's."""
        text, suffix = identity.split_suffix(value)
        hidden = self.text(text)
        return value if hidden is text else hidden + (suffix or identity.suffix(value, self._home or Home.find()))

    def header(self, name: str, value: Any) -> Any:
        """A header that a user adds to requests may be a credential, whatever it looks like."""
        return self.value(value) if _HEADERS.fullmatch(name.lower()) else MASKED

    def value(self, value: Any, *, free_form: bool = False) -> Any:
        """The same object if there is nothing to hide. In `free_form` data, no key has a meaning to respect."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            masked = self._free_form(value) if free_form else self._block(value)
            return value if masked == value else masked
        if isinstance(value, list | tuple):
            items = type(value)([self.value(item, free_form=free_form) for item in value])
            return value if items == value else items
        if isinstance(value, History):
            return self._history(value)
        if isinstance(value, Shared):
            return self._shared_value(value)
        if free_form and self.has_user_masks and type(value) in (int, float):
            return value if (hidden := self.text(str(value))) == str(value) else hidden
        return self._struct(value) if isinstance(value, Struct) else value

    def _if_needed(self, value: Any) -> Any:
        """Nearly all that is stored has nothing to hide, and one look at its JSON tells that sooner than a walk."""
        if not self.has_user_masks:
            with suppress(TypeError, ValueError):
                text = json.encode(value, enc_hook=self._clue_for).decode()
                if not (self._secrets.may_be_in(text) or CUT_CLUE in text or _EXTRA_HEADERS in text):
                    return value
        return self.value(value)

    def _clue_for(self, part: Any) -> str | None:
        """A history or a shared object is masked once, and stands in that JSON only if something in it is hidden."""
        return None if self.value(part) is part else CUT_CLUE

    def _free_form(self, data: Json) -> Json:
        return {self.value(key): self.value(item, free_form=True) for key, item in data.items()}

    def _block(self, block: Json) -> Json:
        masked = {}
        for key, item in block.items():
            kind = field_kind(block, key)
            if isinstance(item, str) and (kind == "name" or key in _IDENTIFIERS_IN_A_SETUP):
                item = self.identifier(item, key)
            elif key == _EXTRA_HEADERS and isinstance(item, dict):
                item = {name: self.header(name, sent) for name, sent in item.items()}
            elif kind != "opaque":
                item = self.value(item, free_form=kind == "data" or key == "extra_body")
            masked[self.identifier(key) if isinstance(key, str) else key] = item
        return masked

    def _struct(self, value: Any) -> Any:
        changes = {}
        for name in _fields_to_mask(value.__struct_fields__):
            old = getattr(value, name)
            if old and (new := self._field(value, name, old)) is not old and new != old:
                changes[name] = new
        return structs.replace(value, **changes) if changes else value

    def _field(self, owner: Struct, name: str, value: Any) -> Any:
        if name in _IDENTIFIERS and isinstance(value, str | list) and not isinstance(owner, SpanRecorded):
            return self.identifier(value, name) if isinstance(value, str) else list(map(self.identifier, value))
        match name:
            case "who":
                return self.label(value)
            case "tags":
                return dict(map(self._tag, value, value.values()))
            case "value" if isinstance(owner, FunctionCalled) and owner.call_id:  # a framework's result repeats that id
                masked = self.value(value, free_form=True)
                return (
                    _put_back(owner.call_id, value, masked)
                    if self.identifier(owner.call_id) == owner.call_id
                    else masked
                )
            case "line":  # of an event from a later release
                ours = (key for key in value if key in _MADE_BY_US or key in ("type", "id"))
                hidden = {self.identifier(key): self.value(item) for key, item in value.items()}
                return hidden | {key: self.identifier(value[key]) for key in ours if isinstance(value[key], str)}
        return self.value(value, free_form=name in _FREE_FORM and isinstance(owner, Event | ToolCall))

    def _tag(self, name: str, value: str) -> tuple[str, str]:
        if not name.startswith("eval."):
            return self.text(name), self.label(value)
        is_ours = name not in _EVAL_TAGS_THAT_USERS_NAME and self.identifier(value) is value
        return self.identifier(name), value if is_ours else self.label(value)

    def _shared_value(self, shared: Shared) -> Shared:
        if shared.encoded not in self._shared:
            masked = self._if_needed(shared.value)
            self._shared[shared.encoded] = shared if masked is shared.value else Shared(masked)
        known = self._shared[shared.encoded]
        return shared if known.encoded == shared.encoded else known

    def _history(self, history: History) -> History:
        seen = history
        while seen.parent is not None and seen not in self._histories:
            seen = seen.parent
        masked = self._histories[seen]
        for node in history.nodes(skip=seen.length):
            message = self._if_needed(node.message)
            unchanged = message is node.message and masked == node.parent
            masked = self._histories[node] = node if unchanged else History(masked, message)
        return history if masked == history else masked


def _put_back(text: str, original: Any, masked: Any) -> Any:
    """`masked`, with `text` wherever `original` has just that."""
    if isinstance(original, dict):
        return {key: _put_back(text, original.get(key), item) for key, item in masked.items()}
    if isinstance(original, list):
        return [_put_back(text, *pair) for pair in zip(original, masked, strict=True)]
    return text if original == text else masked


@cache
def _fields_to_mask(fields: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in fields if name not in _MADE_BY_US)
