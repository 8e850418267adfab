"""Keep runs as committed cassettes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from harness.cassette.mask import Mask, Masker
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.cassette.writer import save
from harness.core.errors import CassetteError, SetupError
from harness.core.home import Home
from harness.runtime.run import RunLike, recording_of

_NAME = re.compile(r"\w[\w.=-]{0,150}(/\w[\w.=-]{0,150})*")


def keep(run: RunLike, name: str, *, mask: Sequence[Mask] = (), force: bool = False) -> Path:
    """Copy a run to `cassettes/NAME.jsonl`, through `mask` and HARNESS_MASK. It holds the whole transcript."""
    return keep_all([recording_of(run)], name, mask, force)


def keep_all(recordings: Sequence[Recording], name: str, masks: Sequence[Mask], force: bool) -> Path:
    path = kept_path(Home.find(), name)
    if path.exists() and not force:
        raise SetupError(f"{path} exists. Choose another name, or replace it with --force.")
    if running := [recording.id for recording in recordings if recording.status == "running"]:
        raise SetupError(f"Run {running[0]} is still running. Keep it once it has ended.")
    store(path, recordings, masks)
    return path


def store(path: Path, recordings: Sequence[Recording], masks: Sequence[Mask] = ()) -> None:
    masker = Masker(masks)
    save(path, (masker.event(event) for recording in recordings for event in recording.events))


def holds_good_runs(path: Path) -> bool:
    try:
        return not any(run.went_badly for run in read(path).runs)
    except CassetteError:  # it is missing or damaged
        return False


def kept_path(home: Home, name: str) -> Path:
    name = name.removesuffix(".jsonl")
    if not _NAME.fullmatch(name) or name == "last" or name.startswith("runs/"):
        raise SetupError(f"{name!r} cannot name a cassette. Use letters, digits, - and _, with / for folders.")
    return home.kept / f"{name}.jsonl"
