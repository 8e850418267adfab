"""A run's events, looked up by address. What a later resume superseded is left out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeVar

from harness import events as ev
from harness.agent.effects import UNFINISHED, ModelCall
from harness.cassette.recording import ModelAttempt
from harness.core import address
from harness.runtime.live.tool_calls import Past

E = TypeVar("E", bound=ev.Event)


class Tape:
    def __init__(self, events: Iterable[ev.Event]) -> None:
        self.steps: dict[str, list[ModelAttempt]] = {}
        self.calls: dict[str, list[ev.Event]] = defaultdict(list)  # all that happened in a call, its sub-agent too
        self._singles: dict[tuple[type, str, Any], ev.Event] = {}
        self._attempts: dict[str, ModelAttempt] = {}
        for event in events:
            self._add(event)

    def find(self, kind: type[E], at: str, key: Any = None) -> E | None:
        found = self._singles.get((kind, at, key or None))
        return found if isinstance(found, kind) else None

    def attempts(self, model_call: ModelCall) -> list[ModelAttempt]:
        wanted = model_call.slot, model_call.purpose
        return [
            each for each in self.steps.get(model_call.at, ()) if (each.request.slot, each.request.purpose) == wanted
        ]

    def was_requested(self, at: str, slot: int = 0) -> bool:
        return any(attempt.request.slot >= slot for attempt in self.steps.get(at, ()))

    def was_answered(self, at: str) -> bool:
        return any(attempt.reply and attempt.request.purpose == "turn" for attempt in self.steps.get(at, ()))

    def last(self, kind: type[E], at: str) -> E | None:
        """Of the call at this address itself."""
        return next((e for e in reversed(self.calls.get(at, ())) if isinstance(e, kind) and e.at == at), None)

    def result(self, at: str) -> ev.ToolFinished | None:
        start, finish = self.last(ev.ToolStarted, at), self.last(ev.ToolFinished, at)
        is_final = start and finish and finish.id == start.id and finish.retry_in is None
        return finish if finish and is_final and finish.result.error not in UNFINISHED else None

    def past(self, at: str) -> Past:
        start, finish = self.last(ev.ToolStarted, at), self.last(ev.ToolFinished, at)
        about_to_retry = start and finish and finish.id == start.id and finish.retry_in is not None
        # Until a call has started, all that we know is whether anything in its reply was masked.
        replies = [attempt.reply for attempt in self.steps.get(address.parent(at), ()) if attempt.reply]
        source = start or self.last(ev.ApprovalAsked, at) or (replies[-1] if replies else None)
        return Past(
            attempts=start.attempt if start else 0,
            may_have_run=bool(start and not about_to_retry),
            masked=bool(source and source.masked),
            decided=self.last(ev.ApprovalDecided, at),
        )

    def _add(self, event: ev.Event) -> None:
        call = address.parent(event.at) if address.is_step(event.at) else event.at
        while call:
            self.calls[call].append(event)
            call = address.agent_of(call)
        match event:
            case ev.ModelRequested():
                self._attempts[event.id] = ModelAttempt(event)
                self.steps.setdefault(event.at, []).append(self._attempts[event.id])
            case ev.ModelFinished() if event.id in self._attempts:
                self._attempts[event.id].result = event
            case ev.RunResumed():
                self.lift_run_limits()
            case ev.ToolStarted() | ev.ToolFinished():
                pass
            case _:
                key = getattr(event, "name", None) or getattr(event, "slot", None) or None
                self._singles[type(event), event.at, key] = event

    def lift_run_limits(self) -> None:
        """Forget the limits that ended the run, but not those that only ended a sub-agent."""
        self._singles = {k: e for k, e in self._singles.items() if not (isinstance(e, ev.LimitHit) and not e.scope)}
