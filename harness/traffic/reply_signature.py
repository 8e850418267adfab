"""What survives of a reply when an SDK or a framework sends it back in the next request."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from harness.core.jsonio import Json, fingerprint
from harness.core.values import Api, ToolCall
from harness.formats import FORMATS
from harness.formats.thinking import split_thinking


@dataclass
class ReplySignature:
    text: str
    calls: list[ToolCall]

    @classmethod
    def of(cls, api: Api, messages: Iterable[Json]) -> ReplySignature:
        parts = [part for message in messages for part in FORMATS[api].parts(message)]
        text = "".join(part.text for part in parts if part.kind == "text")
        return cls(split_thinking(text)[1], [part.call for part in parts if part.call])

    def __bool__(self) -> bool:
        return bool(self.calls or self.letters)

    @cached_property
    def letters(self) -> str:
        """The text without white space, which clients trim, and add where they join blocks."""
        return "".join(self.text.split())

    @cached_property
    def key(self) -> str:
        return fingerprint([(call.name, call.input) for call in self.calls] or self.letters)

    @property
    def has_call_ids(self) -> bool:
        return any(call.id for call in self.calls)

    def is_repeated_by(self, quoted: ReplySignature) -> bool:
        """A client may add to the id of a call, or give one to a call that had none."""
        pairs = zip(self.calls, quoted.calls, strict=True)
        return self.key == quoted.key and all(call.id in again.id for call, again in pairs)

    def resembles(self, quoted: ReplySignature) -> bool:
        """As after a program has renamed its calls, cut or reformatted its text, or left the reply out."""
        if self.calls and quoted.calls:
            return bool({call.name for call in self.calls} & {call.name for call in quoted.calls})
        ours, theirs = (set(re.findall(r"\w+", each.text)) for each in (self, quoted))
        return not (self and quoted) or len(ours & theirs) >= max(1, 0.75 * min(len(ours), len(theirs)))
