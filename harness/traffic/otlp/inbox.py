"""The spans that have arrived, in SQLite, from which conversations are built. Any number of processes may share it."""

from __future__ import annotations

import re
import sqlite3
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cache
from typing import Any

import msgspec

from harness.core.errors import CassetteError
from harness.core.files import sql_of
from harness.core.home import Home
from harness.core.jsonio import dumps, encode
from harness.core.locks import locked
from harness.traffic.otlp.facts import ANSWERS, QUOTES, SpanFacts, SpanKey

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_PATIENCE = 30.0  # seconds for another process's transaction
_NEAREST = 8  # of many users who had the same words with an agent, only so many are looked at

_decode = msgspec.json.Decoder(SpanFacts).decode


@contextmanager
def open_inbox(home: Home) -> Iterator[Inbox]:
    """Raises CassetteError for whatever goes wrong with the file, also while it is open."""
    try:
        home.prepare(home.traces)
        with closing(sqlite3.connect(home.spans, timeout=_PATIENCE, check_same_thread=False)) as db:
            with (home.traces / "spans.setup.lock").open("a") as file, locked(file):  # turning WAL on does not wait
                db.executescript(sql_of(__package__, "schema"))
            db.execute("PRAGMA secure_delete = ON")
            yield Inbox(home, db)
    except (OSError, sqlite3.Error) as error:
        raise CassetteError(f"Cannot use {home.spans}: {getattr(error, 'strerror', None) or error}.") from None


def has_pending(home: Home) -> bool:
    with open_inbox(home) as inbox:
        return bool(inbox.last_ticket())


class Inbox:
    def __init__(self, home: Home, db: sqlite3.Connection) -> None:
        self.home, self._db = home, db

    def add(self, arriving: Iterable[tuple[str, SpanFacts]]) -> int:
        """Takes all or none, each under its key, and returns how many were new once they would outlast a power cut."""
        rows = ((facts.trace_id, key, facts.time, zstd.compress(encode(facts), 1)) for key, facts in arriving)
        self._db.execute("PRAGMA synchronous = FULL")
        self._run("stage")
        with self._db:  # a long file locks nobody out while it is read
            self._db.execute("DELETE FROM arriving")
            self._db.executemany("INSERT INTO arriving VALUES (?, ?, ?, ?)", rows)
        with self._db:
            new = self._run("add_staged").rowcount
            self._run("add_pending")
        return new

    @contextmanager
    def building(self) -> Iterator[None]:
        """One process at a time builds or erases. What it notes is worked out again if a power cut loses it."""
        with (self.home.traces / "spans.lock").open("a") as file, locked(file):
            self._db.execute("PRAGMA synchronous = NORMAL")
            yield

    def last_ticket(self) -> int:
        """0 if nothing is pending."""
        return self._db.execute("SELECT max(ticket) FROM pending").fetchall()[0][0] or 0

    def pending(self, last: int) -> Iterator[str]:
        """The traces with a ticket up to `last`, but for those that are settled meanwhile."""
        ticket = 0
        while found := self._run("next_pending", after=ticket, last=last).fetchall():
            ticket, trace_id = found[0]
            if self._column("first_ticket", trace_id=trace_id) == [ticket]:
                yield trace_id

    def is_pending(self, trace_id: str) -> bool:
        return self._column("first_ticket", trace_id=trace_id) != [None]

    def spans(self, traces: Iterable[str]) -> list[SpanFacts]:
        return [_decode(zstd.decompress(data)) for (data,) in self._run("spans_of", traces=dumps([*traces]))]

    def link(self, trace_id: str, links: Iterable[tuple[str, float]]) -> None:
        with self._db:
            self._db.execute("DELETE FROM links WHERE trace_id = ?", [trace_id])
            self._db.executemany("INSERT INTO links VALUES (?, ?, ?)", [(*link, trace_id) for link in links])

    def links_of(self, trace_id: str) -> list[tuple[str, float]]:
        return self._db.execute("SELECT link, time FROM links WHERE trace_id = ?", [trace_id]).fetchall()

    def linked_by(self, link: str, time: float) -> list[str]:
        if link.startswith(QUOTES):
            return self._column("nearest_before", link=ANSWERS + link.removeprefix(QUOTES), time=time, most=_NEAREST)
        if link.startswith(ANSWERS):
            return self._column("nearest_after", link=QUOTES + link.removeprefix(ANSWERS), time=time, most=_NEAREST)
        return self._column("nearest_after", link=link, time=0, most=-1)

    def built_from(self, trace_id: str) -> list[str]:
        """The first runs of the conversations that have spans of a trace."""
        return self._column("built_from", trace_id=trace_id)

    def built_with(self, run_id: str) -> list[str]:
        """The traces of a conversation."""
        return self._column("built_with", run_id=run_id)

    def owners(self, traces: Iterable[str]) -> dict[SpanKey, str]:
        rows = self._run("owners_of", traces=dumps([*traces]))
        return {(trace_id, span_id): run_id for trace_id, span_id, run_id in rows}

    def note_owners(self, traces: Iterable[str], built: Mapping[SpanKey, str], ours: Mapping[SpanKey, str]) -> None:
        rows = [(*key, run_id, owners is built) for owners in (built, ours) for key, run_id in owners.items()]
        with self._db:
            self._db.executemany("DELETE FROM owners WHERE trace_id = ?", [(trace_id,) for trace_id in traces])
            self._db.executemany("INSERT OR REPLACE INTO owners VALUES (?, ?, ?, ?)", rows)

    def settle(self, traces: Iterable[str], last: int) -> None:
        with self._db:
            rows = [(trace_id, last) for trace_id in traces]
            self._db.executemany("DELETE FROM pending WHERE trace_id = ? AND ticket <= ?", rows)

    def runs(self) -> list[str]:
        """All that have spans here."""
        return self._column("owning_runs")

    def runs_to_rebuild(self) -> list[str]:
        return self._column("runs_to_rebuild")

    def unowned(self, cutoff: float | None) -> list[str]:
        """The traces that no run has, such as those without a model call."""
        return self._column("unowned_traces", cutoff=cutoff)

    def erase(self, run_ids: Sequence[str], unowned: Sequence[str]) -> None:
        """Leaves nothing of these runs and traces, in the file or in its write-ahead log. Call it while `building`."""
        with self._db:
            owned = self._run("erase_owners", runs=dumps(run_ids)).fetchall()
            for trace_id, span_id in owned:
                self._run("erase_span", trace_id=trace_id, span_id=span_id)
            for trace_id in {*unowned, *(trace_id for trace_id, _ in owned)}:
                self._run("erase_unowned_spans", trace_id=trace_id)
                self._db.execute("DELETE FROM links WHERE trace_id = ?", [trace_id])
        if self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
            raise CassetteError(f"Another process is holding {self.home.spans} open. Prune again.")

    def _run(self, name: str, **parameters: Any) -> sqlite3.Cursor:
        return self._db.execute(_queries()[name], parameters)

    def _column(self, name: str, **parameters: Any) -> list[Any]:
        return [value for (value,) in self._run(name, **parameters)]


@cache
def _queries() -> dict[str, str]:
    _, *named = re.split(r"-- name: (\w+)\n", sql_of(__package__, "queries"))
    return dict(zip(named[::2], named[1::2], strict=True))
