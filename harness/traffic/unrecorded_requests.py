"""Count the requests that are in no run's totals, so that none is missed in silence."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from harness.core.formatting import count, shorten
from harness.events import Warned

# Where a POST makes a model work, and so costs money, in a format that we do not read.
_MODEL_CALLS = re.compile(
    r"(/(converse|invoke)(-stream|-with-response-stream)?"  # Bedrock
    r"|:\w*(predict|embed|generate)\w*|/interactions"  # Google
    r"|/(chat|generate)(_stream)?|/complet(e|ions?)|/embed(dings)?|/rerank|/ocr"
    r"|/batches|/videos|/(images|audio)/\w+|/responses/compact|/threads/(.+/)?(runs|submit_tool_outputs))/?\Z",
    re.IGNORECASE,
)
_MAX_ENDPOINTS = 1000  # paths hold ids, and a standing proxy runs for months
_NAMED_ENDPOINTS = 5


@dataclass
class UnrecordedRequests:
    """Requests by host and path."""

    model_calls: Counter[str] = field(default_factory=Counter)
    other_requests: Counter[str] = field(default_factory=Counter)
    misses_vertex: bool = False  # calls to Vertex, if there are any, do not pass the proxy
    masked_calls: int = 0  # of an Agent with masks, which records them itself

    def add(self, method: str, url: str) -> None:
        parts = urlsplit(url)
        counts = self.model_calls if is_unread_model_call(method, parts.path) else self.other_requests
        host = parts.netloc.rpartition("@")[2]
        counts[host + parts.path if host + parts.path in counts or len(counts) < _MAX_ENDPOINTS else host] += 1

    def __add__(self, other: UnrecordedRequests) -> UnrecordedRequests:
        return UnrecordedRequests(self.model_calls + other.model_calls, self.other_requests + other.other_requests)

    def total(self) -> int:
        return self.model_calls.total() + self.other_requests.total()

    def warning(self) -> Warned | None:
        """The warning that a run keeps about the model calls, if there were any."""
        if not self.model_calls:
            return None
        calls = count(self.model_calls.total(), "model call")
        return Warned("unread_calls", f"No total includes {calls} that harness cannot read: {_list(self.model_calls)}.")

    def lines(self) -> list[str]:
        """What to tell the user."""
        lines = [f"Warning: {warning.message}"] if (warning := self.warning()) else []
        if self.masked_calls:
            lines.append(f"{count(self.masked_calls, 'call')} of an Agent with mask= stayed in that Agent's own runs.")
        if self.misses_vertex:
            lines.append(
                "Calls to Gemini on Vertex, if there were any, went unread. To record them, set GOOGLE_CLOUD_PROJECT."
            )
        if others := self.other_requests:
            lines.append(f"Left out {count(others.total(), 'other HTTP request')}: {_list(others)}.")
        return lines


def is_unread_model_call(method: str, path: str) -> bool:
    return method.upper() == "POST" and bool(_MODEL_CALLS.search(path)) and "/count-tokens:" not in path


def _list(counts: Counter[str]) -> str:
    commonest = counts.most_common()
    named = [f"{number:,} to {shorten(endpoint, 200)}" for endpoint, number in commonest[:_NAMED_ENDPOINTS]]
    rest = sum(number for _, number in commonest[_NAMED_ENDPOINTS:])
    return ", ".join([*named, f"{rest:,} elsewhere"] if rest else named)
