"""Bring files into a home folder: vcrpy files, traces, transcripts and our cassettes. Each arrives whole, and once."""

from __future__ import annotations

import io
import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from harness.cassette import scores_file
from harness.cassette.branches import receive, receive_scores
from harness.cassette.locate import cassette_of
from harness.cassette.mask.masker import Masker
from harness.cassette.reader import parse, read
from harness.cassette.recording import Recording
from harness.cassette.scores import ScoreRecord
from harness.core.errors import CassetteError
from harness.core.home import Home
from harness.core.jsonio import check_values, well_formed
from harness.events import RunStarted
from harness.providers.prices import Prices
from harness.runtime.protection import masks_for_new_text
from harness.shipping.shipper import ship
from harness.traffic.builder import MARK_LENGTH, microseconds_after
from harness.traffic.otlp.assembly import import_traces
from harness.traffic.otlp.decoding import is_otlp
from harness.traffic.storing import message_count, receive_runs, ship_rebuilt, store_conversations
from harness.traffic.transcripts import Transcript, holds_transcripts, read_transcripts, scores_in
from harness.traffic.unrecorded_requests import UnrecordedRequests
from harness.traffic.vcrpy.file import VcrpyFile
from harness.traffic.vcrpy.reading import MAX_BYTES, NotACassette, decompress

_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".ndjson", ".pb", ".binpb")
_OUR_HEADER = re.compile(rb'\W*"(type": ?"cassette"|format": ?\d+, ?"type": ?"cassette")')


class UnknownFormat(CassetteError):
    """The file holds something other than a cassette."""


@dataclass
class Imported:
    source: Path
    run_ids: list[str] = field(default_factory=list)  # empty if it holds no model call
    is_new: bool = False
    model_calls: int = 0
    unrecorded_requests: UnrecordedRequests = field(default_factory=UnrecordedRequests)
    unread_spans: int = 0  # of model calls
    scores: int = 0  # that are new here
    conversations: Counter[str] = field(default_factory=Counter)  # of transcripts, by what became of them
    warnings: list[str] = field(default_factory=list)


def files_under(paths: Iterable[Path]) -> Iterator[Path]:
    """A folder stands for the files below it that are named like cassettes, and then for its scores files."""
    for path in paths:
        if path.is_dir():
            found = [file for file in sorted(path.rglob("*")) if file.is_file()]
            yield from (file for file in found if re.sub(r"\.(gz|zst)$", "", file.name.lower()).endswith(_SUFFIXES))
            yield from (file for file in found if file.suffix == scores_file.SUFFIX)
        else:
            yield path


