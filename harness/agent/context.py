"""What a tool or a callable system prompt may know of its run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from harness.core.jsonio import to_json
from harness.events import Event, ValueRecorded

Deps = TypeVar("Deps")
E = TypeVar("E", bound=Event)


class EventLog(Protocol):
    """The part of `Effects` that a tool's Context needs."""

    def emit(self, event: Event) -> None: ...

    def recall(self, kind: type[E], at: str, name: str = "") -> E | None:
        """An event that is on record, which the loop then need not work out and emit."""


@dataclass(frozen=True)
class Context(Generic[Deps]):
    """A parameter of this type is in no schema, and is never recorded."""

    run_id: str = ""
    tags: Mapping[str, str] = field(default_factory=dict)
    deps: Deps = field(default=None, repr=False)  # type: ignore[assignment]
    _at: str = field(default="", repr=False)
    _effects: EventLog | None = field(default=None, repr=False)

    def recorded(self, name: str, produce: Callable[[], Any]) -> Any:
        """What `produce` returns, as JSON. A replay gets the recorded value, and does not call it."""
        known = self._effects and self._effects.recall(ValueRecorded, self._at, name)
        if known:
            return known.value
        value = to_json(produce())
        if self._effects:
            self._effects.emit(ValueRecorded(name, value, at=self._at))
        return value
