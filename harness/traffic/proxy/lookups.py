"""Requests that are no model calls, but that a program may not get past in a replay without their answers.

Only these are kept, since the answers of other endpoints may hold files or credentials.
"""

from __future__ import annotations

import re
from collections import defaultdict, deque
from contextlib import suppress

from harness.cassette.mask.places import fits
from harness.core.jsonio import encode, fingerprint, loads, well_formed
from harness.events import ValueRecorded
from harness.traffic.requests import without_credentials
from harness.traffic.responses import JSON, Served

_PATHS = re.compile(r"/(count_tokens|embeddings|moderations|models(/[^/]+)?|responses/[^/]+(/input_items)?)\Z")
_CONVERSATIONS = re.compile(r"/conversations(/[^/]+(/items(/[^/]+)?)?)?\Z")
_STREAMS = re.compile(r":stream|[?&]stream=true")
_PREFIX = "http "


def is_lookup(method: str, path_and_query: str) -> bool:
    """A lookup's answer is read whole, so a request for a stream does not count."""
    path = path_and_query.partition("?")[0]
    is_listed = bool(_PATHS.search(path)) or is_about_a_conversation(path)
    return is_listed and method in ("GET", "POST", "DELETE") and not _STREAMS.search(path_and_query)


def is_about_a_conversation(path: str) -> bool:
    """The recorded answer to such a lookup is out of date once a fork has gone live."""
    return bool(_CONVERSATIONS.search(path))


def lookup_name(method: str, path: str, body: bytes) -> str:
    return f"{_PREFIX}{method} {without_credentials(path)} {fingerprint(body)}"


def lookup_event(name: str, served: Served) -> ValueRecorded:
    """JSON is stored parsed, so that masks see its text as it was written."""
    with suppress(ValueError):
        return ValueRecorded(name, {"status": served.status, "json": well_formed(loads(served.body))})
    return ValueRecorded(name, {"status": served.status, "body": served.body.decode(errors="replace")})


class RecordedLookups:
    """Equal requests get their answers in the recorded order, and then the last one again."""

    def __init__(self, events: list[ValueRecorded]) -> None:
        self._answers: dict[str, deque[Served]] = defaultdict(deque)
        for event in events:
            if event.name.startswith(_PREFIX):
                kept = event.value
                body = encode(kept["json"]) if "json" in kept else kept["body"].encode()
                self._answers[event.name].append(Served(kept["status"], {"content-type": JSON}, body))

    def take(self, name: str) -> Served | None:
        stored = name if name in self._answers else next((each for each in self._answers if fits(each, name)), None)
        if stored is None:
            return None
        answers = self._answers[stored]
        return answers.popleft() if len(answers) > 1 else answers[0]
