"""Calls that a provider works on in the background. Each is one attempt, which ends when a poll brings its result."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from harness.cassette.recording import Recording
from harness.core.values import Api
from harness.events import ModelFinished, ModelReplied, ValueRecorded
from harness.formats.responses.reader import ResponsesReader, polled_reply

_FIRST_ANSWER = "background"


@dataclass(frozen=True, slots=True)
class Poll:
    api: Api
    reply_id: str
    stream: bool
    events_seen: int  # of a stream that is taken up again

    @classmethod
    def of(cls, method: str, url: str) -> Poll | None:
        if not (reply_id := polled_reply(method, url)):
            return None
        query = dict(parse_qsl(urlsplit(url).query))
        last_seen = query.get("starting_after", "")[:9]
        seen = int(last_seen) + 1 if last_seen.isdecimal() else 0
        return cls(ResponsesReader.api, reply_id, query.get("stream", "").lower() == "true", seen)


def first_answer_event(answer: ModelReplied) -> ValueRecorded:
    """The answer that only said the call was queued. A replay serves it again."""
    fields = {name: getattr(answer, name) for name in ("id", "stop_reason", "message", "envelope")}
    return ValueRecorded(_FIRST_ANSWER, fields, time=answer.time)


def first_answers(recording: Recording) -> dict[str, ModelFinished]:
    """By the id of their attempt."""
    values = (event.value for event in recording.all(ValueRecorded) if event.name == _FIRST_ANSWER)
    return {value["id"]: ModelReplied(**value) for value in values} if recording.started.foreign else {}
