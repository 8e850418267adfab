"""Build and store the conversations that spans have arrived for, each from all that the inbox has of it."""

from __future__ import annotations

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from harness.cassette.locate import cassette_of
from harness.cassette.mask.masker import MASKED, Masker
from harness.cassette.recording import Recording
from harness.cassette.scores_file import scores_path
from harness.core.errors import CassetteError
from harness.core.files import sync
from harness.core.formatting import printable
from harness.core.history import History
from harness.core.home import Home
from harness.core.jsonio import well_formed
from harness.events import RunStarted
from harness.shipping.shipper import ship
from harness.traffic.observed import build_conversations
from harness.traffic.otlp.calls import SeenSpans
from harness.traffic.otlp.decoding import requests_in
from harness.traffic.otlp.facts import ANSWERS, QUOTES, SpanFacts, SpanKey
from harness.traffic.otlp.inbox import Inbox, open_inbox
from harness.traffic.otlp.intake import receive
from harness.traffic.storing import ship_rebuilt, store_conversations

_ENOUGH_TRACES = 500  # at once, where only their words tie them together

log = logging.getLogger("harness")


@dataclass
class Built:
    """The conversations of some traces that may belong together."""

    traces: set[str]
    conversations: list[list[Recording]] = field(default_factory=list)
    model_calls: list[list[SpanKey]] = field(default_factory=list)  # the spans of each
    changed: bool = False
    problem: str = ""


@dataclass
class ImportedTraces:
    conversations: list[list[str]] = field(default_factory=list)  # the ids of each one's runs
    model_calls: int = 0
    unread_calls: int = 0
    is_new: bool = False
    warnings: list[str] = field(default_factory=list)


def import_traces(home: Home, path: Path, name: str, tags: dict[str, str]) -> ImportedTraces:
    """Raises ValueError for a damaged file, of which nothing is then stored."""
    given = RunStarted(name, "", tags=tags, source=well_formed(str(path)))
    with open_inbox(home) as inbox, inbox.building():  # or a collector might build them, and leave us nothing to report
        arrival = receive(inbox, requests_in(path), given)
        imported = ImportedTraces(unread_calls=arrival.unread.total(), warnings=arrival.warnings())
        for built in (built for built in build(inbox) if built.traces & arrival.traces):
            if built.problem:
                raise CassetteError(built.problem)
            imported.is_new |= built.changed
            for turns in built.conversations:
                if not arrival.traces.isdisjoint(inbox.built_with(turns[0].id)):
                    imported.conversations.append([run.id for run in turns])
            imported.model_calls += sum(not arrival.model_spans.isdisjoint(spans) for spans in built.model_calls)
    if (name or tags) and not arrival.new:
        imported.warnings.append(f"The spans of {path} were here already, and keep their name and tags.")
    return imported


def catch_up(home: Home) -> None:
    """Build what is pending, such as what a killed collector had acknowledged."""
    with open_inbox(home) as inbox, inbox.building():
        for built in build(inbox):
            if built.problem:
                log.warning(printable(built.problem))


@contextmanager
def pruning_spans(home: Home, cutoff: datetime | None, tags: dict[str, str]) -> Iterator[None]:
    """Remove runs within this, where no late span can bring one back.

    It then erases the spans of every run that is gone, also after an earlier prune that was cut off, and the traces
    that became no run but are as old and have these tags.
    """
    if not home.spans.exists():
        yield
        return
    masked = Masker(home=home).value(SpanFacts(tags=tags)).tags

    def has_tags(trace: list[SpanFacts]) -> bool:
        return all(any(span.tags.get(tag) in (tags[tag], masked.get(tag, "")) for span in trace) for tag in tags)

    with open_inbox(home) as inbox, inbox.building():
        # A build that was cut off may have left a run without its cassette, and must still find the spans.
        awaited = {run_id for run_id in inbox.runs_to_rebuild() if not cassette_of(run_id, home)}
        yield
        gone = [run_id for run_id in inbox.runs() if run_id not in awaited and not cassette_of(run_id, home)]
        old = inbox.unowned(cutoff.timestamp() if cutoff else None)
        inbox.erase(gone, [each for each in old if not tags or has_tags(inbox.spans([each]))])


