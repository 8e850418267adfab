"""What is checked before any live effect."""

from __future__ import annotations

import time

from harness.agent.effects import Deadline, Halt
from harness.recorder import Recorder


def stop_if_unrecorded(recorder: Recorder) -> None:
    if recorder.broken:
        raise Halt("failed", "cassette_error", str(recorder.broken), abrupt=True)


def seconds_left(deadline: Deadline | None) -> float | None:
    return None if deadline is None else max(0.0, deadline.when - time.monotonic())
