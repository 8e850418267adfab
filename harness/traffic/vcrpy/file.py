"""The model calls of a vcrpy file as runs."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property, partial
from pathlib import Path

from msgspec import structs

from harness.cassette.mask.masker import Masker
from harness.cassette.recording import Recording
from harness.core.home import Home
from harness.core.jsonio import encode, fingerprint, well_formed
from harness.core.values import Api
from harness.events import ModelFinished, RunStarted
from harness.formats import FORMATS
from harness.providers.prices import Prices
from harness.providers.response import Response
from harness.providers.table import ATTEMPT_HEADER, provider_at
from harness.traffic.builder import MARK_LENGTH, RunBuilder, imported_run_id, microseconds_after
from harness.traffic.conversations import Conversations
from harness.traffic.requests import RequestReader, credentials, without_credentials
from harness.traffic.run import derived_id
from harness.traffic.unrecorded_requests import UnrecordedRequests
from harness.traffic.vcrpy.reading import Exchange, exchanges

_EVENT_STREAM = re.compile(rb"\s*(event|data|id|retry|):")
_DURATION_HEADERS = ("openai-processing-ms", "x-envoy-upstream-service-time")
_LATEST = 2**32


class VcrpyFile:
    def __init__(self, data: bytes, source: Path) -> None:
        """Raises ValueError, or NotACassette."""
        self._source, self._traffic = source, list(exchanges(data))
        self.model_calls = [each for each in self._traffic if each.api]
        self.unrecorded_requests = UnrecordedRequests()
        for each in self._traffic:
            if not (each.api or (each.poll and each.poll.reply_id in self._reply_ids)):
                self.unrecorded_requests.add(each.method, each.url)
        self._attempt_ids = _attempt_ids(self.model_calls, source)

    @property
    def mark(self) -> str:
        """The end of its first run's id, by which a file that was imported before is known."""
        return hashlib.blake2b(encode(list(self._attempt_ids.values())), digest_size=MARK_LENGTH // 2).hexdigest()

    def runs(self, template: RunStarted, home: Home, prices: Prices) -> list[Recording]:
        """Only for a file that holds a model call. `template` is that of each run's first event."""
        times = self._times()
        secrets = [secret for each in self._traffic for secret in credentials(each.url, each.request.headers)]
        first_id = imported_run_id(min(times[call][0] for call in self.model_calls), self.mark)
        is_timed = any(map(_seconds, self.model_calls))
        template = structs.replace(template, capture_id=first_id, lacks=[] if is_timed else ["times"])
        conversations, reader, mark = Conversations(), RequestReader(), self.mark
        builder = RunBuilder(conversations, prices, partial(Masker, secrets=secrets, home=home))
        for number, (each, (start, end)) in enumerate(times.items()):
            if each.api:
                # Many calls share a second, so their number keeps the ids in order.
                run_id = imported_run_id(microseconds_after(start, number), derived_id(mark, str(number)))
                started = structs.replace(template, run_id=run_id if builder.runs else first_id, time=start)
                step = conversations.place(reader.read(each.api, each.request.body, each.url))
                run = builder.requested(
                    step, started, self._attempt_ids[each], provider_at(each.url), each.url, time=start
                )
                run.answered(step, self._results[each], each.response.headers, time=end)
            elif each.poll:
                for run in builder.runs:
                    run.polled(each.poll.reply_id, self._results[each], time=end)
        last = builder.runs[-1].recorder
        if warning := self.unrecorded_requests.warning():
            last.emit(structs.replace(warning, time=last.events[-1].time))
        for run in builder.runs:
            run.end()
        return builder.recordings()

    @cached_property
    def _results(self) -> dict[Exchange, ModelFinished]:
        """Of the calls and polls."""
        apis = ((each, each.poll.api if each.poll else each.api) for each in self._traffic)
        return {each: _result(each, api) for each, api in apis if api}

    @cached_property
    def _reply_ids(self) -> set[str]:
        return {FORMATS[each.api].receipt(result.envelope).id for each, result in self._results.items() if each.api}

    def _times(self) -> dict[Exchange, tuple[float, float]]:
        """When each call or poll began and ended. One with no date takes that of the one before."""
        dates = {each: _date(each, result) for each, result in self._results.items()}
        date = next(filter(None, dates.values()), None) or self._source.stat().st_mtime or 1.0
        times = {}
        for each, own_date in dates.items():
            date = own_date or date
            times[each] = date - _seconds(each), date
        return times


def _attempt_ids(calls: Sequence[Exchange], source: Path) -> dict[Exchange, str]:
    """The same for a call of a file that was moved, saved another way or appended to, so that it counts once."""
    ids: dict[Exchange, str] = {}
    seen: Counter[str] = Counter()
    for call in calls:
        head = f"{_name(source)} {without_credentials(call.url)} {call.status} {call.response.headers.get('date')}"
        content = fingerprint([head, call.request.body, call.response.body])
        seen[content] += 1
        ids[call] = call.response.headers.get(ATTEMPT_HEADER, "")[:64] or f"{content}{seen[content]:04x}"
    return ids


def _name(source: Path) -> str:
    return str(well_formed(Path(source.name.removesuffix(".gz")).stem))


def _result(call: Exchange, api: Api) -> ModelFinished:
    response = Response(FORMATS[api])
    # Recorders filter headers, so the body says whether it is a stream.
    content_type = "text/event-stream" if _EVENT_STREAM.match(call.response.body) else "application/json"
    response.begin(call.status, call.response.headers | {"content-type": content_type})
    response.feed(call.response.body)
    result = response.result("")
    result.ttft_ms = None
    return result


def _date(call: Exchange, result: ModelFinished) -> float | None:
    date = FORMATS[call.api].receipt(result.envelope).created if call.api else None
    with suppress(ValueError, OverflowError):
        if parsed := parsedate_tz(call.response.headers.get("date", "")):
            date = mktime_tz(parsed)
    return date if date and 1e9 < date < _LATEST else None  # test fixtures say 0 or 123


def _seconds(call: Exchange) -> float:
    said = (call.response.headers.get(name, "") for name in _DURATION_HEADERS)
    return next((int(ms) / 1e3 for ms in said if ms.isdecimal() and len(ms) < 8), 0.0)