def build(inbox: Inbox) -> Iterator[Built]:
    """All that is pending is linked first, so that a conversation of many traces is built only once."""
    last = inbox.last_ticket()
    for trace_id in inbox.pending(last):
        inbox.link(trace_id, _links(inbox.spans([trace_id])))
    failed: set[str] = set()
    for trace_id in (trace_id for trace_id in inbox.pending(last) if trace_id not in failed):
        traces, followed = _gather(inbox, trace_id)
        built = Built(traces)
        try:
            _build(inbox, built)
        except (CassetteError, OSError, sqlite3.Error) as error:
            built.problem = f"The spans of trace {trace_id} are kept for a later try. {error}"
            failed |= traces
        except Exception as error:  # one odd trace must not hold up all the others for ever
            built.problem = f"Cannot make a run of trace {trace_id}: {error!r}"
        inbox.settle(followed - failed, last)
        yield built


def _links(trace: list[SpanFacts]) -> set[tuple[str, float]]:
    try:
        return SeenSpans(trace).links()
    except Exception:  # building it will say what is wrong
        return set()


def _gather(inbox: Inbox, start: str) -> tuple[set[str], set[str]]:
    """The traces to build with this one, and those among them whose every link was followed.

    A repeated history only suggests a tie, which the builder judges. So it is followed only from new spans.
    """
    traces, waiting, followed, earlier, known = {start}, [start], set[str](), set[str](), set[tuple[str, float]]()
    while waiting:
        trace_id, found = waiting.pop(), set[str]()
        if len(traces) < _ENOUGH_TRACES and inbox.is_pending(trace_id):
            followed.add(trace_id)
        links = set(inbox.links_of(trace_id)) - known
        suggestions = {link for link in links if link[0].startswith((ANSWERS, QUOTES))}
        if not suggestions:
            followed.add(trace_id)
        for link in links if trace_id in followed else links - suggestions:
            found.update(inbox.linked_by(*link))
            known.add(link)
        for run_id in set(inbox.built_from(trace_id)) - earlier:
            found.update(inbox.built_with(run_id))
            earlier.add(run_id)
        waiting += found - traces
        traces |= found
    return traces, followed


def _build(inbox: Inbox, built: Built) -> None:
    home, stored = inbox.home, inbox.spans(built.traces)
    seen = SeenSpans(stored)
    started = RunStarted("traces", "", origin="import")
    started.masks = sorted({digest for facts in stored for digest in facts.masks})
    built.conversations = build_conversations(seen.observed(), home, started, parents=seen.parents())
    built.model_calls = [call.spans for call in seen.models]
    owners, masked = seen.owners(built.conversations), [facts for facts in stored if facts.masked]
    by_id = {turns[0].id: turns for turns in built.conversations}
    for turns in built.conversations:
        _note_masks(turns, masked)
    for earlier, new in _successions(inbox.owners(built.traces), owners):
        if store_conversations(home, [by_id[run_id] for run_id in sorted(new)], sorted(earlier)):
            built.changed = True
            for path in filter(None, (cassette_of(run_id, home) for run_id in new)):
                sync(path)
                ship_rebuilt(home, path)
            for path in (path for path in map(home.cassette, earlier) if not path.exists()):
                for file in (path, scores_path(path)):
                    ship(home, file, change="withdrawn")
    if built.changed:
        sync(home.runs)
    ours = {key: call.facts.run_id for call in seen.models if call.facts.run_id for key in call.spans}
    inbox.note_owners(built.traces, owners, ours)


def _successions(before: dict[SpanKey, str], now: dict[SpanKey, str]) -> list[tuple[set[str], set[str]]]:
    """The ids of earlier builds, with those of the new ones that have their spans. Late spans join and part them."""
    together = {run_id: {run_id} for run_id in (*before.values(), *now.values())}
    for old, new in {(before[key], now[key]) for key in before.keys() & now.keys()}:
        joined = together[old] | together[new]
        together.update(dict.fromkeys(joined, joined))
    earlier, latest = set(before.values()), set(now.values())
    return [(ids & earlier, ids & latest) for run_id, ids in together.items() if run_id == min(ids)]


def _note_masks(turns: list[Recording], masked: list[SpanFacts]) -> None:
    """The masks did their work on arrival, so the builder cannot tell which events they changed."""
    events = [event for run in turns for event in run.events] if masked else []
    for event in events:
        event.masked = event.masked or MASKED.encode() in msgspec.json.encode(event, enc_hook=_contents)
    if any(event.masked for event in events):
        turns[0].started.hidden = sorted({entry for each in (turns[0].started, *masked) for entry in each.hidden})


def _contents(part: Any) -> Any:
    return part.messages() if isinstance(part, History) else part.value
