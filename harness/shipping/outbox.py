"""The cassettes that are yet to be shipped: an empty file for each, so that the list outlives the process."""

from __future__ import annotations

import fcntl
from pathlib import Path

from harness.core.home import Home
from harness.core.ids import new_id
from harness.shipping.destination import Destination


def add(home: Home, cassette_name: str) -> None:
    """A mark of its own each time, since an upload that is under way may have read the cassette already."""
    (home.prepare(_folder(home)) / f"{cassette_name}.{new_id()}.unsent").touch()


def unsent(home: Home) -> dict[str, list[Path]]:
    """The marks, by cassette name."""
    marks: dict[str, list[Path]] = {}
    for mark in sorted(_folder(home).glob("*.unsent")):
        marks.setdefault(mark.name.rsplit(".", 2)[0], []).append(mark)
    return marks


def send(home: Home, destination: Destination) -> None:
    """Each home has a prefix of its own, so that two which continue one conversation overwrite nothing."""
    with (home.prepare(_folder(home)) / "sender").open("a+") as sender:
        fcntl.flock(sender, fcntl.LOCK_EX)  # or an older copy could land after a newer one
        try:
            sender.seek(0)
            if not (prefix := sender.read().strip()):
                print(prefix := new_id(), file=sender, flush=True)
            for name, marks in unsent(home).items():
                if (home.runs / name).is_file():
                    written = (home.runs / name).read_bytes()
                    destination.put(f"{prefix}/{name}", written[: written.rfind(b"\n") + 1])
                for mark in marks:
                    mark.unlink(missing_ok=True)
        finally:
            fcntl.flock(sender, fcntl.LOCK_UN)  # a forked child may share the descriptor


def _folder(home: Home) -> Path:
    return home.traces / "outbox"
