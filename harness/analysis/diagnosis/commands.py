"""Commands to try next on a run, quoted for a shell. Words in capitals are for the user to fill in."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from harness.cassette.recording import Recording
from harness.core import address
from harness.core.home import Home


@dataclass(frozen=True)
class Suggestion:
    purpose: str
    command: str


def reference_to(run: Recording, home: Home, typed: str) -> str:
    """What will name this run in a later command: its id where that finds it, else what the user typed."""
    return run.id if run.path and run.path.parent == home.runs else typed


class Commands:
    """A method gives None where its command cannot work, as on another program's traffic."""

    def __init__(self, run: Recording, reference: Sequence[str] = ()) -> None:
        self._reference = tuple(reference) or (run.id,)
        self._foreign = run.started.foreign

    def show(self, at: str, purpose: str = "See what the model was sent") -> Suggestion:
        return self._suggest(purpose, "show", *(("--step", address.step_of(at)) if at else ()))

    def cost(self) -> Suggestion:
        return self._suggest("See what each result cost over the run", "cost")

    def keep(self) -> Suggestion:
        return self._suggest("Keep it as a regression test", "keep", "NAME")

    def fork(self, at: str, purpose: str, *changes: str) -> Suggestion:
        step = address.step_of(at) or "1"
        if self._foreign:
            return self._suggest(
                f"Run your changed program live from step {step}", "fork", "--at", step, "--", "COMMAND"
            )
        return self._suggest(purpose, "fork", "--at", step, "--agent", "AGENT", *changes)

    def fork_with_result(self, at: str, purpose: str) -> Suggestion | None:
        """Goes live from the step after the tool call at `at`."""
        after = address.next_step(address.step_of(at))
        return None if self._foreign else self.fork(after, purpose, "--result", f"{at}=TEXT")

    def debug(self, tool: str) -> Suggestion | None:
        named = [f"--live-tools={tool}"] if tool.startswith("-") else ["--live-tools", tool]
        words = ["--agent", "AGENT", *named, "--pdb"]
        return None if self._foreign else self._suggest("Debug the tool on the recorded input", "replay", *words)

    def resume(self, purpose: str, *options: str) -> Suggestion | None:
        return None if self._foreign else self._suggest(purpose, "resume", "--agent", "AGENT", *options)

    def _suggest(self, purpose: str, command: str, *words: str) -> Suggestion:
        return Suggestion(purpose, shlex.join(["harness", command, *self._reference, *words]))
