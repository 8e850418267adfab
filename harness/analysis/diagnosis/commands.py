"""Commands to try next on a run, quoted for a shell. Words in capitals are for the user to fill in."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from harness.cassette.recording import Recording
from harness.core import address
from harness.core.home import Home
from harness.providers.table import is_on_loopback

PLACEHOLDERS = {
    "AGENT": "your agent, as file.py:name, module:name or an example's name",
    "COMMAND": "the command that starts your program",
    "MODEL": "a model's name, such as claude-sonnet-5 or openai:NAME",
    "TEXT": "your own text, in quotes",
    "URL": "the base URL that the run was started with",
    "DEPS": "the function that makes the tools' ctx.deps, as file.py:name or module:name",
}


@dataclass(frozen=True)
class Suggestion:
    purpose: str
    command: str


def reference_to(run: Recording, home: Home, typed: str) -> str:
    """What will name this run in a later command: its id where that finds it, else what the user typed."""
    return run.id if run.path and run.path.parent == home.runs else typed


def agent_reference(defined_at: str | None, home: Home) -> str | None:
    """With the file's whole path where it is found from the home, so that the command works in any folder."""
    file, _, name = (defined_at or "").rpartition(":")
    path = os.path.normpath(home.root / file)
    return f"{path}:{name}" if os.path.isfile(path) else defined_at  # noqa: PTH113 (never raises)


def _routing(rerouted: dict[str, str]) -> list[str]:
    """The options that the run was started with.

    A pasted command sends the reader's key to its URL, and a cassette may be a stranger's, so it must be local.
    """
    model, url = rerouted.get("model"), rerouted.get("base_url")
    words = ["--model", model] if model else []
    return [*words, "--base-url", url if is_on_loopback(url) else "URL"] if url else words


class Commands:
    """A method gives None where its command cannot work, as on another program's traffic."""

    def __init__(self, run: Recording, reference: Sequence[str] = (), agent: str | None = None) -> None:
        self._reference = tuple(reference) or (run.id,)
        self._run, self._foreign = run, run.started.foreign
        self._has_no_program = "requests" in run.started.lacks  # to play it back to, so only an agent can fork it
        self._agent = (
            "--agent",
            agent or run.started.defined_at or "AGENT",
            *(("--deps", "DEPS") * run.started.had_deps),
        )
        self._routing = _routing(run.started.rerouted)

    @classmethod
    def of(cls, run: Recording, home: Home, name: str | None = None, *, always_home: bool = True) -> Commands:
        """`name` is what the user called the run. Without `always_home`, their shell finds the home by itself."""
        reference = [
            reference_to(run, home, name or str(run.path or run.id)),
            *(("--home", str(home.root)) * always_home),
        ]
        return cls(run, reference, agent_reference(run.started.defined_at, home))

    def show(self, at: str, purpose: str = "See what the model was sent") -> Suggestion:
        return self._suggest(purpose, "show", *(("--step", address.step_of(at)) if at else ()))

    def cost(self) -> Suggestion:
        return self._suggest("See what each result cost over the run", "cost")

    def at_step(self, at: str) -> list[Suggestion]:
        """What a reader can do at any step. A fork needs the run's messages, and a test its exact requests."""
        if "content" in self._run.started.lacks:
            return []
        agent = re.sub(r"[^a-z0-9]+", "-", self._run.started.agent.lower())[:40].strip("-") or "run"
        keep = self._suggest("Keep it as a regression test", "keep", f"{agent}-{self._run.id[-6:].lower()}")
        fork = self.fork(at, "Go live from this step")
        return [fork] if self._has_no_program else [fork, keep]

    def diff(self, other: str, purpose: str) -> Suggestion:
        return self._suggest(purpose, "diff", other, "--whole")

    def score(self) -> Suggestion:
        return self._suggest("If it is wrong, say so", "score", "correct", "false")

    def whole(self, command: str) -> Suggestion:
        return self._suggest("See the whole conversation", command, "--whole")

    def fork(self, at: str, purpose: str, *changes: str) -> Suggestion:
        step = address.step_of(at) or "1"
        if self._foreign and not self._has_no_program:
            return self._suggest(
                f"Run your changed program live from step {step}", "fork", "--at", step, "--", "COMMAND"
            )
        routing = () if "--model" in changes else self._routing
        return self._suggest(purpose, "fork", "--at", step, *self._agent, *routing, *changes)

    def fork_with_result(self, at: str, purpose: str) -> Suggestion | None:
        """Goes live from the step after the tool call at `at`."""
        after = address.next_step(address.step_of(at))
        is_possible = self._has_no_program or not self._foreign
        return self.fork(after, purpose, "--result", f"{at}=TEXT") if is_possible else None

    def debug(self, tool: str) -> Suggestion | None:
        named = [f"--live-tools={tool}"] if tool.startswith("-") else ["--live-tools", tool]
        words = [*self._agent, *self._routing, *named, "--pdb"]
        return None if self._foreign else self._suggest("Debug the tool on the recorded input", "replay", *words)

    def resume(self, purpose: str, *options: str) -> Suggestion | None:
        return None if self._foreign else self._suggest(purpose, "resume", *self._agent, *self._routing, *options)

    def _suggest(self, purpose: str, command: str, *words: str) -> Suggestion:
        return Suggestion(purpose, shlex.join(["harness", command, *self._reference, *words]))
