"""What follows a run into the work that it starts: its masks, its tags and what is left of its budget."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from harness.agent.limits import Budget
from harness.agent.tally import SharedBudget
from harness.cassette.mask.masker import Mask
from harness.events import Sink


@dataclass
class Scope:
    # Of the run whose code is running:
    run_id: str | None = None
    at: str = ""  # its tool call
    masks: Sequence[Mask] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    budget: Budget | None = None  # None in a replay
    record: Sink | None = None  # adds an event to its cassette
    # Of a group of runs, such as a trial's:
    sandbox: str = ""  # set for trials and forks, whose notes must not reach the real ones
    shared: SharedBudget | None = None
    listener: Sink | None = None  # hears every live run that starts

    outside: Scope | None = None  # what holds once this one is over
    is_over: bool = False


_NONE = Scope()
_current: ContextVar[Scope] = ContextVar("scope", default=_NONE)


def current_scope() -> Scope:
    """A task that a tool left behind still has the tool's context, but no longer its scope."""
    scope = _current.get()
    while scope.is_over:
        scope = scope.outside or _NONE
    return scope


@contextmanager
def entering(**changes: Any) -> Iterator[Scope]:
    token = _current.set(scope := replace(current_scope(), **changes))
    try:
        yield scope
    finally:
        _current.reset(token)
