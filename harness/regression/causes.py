"""Group many divergences by what changed."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

from harness.core.errors import Divergence
from harness.core.formatting import count

NO_TOOL_CODE = "Replay alone runs no tool code, so a broken tool passes."
UNTRIED = "took in a change that no live model has seen yet."

_PHRASES = {
    r"tools\.([^.]+)\.(\w+).*": r"the \2 of `\1`",
    r"(result|error) of ([\w-]+).*": r"the \1 of `\2`",
    r"tools": "the list of tools",
    r"system.*": "the system prompt",
    r"steps": "the number of steps",
    r"runs": "the number of runs",
    r"messages.*": "the messages",
    r"(prompt|history|model|outcome|protocol)\b.*": r"the \1",
    r"(\w+).*": r"`\1`",
}
_OF_THE_SET_UP = re.compile(r"tools|system|params|cache|model|server_tools|output_type")


def how_to_update(chosen: str = "--agent AGENT", program: Sequence[str] = ()) -> str:
    tools, ending = ("all", shlex.join(["--", *program])) if program else ("NAME...", "")
    options = f"--live-model --live-tools {tools} --scorer SCORER --budget USD --update"
    command = " ".join(filter(None, ["harness test", chosen, options, ending]))
    return f"To try the change on a live model, and replace the cassettes that pass:\n  {command}"


def cause_of(divergence: Divergence) -> str:
    """Such as "only in the description of `search`"."""
    phrases = " and ".join(dict.fromkeys(map(_phrase, divergence.fields)))
    # A replay stops at its first divergence, but it has compared the agent's whole set-up by then.
    return f"{'only ' if _OF_THE_SET_UP.match(divergence.field) else ''}in {phrases}"


def grouped(causes: Iterable[str]) -> list[str]:
    return [
        f"{count(times, 'cassette')} differ{'s' if times == 1 else ''} {cause}"
        for cause, times in Counter(causes).most_common()
    ]


def _phrase(field: str) -> str:
    found = ((re.fullmatch(pattern, field, re.DOTALL), phrase) for pattern, phrase in _PHRASES.items())
    return next((match.expand(phrase) for match, phrase in found if match), field)