class Importer:
    def __init__(
        self, home: Home, tags: dict[str, str] | None = None, name: str | None = None, scores: Sequence[str] = ()
    ) -> None:
        """`tags` and the agent's `name` go on the runs that are made here. `scores` are fields of transcripts."""
        self._name, self._scores = name, scores
        self._home, self._tags, self._prices = home, tags or {}, Prices.load(home)
        try:
            names = os.listdir(home.prepare(home.runs))  # noqa: PTH208 (100,000 Paths are slow)
        except OSError as error:
            raise CassetteError(f"Cannot import into {home.runs}: {error.strerror}.") from None
        run_ids = (name.removesuffix(".jsonl") for name in names if name.endswith(".jsonl"))
        self._by_mark = {run_id[-MARK_LENGTH:]: run_id for run_id in run_ids}

    def add(self, path: Path) -> Imported:
        """Raises CassetteError, which names the file."""
        source = path.absolute()
        try:
            if source.is_file() and is_otlp(source):  # a pipe could not be read again
                return self._add_traces(source)
            with source.open("rb") as file:
                data = decompress(file.read(MAX_BYTES + 1))
            if source.suffix == scores_file.SUFFIX:
                return Imported(source, scores=receive_scores(self._home, scores_file.parse(data, source)))
            if _OUR_HEADER.match(data):
                return self._add_ours(data, source)
            return self._add_transcripts(data, source) if holds_transcripts(data) else self._add_vcrpy(data, source)
        except OSError as error:
            raise CassetteError(f"Cannot read {path}: {error.strerror}.") from None
        except ValueError as error:
            kind = UnknownFormat if isinstance(error, NotACassette) else CassetteError
            raise kind(f"Cannot import {path}: {str(error).rstrip('.')}.") from None

    def _add_traces(self, source: Path) -> Imported:
        if self._scores:
            raise ValueError(
                "it holds traces, and --score names a field of transcripts. Use `harness score` afterwards"
            )
        traces = import_traces(self._home, source, self._name or "", self._tags)
        imported = Imported(source, [turns[0] for turns in traces.conversations], traces.is_new, traces.model_calls)
        imported.unread_spans, imported.warnings = traces.unread_calls, traces.warnings
        return imported

    def _add_transcripts(self, data: bytes, source: Path) -> Imported:
        """All lines are checked first. Then each conversation arrives whole, with its scores on its last turn."""
        transcripts = read_transcripts(data)
        scores, imported = scores_in(transcripts, self._scores), Imported(source)
        template = self._template(source)
        template.time = max(1.0, min(source.stat().st_mtime, time.time()))
        for each, its_scores in zip(transcripts, scores, strict=True):
            if not each.replies:
                imported.conversations["with no reply"] += 1
                continue
            outcome, runs = self._add_transcript(each, template)
            imported.scores += self._add_scores(runs[-1], its_scores)
            imported.conversations[outcome] += 1
            imported.run_ids.append(runs[0].id)
            if outcome != "already here":
                imported.is_new = True
                imported.model_calls += len(each.replies)
            template.time = microseconds_after(template.time, len(each.replies))
        return imported

    def _add_transcript(self, transcript: Transcript, template: RunStarted) -> tuple[str, list[Recording]]:
        """What became of it, and its turns. One that has gone on since it was imported is built anew, in place."""
        tags, first_id = transcript.tags(but=self._scores) | self._tags, self._by_mark.get(transcript.mark)
        started = structs.replace(template, tags=tags, time=transcript.time or template.time)
        if first_id:
            held = [run for run in read(self._home.cassette(first_id)).runs if run.started.foreign]
            self._require_tags(held, "was imported before")
            has_grown = len(transcript.messages) > message_count(held)
            for number, run in enumerate(held, 1):
                if not has_grown and any(each.request.id == transcript.call_ids[-1] for each in run.model_attempts):
                    return "already here", held[:number]
            masks_for_new_text(held[0], (), self._home, "its later messages")
            first = held[0].started
            started = structs.replace(started, agent=first.agent, time=first.time, tags=first.tags | tags)
        runs = transcript.runs(started, self._home, self._prices)
        if not store_conversations(self._home, [runs]):
            return "already here", runs
        self._by_mark[transcript.mark] = runs[0].id
        self._ship(runs[0])
        return "longer" if first_id else "new", runs

    def _add_scores(self, run: Recording, scores: list[ScoreRecord]) -> int:
        """A value is added once, so importing again does not undo a later score."""
        if not (scores and (path := cassette_of(run.id, self._home))):
            return 0
        held = [structs.replace(each, time=0) for each in scores_file.records_beside(path).get(run.id, ())]
        new = [each for score in scores if (each := structs.replace(score, run_id=run.id)) not in held]
        for each in new:
            scores_file.append(path, each)
            ship(self._home, scores_file.scores_path(path))
        return len(new)

    def _ship(self, run: Recording) -> None:
        if path := cassette_of(run.id, self._home):
            ship_rebuilt(self._home, path)

    def _template(self, source: Path) -> RunStarted:
        name = self._name or Path(source.name.removesuffix(".gz")).stem
        return RunStarted(well_formed(name), "", tags=self._tags, origin="import", source=well_formed(str(source)))

    def _add_vcrpy(self, data: bytes, source: Path) -> Imported:
        if source.suffix == ".jsonl":  # such as the logs in another home folder
            raise NotACassette('its first line is neither the header of a harness cassette nor {"messages": [...]}')
        file = VcrpyFile(data, source)
        imported = Imported(source, [], False, len(file.model_calls), file.unrecorded_requests)
        if file.model_calls:
            if (mark := file.mark) not in self._by_mark:
                runs = file.runs(self._template(source), self._home, self._prices)
                receive(self._home, runs)
                self._ship(runs[0])
                self._by_mark[mark], imported.is_new = runs[0].id, True
            elif self._tags:
                self._require_tags(read(self._home.cassette(self._by_mark[mark])).runs, "was imported before")
            imported.run_ids = [self._by_mark[mark]]
        return imported

    def _require_tags(self, runs: list[Recording], why: str) -> None:
        """--tag applies only as a run is first stored, and cost by tag would silently miss the others."""
        wanted = Masker(home=self._home).value(RunStarted("", "", tags=self._tags)).tags
        if any(not wanted.items() <= scores_file.tags_of(run).items() for run in runs):
            raise ValueError(f"it {why}, and its runs have other tags. Leave --tag out, and use `harness tag`")

    def _add_ours(self, data: bytes, source: Path) -> Imported:
        """Runs keep their ids, by which those already here are known. A conversation or capture is one file."""
        check_values(data)
        by_id = parse(io.BytesIO(data), source).by_id
        runs = list(by_id.values())
        self._require_tags(runs, "is a harness cassette")
        imported = Imported(source, [run.id for run in runs], model_calls=sum(len(run.model_attempts) for run in runs))
        conversations: dict[str, list[Recording]] = {}
        for run in runs:
            run.started.source = run.started.source or well_formed(str(source))
            first = by_id.get(run.conversation_id, run)
            conversations.setdefault(first.started.capture_id or run.conversation_id, []).append(run)
        for turns in conversations.values():
            received = receive_runs(self._home, turns)
            imported.is_new |= received.path is not None
            imported.warnings += received.warnings
        scores = scores_file.records_beside(source.with_name(source.name.removesuffix(".gz")))
        imported.scores = receive_scores(self._home, [record for run in runs for record in scores.get(run.id, ())])
        return imported
