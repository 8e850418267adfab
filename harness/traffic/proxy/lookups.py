"""Requests that are no model calls, but that a program may not get past in a replay without their answers.

Only these are kept, since the answers of other endpoints may hold files or credentials.
"""

from __future__ import annotations

import re

from harness.core.jsonio import fingerprint
from harness.events import ValueRecorded
from harness.traffic.requests import without_credentials
from harness.traffic.responses import JSON, Served

_PATHS = re.compile(r"/(count_tokens|embeddings|moderations|models(/[^/]+)?)\Z")
_PREFIX = "http "


def lookup_name(method: str, path: str, body: bytes) -> str:
    return f"{_PREFIX}{method} {without_credentials(path)} {fingerprint(body)}"


def is_lookup(method: str, path: str) -> bool:
    return method in ("GET", "POST") and bool(_PATHS.search(path))


def to_event(name: str, served: Served) -> ValueRecorded:
    return ValueRecorded(name, {"status": served.status, "body": served.body.decode(errors="replace")})


def from_events(events: list[ValueRecorded]) -> dict[str, Served]:
    return {
        event.name: Served(event.value["status"], {"content-type": JSON}, event.value["body"].encode())
        for event in events
        if event.name.startswith(_PREFIX)
    }
