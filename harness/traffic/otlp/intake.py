"""Export requests on their way into the inbox, from a file or from the collector: read, masked and counted."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial

from msgspec import structs

from harness.cassette.calls import ModelAttempt
from harness.cassette.locate import cassette_of
from harness.cassette.mask.masker import Masker
from harness.cassette.mask.user_masks import digest_of
from harness.cassette.reader import read
from harness.core.errors import CassetteError
from harness.core.formatting import count
from harness.core.home import Home
from harness.core.jsonio import fingerprint
from harness.events import RunStarted
from harness.traffic.invocation import PROXY_ATTRIBUTE, REPLAY
from harness.traffic.otlp.decoding import ExportRequest, OtlpEvent, OtlpSpan, items
from harness.traffic.otlp.facts import SpanFacts, SpanKey
from harness.traffic.otlp.inbox import Inbox
from harness.traffic.otlp.messages import first_text
from harness.traffic.otlp.reading import read_log, read_span

NO_IDS = "had no valid trace id and span id"
_CLOCK_SLACK = 0.02  # seconds, since some SDKs read the time only to the millisecond and then count on from there


@dataclass
class Arrival:
    traces: set[str] = field(default_factory=set)
    model_spans: set[SpanKey] = field(default_factory=set)
    new: int = 0  # spans and log records
    rejected: int = 0
    unread: Counter[str] = field(default_factory=Counter)  # model spans, by the reason

    def warnings(self) -> list[str]:
        lines = [f"Could not read {count(number, 'model span')}: {why}." for why, number in self.unread.items()]
        return lines + [f"Left out {count(self.rejected, 'record')} that {NO_IDS}."] * bool(self.rejected)


def receive(inbox: Inbox, requests: Iterable[ExportRequest], given: RunStarted) -> Arrival:
    """`given` has the name, the tags and the source that the user gave. Raises ValueError for a malformed request."""
    arrival = Arrival()
    arrival.new = inbox.add(each for request in requests for each in _keyed(request, inbox.home, given, arrival))
    return arrival


def _keyed(request: ExportRequest, home: Home, given: RunStarted, arrival: Arrival) -> Iterator[tuple[str, SpanFacts]]:
    masker = Masker(home=home)  # for one request only, since it remembers each text that it has seen
    digests = [digest_of(mask, home) for mask in masker.masks]
    cassette, repeats = cache(partial(cassette_of, home=home)), Counter[str]()
    proxied = cache(partial(_proxied_calls, home))
    for item in items(request):
        proxy = first_text(item.resource, PROXY_ATTRIBUTE) if isinstance(item, OtlpSpan) else ""
        if proxy == REPLAY:  # nothing in it was paid for, or really happened
            continue
        facts = read_log(item) if isinstance(item, OtlpEvent) else read_span(item)
        if facts and not (facts.trace_id and facts.span_id):
            arrival.rejected += 1
            continue
        if facts and isinstance(item, OtlpSpan) and (run_id := first_text(item.attributes, "harness.run.id")):
            facts = _of_our_run(facts, item, run_id if cassette(run_id) else "")
        elif facts and facts.kind == "model" and proxy:
            same = next((each for each in proxied(proxy) if _is_span_of(each, facts)), None)
            facts = _pointing_to(same.request.run_id, facts) if same else facts
        if not facts:
            continue
        arrival.traces.add(facts.trace_id)
        if facts.kind == "model":
            arrival.model_spans.add((facts.trace_id, facts.span_id))
        arrival.unread.update([facts.unread] if facts.unread else [])
        if facts.kind == "log":  # it has no id, and a clock may give two that are alike the same time
            facts = masker.event(facts)
            repeats[key := f"{facts.span_id} {fingerprint([facts.time, facts.messages, facts.reply])}"] += 1
            yield f"{key} {repeats[key]}", structs.replace(facts, masks=digests)
        else:
            facts.name, facts.source, facts.masks = given.agent, given.source, digests
            facts.tags = facts.tags | given.tags
            yield facts.span_id, masker.event(facts)


def _of_our_run(facts: SpanFacts, span: OtlpSpan, run_here: str) -> SpanFacts | None:
    """Of a run in this home, only enough is kept to know its model calls when another instrumentor reports them."""
    if span.attributes.get("harness.copied") or (run_here and facts.kind != "model"):
        return None
    if not run_here:
        attempt_id = first_text(span.attributes, "harness.attempt.id")
        return structs.replace(facts, attempt_id=attempt_id if attempt_id.isalnum() else "")
    return _pointing_to(run_here, facts)


def _proxied_calls(home: Home, id_ending: str) -> list[ModelAttempt]:
    """Of the program that sent a span, if it was recorded in this home."""
    names = os.listdir(home.runs) if len(id_ending) > 8 and home.runs.is_dir() else []  # noqa: PTH208 (Paths are slow)
    with suppress(CassetteError):  # such as one that is being pruned
        for name in (name for name in names if name.endswith(f"{id_ending}.jsonl")):
            return [attempt for run in read(home.runs / name).runs for attempt in run.model_attempts]
    return []


def _is_span_of(attempt: ModelAttempt, span: SpanFacts) -> bool:
    """Not every span has its response's id. A program may also make calls that go round the proxy."""
    is_during = span.started - _CLOCK_SLACK <= attempt.request.time <= span.time + _CLOCK_SLACK
    same_model = (span.params.get("model") or span.model) in ("", attempt.request.model, attempt.model)
    return is_during and (same_model or bool(span.usage and span.usage.output == attempt.tokens.output))


def _pointing_to(run_id: str, facts: SpanFacts) -> SpanFacts:
    kept = ("kind", "trace_id", "span_id", "parent_span_id", "started", "time", "id")
    return SpanFacts(run_id=run_id, **{name: getattr(facts, name) for name in kept})
