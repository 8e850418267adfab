"""Hand a run's events to its listeners. One that raises is dropped, since observing never breaks a run."""

from __future__ import annotations

import logging

from harness.events import Event, Sink


class Listeners:
    def __init__(self, run_id: str, *listeners: Sink | None) -> None:
        self._run_id, self._listeners = run_id, [listener for listener in listeners if listener]

    def __call__(self, event: Event) -> None:
        for listener in self._listeners:
            try:
                listener(event)
            except Exception as error:
                self._listeners = [other for other in self._listeners if other is not listener]
                logging.getLogger("harness").warning(
                    f"Run {self._run_id} goes on without a listener that raised {error!r}."
                )
