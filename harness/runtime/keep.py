"""Keep runs as committed cassettes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from harness.cassette.locate import captured_with, turns_up_to
from harness.cassette.mask.masker import Mask, Masker
from harness.cassette.reader import read
from harness.cassette.recording import Recording
from harness.cassette.writer import save
from harness.core.errors import CassetteError, SetupError
from harness.core.home import Home
from harness.runtime.run import RunLike, recording_of
from harness.runtime.score import copy_scores

_NAME = re.compile(r"\w[\w.=-]{0,150}(/\w[\w.=-]{0,150})*")


def keep(run: RunLike, name: str, *, mask: Sequence[Mask] = (), force: bool = False) -> Path:
    """Copy a run, its earlier turns and their scores to `cassettes/NAME.jsonl`, through `mask` and HARNESS_MASK."""
    return keep_all([recording_of(run)], name, mask, force)


def keep_all(recordings: Sequence[Recording], name: str, masks: Sequence[Mask], force: bool) -> Path:
    home = Home.find()
    path = kept_path(home, name)
    if path.exists() and not force:
        raise SetupError(f"{path} exists. Choose another name, or replace it with --force.")
    if running := [recording.id for recording in recordings if recording.status == "running"]:
        raise SetupError(f"Run {running[0]} is still running. Keep it once it has ended.")
    earlier = turns_up_to(recordings[0], home)
    whole = {run.id: run for run in [*captured_with(earlier[0]), *earlier[:-1], *recordings]}
    store(path, list(whole.values()), masks)
    return path


def store(path: Path, recordings: Sequence[Recording], masks: Sequence[Mask] = ()) -> None:
    # A masker notes each masked text once, and a replay finds such notes only within its own conversation.
    maskers = {recording.conversation_id: Masker(masks) for recording in recordings}
    save(path, (maskers[each.conversation_id].event(event) for each in recordings for event in each.events))
    copy_scores(recordings, path, Masker(masks))


def holds_good_runs(path: Path) -> bool:
    runs = readable_runs(path)
    return bool(runs) and not any(run.went_badly for run in runs)


def readable_runs(path: Path) -> list[Recording]:
    """No runs if the file is missing or damaged, either of which is a reason to record it again."""
    try:
        return read(path).runs
    except CassetteError:
        return []


def kept_path(home: Home, name: str) -> Path:
    name = name.removesuffix(".jsonl")
    if not _NAME.fullmatch(name) or name == "last" or name.startswith("runs/"):
        raise SetupError(f"{name!r} cannot name a cassette. Use letters, digits, - and _, with / for folders.")
    return home.kept / f"{name}.jsonl"
