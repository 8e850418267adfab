"""The result that the model reads for a call which still waited when the conversation went on.

It names the call and its run, so that a run which is given only the messages, by `history=`, can close that call.
"""

from __future__ import annotations

import re

from harness.core.history import History
from harness.core.values import ToolResult

# The reference is spelled in letters, since users mask runs of digits and of hex.
_DIGITS, _LETTERS = "0123456789", "GHIJKLMNOP"
_REFERENCE = re.compile(rb"nobody approved [a-z ]+ \(ref\. ([G-P.]+)-([a-fG-P]+)\)")


def not_approved(run_id: str, at: str, *, is_agent: bool) -> ToolResult:
    what = "Not finished: nobody approved a call of this agent" if is_agent else "Not run: nobody approved this call"
    return ToolResult(f"{what} (ref. {f'{at}-{run_id}'.translate(str.maketrans(_DIGITS, _LETTERS))}).", "denied")


def unapproved_calls(history: History) -> list[tuple[str, str]]:
    """The address and the run's id of each."""
    back = str.maketrans(_LETTERS, _DIGITS)
    found = (pair for message in history.encoded() for pair in _REFERENCE.findall(message))
    return [(at.decode().translate(back), run_id.decode().translate(back)) for at, run_id in found]
