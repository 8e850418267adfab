"""Hide secrets in events before they are written anywhere. The live model and tools see the originals."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from msgspec import Struct, structs

from harness.cassette import identity
from harness.core.errors import SetupError
from harness.core.history import EMPTY, History, Shared
from harness.core.home import Home
from harness.core.loading import load_object
from harness.events import Event

E = TypeVar("E", bound=Event)
Mask = str | re.Pattern[str] | Callable[[str], str]  # a regular expression to hide, or a function that hides

MASKED = "«masked»"
MIN_SECRET_LENGTH = 16

# Each pattern is tried only on text that holds its literal start, which is far quicker than one alternation.
_KEY_PATTERNS = [
    (start, re.compile(pattern))
    for start, pattern in {
        "sk-": r"(?<![A-Za-z0-9])sk-(?=[\w-]*[\dA-Z]|ant-|proj-)[\w-]{20,}",
        "AKIA": r"\bAKIA[0-9A-Z]{16}\b",
        "AIza": r"\bAIza[\w-]{35}",
        "gh": r"\bgh[pousr]_[A-Za-z0-9]{30,}",
        "github_pat_": r"github_pat_\w{30,}",
        "xox": r"\bxox[abprs]-[\w-]{20,}",
        "Bearer ": r"(?<=Bearer )[\w.~+/=-]{20,}",
        "PRIVATE KEY-----": r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)",
    }.items()
]
_SECRET_NAME = re.compile(r"(?:^|_)(?:API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD)(?:_|$)", re.IGNORECASE)
_NOT_SECRET_NAME = re.compile(r"_(?:FILE|PATH|DIR|URL|NAME)$", re.IGNORECASE)
_HEADERS = re.compile(r"anthropic-beta|(x-)?request-id|retry-after(-ms)?|x-should-retry|(anthropic|x)-ratelimit-.*")

_CONTENT_FIELDS = frozenset({
    "prompt", "history", "tags", "source", "setup", "detail", "output", "params", "url", "message", "envelope",
    "headers", "failure", "call", "input", "raw_input", "note", "result", "traceback", "tools", "description",
    "schema", "value", "text", "feedback", "attributes",
})  # fmt: skip
_FREE_FORM = frozenset({"input", "tags", "value", "output", "attributes", "metadata"})
_STRUCTURAL = frozenset({
    "type", "role", "id", "tool_use_id", "tool_call_id", "name", "model", "api", "protocol", "media_type",
    "stop_reason", "finish_reason", "signature", "encrypted_content", "encrypted_index",
})  # fmt: skip
_OPAQUE_DATA = frozenset({"base64", "redacted_thinking", "reasoning.encrypted"})
_STRING_OR_MASKED_NUMBER = re.compile(rf'"(?:[^"\\]|\\.)*+"?|(?<![\d.-])[\d.-]*+{MASKED}(?:[\d.]|{MASKED})*')
_DATA_URL = re.compile(r"data:[\w/+.-]+;base64,[\w+/=]*")


def allowed_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items() if _HEADERS.fullmatch(name.lower())}


def is_masked(value: str) -> bool:
    """Whether a tag's value or a `who` is known only in its masked form."""
    return MASKED in value or bool(identity.split_suffix(value)[1])


