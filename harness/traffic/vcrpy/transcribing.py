"""The model calls of a vcrpy file as the events of one run."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path

from harness.cassette.mask import Masker
from harness.core.jsonio import encode, fingerprint, well_formed
from harness.events import Event, ModelFinished, RunStarted
from harness.formats import FORMATS
from harness.providers.prices import Prices
from harness.providers.response import Response
from harness.providers.table import ATTEMPT_HEADER, provider_at
from harness.runtime.recorder import Recorder
from harness.traffic.conversations import Conversations
from harness.traffic.credentials import credentials, without_credentials
from harness.traffic.requests import RequestReader
from harness.traffic.run import ForeignRun
from harness.traffic.vcrpy.reading import Exchange

MARK_LENGTH = 16

_EVENT_STREAM = re.compile(rb"\s*(event|data|id|retry|):")
_DURATION_HEADERS = ("openai-processing-ms", "x-envoy-upstream-service-time")
_LATEST = 2**32


def attempt_ids(calls: Sequence[Exchange], source: Path) -> list[str]:
    """The same for a call of a file that was moved, saved another way or appended to, so that it counts once."""
    ids: list[str] = []
    seen: Counter[str] = Counter()
    for call in calls:
        head = f"{_name(source)} {without_credentials(call.url)} {call.status} {call.response.headers.get('date')}"
        content = fingerprint([head, call.request.body, call.response.body])
        seen[content] += 1
        ids.append(call.response.headers.get(ATTEMPT_HEADER, "")[:64] or f"{content}{seen[content]:04x}")
    return ids


def mark_of(ids: Sequence[str]) -> str:
    """The end of the run's id, by which a file that was imported before is known."""
    return hashlib.blake2b(encode(ids), digest_size=MARK_LENGTH // 2).hexdigest()


def transcribe(
    calls: Sequence[Exchange], ids: Sequence[str], source: Path, prices: Prices, tags: dict[str, str]
) -> list[Event]:
    results = [_result(call) for call in calls]
    dates = [_date(call, result) for call, result in zip(calls, results, strict=True)]
    date = next(filter(None, dates), None) or source.stat().st_mtime or 1.0
    times = []
    for call, own_date in zip(calls, dates, strict=True):
        date = own_date or date
        times.append((date - _seconds(call), date))

    began = min(start for start, _ in times)
    masker = Masker(secrets=[secret for call in calls for secret in credentials(call.url, call.request.headers)])
    recorder = Recorder(f"{round(began * 1e6):013x}{mark_of(ids)}", masker)
    started = RunStarted(_name(source), "", tags=tags, origin="import", source=well_formed(str(source)), time=began)
    conversations, reader = Conversations(), RequestReader()
    run = ForeignRun(recorder, started, conversations, prices)
    for call, attempt_id, result, (start, end) in zip(calls, ids, results, times, strict=True):
        assert call.api
        step = conversations.place(reader.read(call.api, call.request.body, call.url))
        run.requested(step, call.url, provider_at(call.url), attempt_id, time=start)
        run.answered(step, result, call.response.headers, time=end)
    run.end(time=max(end for _, end in times))
    return recorder.events


def _name(source: Path) -> str:
    return str(well_formed(Path(source.name.removesuffix(".gz")).stem))


def _result(call: Exchange) -> ModelFinished:
    assert call.api
    response = Response(FORMATS[call.api])
    # Recorders filter headers, so the body says whether it is a stream.
    content_type = "text/event-stream" if _EVENT_STREAM.match(call.response.body) else "application/json"
    response.begin(call.status, call.response.headers | {"content-type": content_type})
    response.feed(call.response.body)
    result = response.result("")
    result.ttft_ms = None
    return result


def _date(call: Exchange, result: ModelFinished) -> float | None:
    assert call.api
    date = FORMATS[call.api].receipt(result.envelope).created
    with suppress(ValueError, OverflowError):
        if parsed := parsedate_tz(call.response.headers.get("date", "")):
            date = mktime_tz(parsed)
    return date if date and 1e9 < date < _LATEST else None  # test fixtures say 0 or 123


def _seconds(call: Exchange) -> float:
    said = (call.response.headers.get(name, "") for name in _DURATION_HEADERS)
    return next((int(ms) / 1e3 for ms in said if ms.isdecimal() and len(ms) < 8), 0.0)
