"""A run that was resumed, as its caller saw it each time."""

from __future__ import annotations

from harness.cassette.recording import Recording
from harness.events import ApprovalDecided, Event, RunResumed


def stage(recording: Recording, resumes: int) -> Recording | None:
    """The run as it stood after so many resumes, if it had that many. No next turn had superseded it by then."""
    if resumes > len(recording.all(RunResumed)):
        return None
    ends = [index for index, event in enumerate(recording.events) if _begins_a_stage(event)]
    events = recording.events[: [*ends, None][resumes]]
    return Recording(recording.started, events, recording.path, earlier=recording.earlier)


def _begins_a_stage(event: Event) -> bool:
    return isinstance(event, RunResumed) or (isinstance(event, ApprovalDecided) and event.superseded_by is not None)
