"""Recorded model calls as they went over the wire, for a proxy or vcrpy to play back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from harness.cassette.recording import Recording
from harness.core.errors import SetupError
from harness.events import ModelFinished, ModelRequested
from harness.formats import FORMATS
from harness.traffic.background import first_answers
from harness.traffic.requests import Request


@dataclass(eq=False)
class RecordedExchange:
    run: Recording
    event: ModelRequested
    request: Request
    first_answer: ModelFinished  # the result, unless the call went on in the background
    result: ModelFinished

    @property
    def reply_id(self) -> str:
        return FORMATS[self.event.api].receipt(self.result.envelope).id


def recorded_exchanges(runs: Sequence[Recording]) -> list[RecordedExchange]:
    """In the order that they were sent, also where a program's conversations overlapped."""
    exchanges = []
    for run in runs:
        if "requests" in run.started.lacks:
            raise SetupError(
                f"Run {run.id} is from a trace or a transcript, so it has no exact requests to play back. "
                f"Fork it with --agent, make cases of it with `harness cases`, or record the program: `harness record`."
            )
        first = first_answers(run)
        exchanges += [
            RecordedExchange(run, a.request, Request.of(a.request), first.get(a.request.id, a.result), a.result)
            for a in run.model_attempts
            if a.result
        ]
    return sorted(exchanges, key=lambda each: (not each.run.started.foreign, each.event.sequence))
