"""Bring shipped cassettes into a home. Nothing that is already there is lost or made shorter."""

from __future__ import annotations

import fcntl
import io
import re
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from harness.cassette.locate import note_later_run
from harness.cassette.reader import parse
from harness.core.errors import CassetteError
from harness.core.files import write_whole
from harness.core.home import Home
from harness.shipping.destination import Folder, open_destination
from harness.store.progress import counted

_KEY = re.compile(r"(?:.*/)?(?P<sender>[0-9a-f]{16})/(?P<stem>[\w-]{1,128})\.jsonl", re.ASCII)


@dataclass
class Fetched:
    new: list[Path] = field(default_factory=list)  # or longer than they were
    unchanged: int = 0
    problems: list[str] = field(default_factory=list)


def fetch(home: Home, url: str, since: datetime | None = None) -> Fetched:
    """`since` goes by the time of the upload."""
    source, fetched = open_destination(url), Fetched()
    if isinstance(source, Folder) and not source.root.is_dir():
        raise CassetteError(f"There is no folder {source.root}.")
    wanted = (entry.key for entry in source.entries() if not since or entry.modified >= since)
    keys = sorted(filter(None, map(_KEY.fullmatch, wanted)), key=lambda key: key[0])
    for key in counted(keys, "Importing cassettes"):
        data = source.get(key[0])
        # If this home has continued the same cassette in another way, both are kept.
        paths = home.cassette(key["stem"]), home.cassette(f"{key['stem']}-{key['sender']}")
        try:
            runs = parse(io.BytesIO(data), Path(key[0])).runs
            home.prepare(home.runs)
            path, is_new = next((path, is_new) for path in paths if (is_new := _take(path, data)) is not None)
        except StopIteration:
            fetched.problems.append(f"{key[0]} differs from both {paths[0]} and {paths[1]}. Move one of them away.")
        except BlockingIOError:
            fetched.problems.append(f"A run is writing {paths[0]}. Import it again when that has ended.")
        except CassetteError as error:
            fetched.problems.append(str(error))
        except OSError as error:
            raise CassetteError(f"Cannot write to {home.runs}: {error.strerror}.") from None
        else:
            fetched.new += [path] * is_new
            fetched.unchanged += not is_new
            for run in runs[1:]:
                if not (home.runs / f"{run.id}.ref").exists():
                    note_later_run(home, run.id, path)
    return fetched


def _take(path: Path, data: bytes) -> bool | None:
    """Whether `data` added to the file, or None if the two have gone different ways."""
    if not path.exists():
        write_whole(path, data)
        return True
    with path.open("r+b") as file:
        here = file.read()
        if here.startswith(data):
            return False
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not data.startswith(here := here + file.read()):
            return None
        file.write(data[len(here) :])
        file.flush()
    return True