class Masker:
    """Hides key patterns, the secrets in the environment, `secrets`, `masks`, and the mask in HARNESS_MASK."""

    def __init__(
        self, masks: Iterable[Mask] = (), secrets: Iterable[str | None] = (), home: Home | None = None
    ) -> None:
        self._home = home
        named = os.environ.get("HARNESS_MASK")
        self._hooks = [_as_hook(mask) for mask in (*masks, *([load_object(named)] if named else []))]
        self._secrets: list[str] = []
        self._histories: dict[History, History] = {EMPTY: EMPTY}
        self._shared: dict[bytes, Shared] = {}
        in_environment = (name for name in os.environ if _SECRET_NAME.search(name))
        self.add_secrets(os.environ[name] for name in in_environment if not _NOT_SECRET_NAME.search(name))
        self.add_secrets(secrets)

    def add_secrets(self, secrets: Iterable[str | None]) -> None:
        long_enough = {secret for secret in secrets if secret and len(secret) >= MIN_SECRET_LENGTH}
        self._secrets = sorted({*self._secrets, *long_enough}, key=len, reverse=True)

    def event(self, event: E) -> E:
        """The event itself if there is nothing to hide, else a copy marked as masked."""
        masked: E = self._struct(event)
        if masked is not event:
            masked.masked = True
        return masked

    def text(self, text: str) -> str:
        hidden = text
        if len(text) >= MIN_SECRET_LENGTH:
            if text.startswith("data:") and _DATA_URL.fullmatch(text):
                return text
            for secret in self._secrets:
                hidden = hidden.replace(secret, MASKED)
            for start, pattern in _KEY_PATTERNS:
                if start in hidden:
                    hidden = pattern.sub(MASKED, hidden)
        for hook in self._hooks:
            hidden = hook(hidden)
        return text if hidden == text else hidden

    def remember(self, raw: History, stored: History) -> None:
        """Take `stored` as the masked form of `raw`, so that only the messages after it are masked."""
        self._histories[raw] = stored

    def label(self, value: str) -> str:
        """The stored form of a value that tells people apart, such as a tag's."""
        text, suffix = identity.split_suffix(value)
        hidden = self.text(text)
        return value if hidden is text else hidden + (suffix or identity.suffix(value, self._home or Home.find()))

    def value(self, value: Any, *, free_form: bool = False) -> Any:
        """The same object if there is nothing to hide. In `free_form` data, no key has a meaning to respect."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return self._object(value, free_form)
        if isinstance(value, list):
            items = [self.value(item, free_form=free_form) for item in value]
            return value if items == value else items
        if isinstance(value, History):
            return self._history(value)
        if isinstance(value, Shared):
            return self._shared_value(value)
        if free_form and self._hooks and type(value) in (int, float):
            return value if (hidden := self.text(str(value))) == str(value) else hidden
        return self._struct(value) if isinstance(value, Struct) else value

    def _object(self, value: dict[str, Any], free_form: bool) -> dict[str, Any]:
        if free_form:
            masked = {self.text(key): self.value(item, free_form=True) for key, item in value.items()}
        else:
            masked = {
                key: item if _must_stay(value, key) else self.value(item, free_form=key in _FREE_FORM)
                for key, item in value.items()
            }
            if isinstance(arguments := masked.get("arguments"), str) and MASKED in arguments:
                masked["arguments"] = _STRING_OR_MASKED_NUMBER.sub(_quoted, arguments)  # OpenAI's, which must stay JSON
            if isinstance(headers := masked.get("extra_headers"), dict):
                masked["extra_headers"] = {
                    k: v if _HEADERS.fullmatch(k.lower()) else MASKED for k, v in headers.items()
                }
        return value if masked == value else masked

    def _struct(self, value: Any) -> Any:
        changes = {}
        for name in _CONTENT_FIELDS.intersection(value.__struct_fields__):
            old = getattr(value, name)
            free_form = name in _FREE_FORM and (name != "output" or isinstance(value, Event))  # a tool's is blocks
            if old and (new := self.value(old, free_form=free_form)) is not old:
                changes[name] = new
        if "tags" in changes:
            changes["tags"] = {self.text(name): self.label(tag) for name, tag in value.tags.items()}
        if (who := getattr(value, "who", None)) and (label := self.label(who)) != who:
            changes["who"] = label
        return structs.replace(value, **changes) if changes else value

    def _shared_value(self, shared: Shared) -> Shared:
        if shared.encoded not in self._shared:
            masked = self.value(shared.value)
            self._shared[shared.encoded] = shared if masked is shared.value else Shared(masked)
        known = self._shared[shared.encoded]
        return shared if known.encoded == shared.encoded else known

    def _history(self, history: History) -> History:
        seen = history
        while seen.parent is not None and seen not in self._histories:
            seen = seen.parent
        masked = self._histories[seen]
        for node in history.nodes(skip=seen.length):
            message = self.value(node.message)
            unchanged = message is node.message and masked == node.parent
            masked = self._histories[node] = node if unchanged else History(masked, message)
        return history if masked == history else masked


def _quoted(token: re.Match[str]) -> str:
    return token[0] if token[0].startswith('"') else f'"{token[0]}"'


def _must_stay(block: dict[str, Any], key: str) -> bool:
    """Names and ids hold the history together, and signatures and base64 would be ruined."""
    if key == "data":
        return str(block.get("type")) in _OPAQUE_DATA or "format" in block
    return key in _STRUCTURAL and isinstance(block[key], str)


def _as_hook(mask: Mask) -> Callable[[str], str]:
    if callable(mask):
        return lambda text: _call_hook(mask, text)
    try:
        pattern = re.compile(mask)
    except (re.error, TypeError) as error:
        raise SetupError(f"The mask {mask!r} is neither a regular expression nor a function: {error}.") from None
    return lambda text: pattern.sub(lambda found: MASKED if found[0] else "", text)


def _call_hook(hook: Callable[[str], str], text: str) -> str:
    """A hook that fails hides the whole text, since we cannot tell what it would have let through."""
    try:
        hidden = hook(text)
    except Exception:
        return MASKED
    return hidden if isinstance(hidden, str) else MASKED
