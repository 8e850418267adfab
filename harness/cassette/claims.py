"""Which cassette settled a call that needed approval.

A kept file or a fork can hold a copy of a waiting call. So whoever settles one first creates a file for it in
`traces/approvals/`, which only one can do. It names that cassette, and gets a second line once the decision is in it.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.cassette.recording import Recording
from harness.core import address
from harness.core.files import create_once
from harness.core.home import Home
from harness.core.jsonio import fingerprint
from harness.events import Event, ModelReplied

_RECORDED = "recorded\n"


@dataclass(frozen=True)
class Claim:
    """One cassette's claim to settle one call of a model."""

    home: Home
    path: Path
    claimant: str

    @classmethod
    def of(cls, events: Sequence[Event], at: str, cassette: Path | None, home: Home) -> Claim:
        where = os.path.relpath(cassette, home.root) if cassette else ""
        return cls(home, home.approvals / call_key(events, at), f"{events[0].run_id} {where}\n")

    def rival(self, *, has_decision: bool = False) -> str | None:
        """The id of the run that settled the call, unless that is this very cassette."""
        holder = self.path.read_text(encoding="utf-8") if self.path.is_file() else self.claimant
        is_ours = holder == self.claimant or (has_decision and holder == self.claimant + _RECORDED)
        return None if is_ours else holder.partition(" ")[0]

    def take(self, *, has_decision: bool) -> str | None:
        self.home.prepare(self.home.approvals)
        create_once(self.path, self.claimant.encode())
        return self.rival(has_decision=has_decision)

    def confirm(self) -> None:
        with self.path.open("a") as file:
            file.write(_RECORDED)


def call_key(events: Sequence[Event], at: str) -> str:
    """Identifies a call in all its copies, since a copied reply keeps its id."""
    replies = (each for each in reversed(events) if isinstance(each, ModelReplied) and each.at == address.parent(at))
    return fingerprint([next(replies, ModelReplied(None, id=events[0].run_id)).id, at])


def copy_that_settled(run: Recording, at: str, home: Home) -> Path | None:
    """The other cassette in which a call of this run was settled."""
    claim = Claim.of(run.events, at, run.path, home)
    if claim.rival(has_decision=True) is None:
        return None
    return home.root / claim.path.read_text(encoding="utf-8").splitlines()[0].partition(" ")[2]


def is_settled_in_copies(run: Recording, home: Home) -> bool:
    """Whether each of its waiting calls was settled in another cassette. The run itself still says that it waits."""
    return bool(run.held_calls) and all(copy_that_settled(run, call.at, home) for call in run.held_calls)
