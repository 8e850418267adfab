"""Walk through a replayed run, a step at a time."""

from __future__ import annotations

from harness.analysis.transcript import steps
from harness.cassette.recording import Recording
from harness.cli.output import err, out, text
from harness.cli.views import step_view

_KEYS = "Enter or n: next · b: back · c: the whole context · a number: go to that step · q: quit"


def step_through(recording: Recording, *, interactive: bool = True) -> None:
    """Unless `interactive`, it shows the last step only."""
    taken = steps(recording)
    order = list(taken)
    position, whole = 0 if interactive else len(order) - 1, False
    while 0 <= position < len(order):
        out().print(step_view(taken[order[position]], whole=whole), end="\n\n")
        key = _ask(f"[{position + 1}/{len(order)}] ", order) if interactive else "q"
        whole = key == "c"
        if key == "q":
            return
        position = order.index(key) if key in order else max(0, position + {"n": 1, "b": -1, "c": 0}[key])


def _ask(label: str, steps: list[str]) -> str:
    try:
        while True:
            typed = err().input(text(f"{label}{_KEYS}\n> ", "cyan")).strip().lower() or "n"
            if typed in steps:
                return typed
            if word := next((word for word in ("next", "back", "context", "quit") if word.startswith(typed)), None):
                return word[0]
    except (EOFError, KeyboardInterrupt):
        err().print()
        return "q"
