"""Bring shipped cassettes and their scores into a home. Nothing that is already there is lost or made shorter."""

from __future__ import annotations

import io
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from harness.cassette import scores_file
from harness.cassette.branches import receive_scores
from harness.cassette.reader import parse
from harness.core.errors import CassetteError
from harness.core.home import Home
from harness.shipping.destination import Folder, open_destination
from harness.shipping.uploads import uploads_in
from harness.store.progress import counted
from harness.traffic.storing import receive_runs


@dataclass
class Fetched:
    new: list[Path] = field(default_factory=list)  # or longer than they were
    unchanged: int = 0
    problems: list[str] = field(default_factory=list)
    scores: int = 0  # that are new here
    warnings: list[str] = field(default_factory=list)


def fetch(home: Home, url: str, since: datetime | None = None) -> Fetched:
    """`since` goes by the time of the upload. A cassette brings all its scores, and a score its cassette."""
    source, fetched = open_destination(url), Fetched()
    if isinstance(source, Folder) and not source.root.is_dir():
        raise CassetteError(f"There is no folder {source.root}.")
    uploads = uploads_in(source)
    recent = {upload.trunk for upload in uploads if not since or upload.modified >= since}
    cassettes_first = sorted((each for each in uploads if each.trunk in recent), key=lambda each: each.is_scores)
    for upload in counted(cassettes_first, "Importing cassettes"):
        data = upload.download(source)
        try:
            if upload.is_scores:
                fetched.scores += receive_scores(home, scores_file.parse(data, upload.key))
            else:
                _take_cassette(home, data, upload.key, fetched)
        except CassetteError as error:
            fetched.problems.append(str(error))
        except OSError as error:
            raise CassetteError(f"Cannot write to {home.runs}: {error.strerror}.") from None
    return fetched


def _take_cassette(home: Home, data: bytes, key: str, fetched: Fetched) -> None:
    cassette = parse(io.BytesIO(data), Path(key))
    home.prepare(home.runs)
    received = receive_runs(home, cassette.runs, data[: cassette.size])
    fetched.warnings += [warning for warning in received.warnings if warning not in fetched.warnings]
    if received.path:
        fetched.new.append(received.path)
    else:
        fetched.unchanged += 1
