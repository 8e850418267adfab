"""What is checked before any live effect."""

from __future__ import annotations

import time

from harness.agent.effects import Halt
from harness.agent.limits import Deadline
from harness.runtime.recorder import Recorder


def stop_if_unrecorded(recorder: Recorder) -> None:
    if recorder.broken:
        raise Halt("failed", "cassette_error", str(recorder.broken), abrupt=True)


def out_of_time(recorder: Recorder, deadline: Deadline, at: str) -> Halt:
    """Records the limit, and gives what to raise."""
    return Halt.at_limit(recorder.emit(deadline.hit(at)))


def seconds_left(deadline: Deadline | None) -> float | None:
    return None if deadline is None else max(0.0, deadline.when - time.monotonic())
