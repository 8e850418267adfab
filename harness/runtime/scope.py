"""What follows a run into the work that it starts: its masks, its tags and what is left of its budget."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache, partial
from threading import Thread
from typing import Any

from harness.agent.limits import Budget
from harness.agent.spend import SharedBudget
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

    def end(self) -> None:
        """The event loop's timers keep copies of the context long after a run, and must not keep the run alive."""
        self.is_over = True
        self.run_id = self.budget = self.record = None


_NONE = Scope()
_current: ContextVar[Scope] = ContextVar("scope", default=_NONE)


def current_scope() -> Scope:
    """A task that a tool left behind may go on to serve anyone. So of the tool's scope it keeps only the masks."""
    scope = innermost = _current.get()
    while scope.is_over:
        scope = scope.outside or _NONE
    return scope if scope is innermost else replace(scope, masks=[*scope.masks, *innermost.masks])


@contextmanager
def entering(**changes: Any) -> Iterator[Scope]:
    _follow_into_threads()
    token = _current.set(scope := replace(current_scope(), **changes))
    try:
        yield scope
    finally:
        _current.reset(token)


@cache
def _follow_into_threads() -> None:
    """Python gives a new task its creator's context, but a thread or a pool's job an empty one.

    A tool that fans out with `pool.map(other.run, …)` would lose its masks and budget. Outside a run nothing changes.
    """
    start, submit = Thread.start, ThreadPoolExecutor.submit
    in_other_interpreters = getattr(futures, "InterpreterPoolExecutor", ())

    def start_in_scope(thread: Thread) -> None:
        if (scope := _current.get()) is not _NONE:
            thread.run = partial(_call_in, scope, thread.run)  # type: ignore[method-assign]
        start(thread)

    def submit_in_scope(pool: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if (scope := _current.get()) is not _NONE and not isinstance(pool, in_other_interpreters):
            job = partial(_call_in, scope, job)
        return _call_in(_NONE, submit, pool, job, *args, **kwargs)  # a worker that starts now outlives this job

    Thread.start, ThreadPoolExecutor.submit = start_in_scope, submit_in_scope  # type: ignore[method-assign,assignment]


def _call_in(scope: Scope, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = _current.set(scope)
    try:
        return function(*args, **kwargs)
    finally:
        _current.reset(token)
