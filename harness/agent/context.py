"""What a tool or a callable system prompt may know of its run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from harness.core.jsonio import to_json
from harness.events import ValueRecorded

if TYPE_CHECKING:
    from harness.agent.effects import Effects

Deps = TypeVar("Deps")


@dataclass(frozen=True)
class Context(Generic[Deps]):
    """A parameter of this type is in no schema, and is never recorded."""

    run_id: str = ""
    tags: Mapping[str, str] = field(default_factory=dict)
    deps: Deps = field(default=None, repr=False)  # type: ignore[assignment]
    _at: str = field(default="", repr=False)
    _effects: Effects | None = field(default=None, repr=False)

    def recorded(self, name: str, produce: Callable[[], Any]) -> Any:
        """What `produce` returns, as JSON. A replay gets the recorded value, and does not call it."""
        known = self._effects and self._effects.recall(ValueRecorded, self._at, name)
        if known:
            return known.value
        value = to_json(produce())
        if self._effects:
            self._effects.emit(ValueRecorded(name, value, at=self._at))
        return value
