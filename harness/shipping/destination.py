"""A place outside the home that several machines write to: a folder, or an object store by its URL."""

from __future__ import annotations

import os
import random
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol
from urllib.parse import unquote, urlsplit

from harness.core.errors import HarnessError, SetupError
from harness.core.files import write_whole

if TYPE_CHECKING:
    from obstore import PutMode, UpdateVersion

Merge = Callable[[bytes | None], bytes | None]  # from what is there to what should be, or None to leave it

_MERGE_ATTEMPTS = 50


class DestinationError(HarnessError):
    """It cannot be reached, read or written."""


class Entry(NamedTuple):
    key: str
    modified: datetime
    version: str


class Destination(Protocol):
    def entries(self, prefix: str = "") -> list[Entry]: ...

    def get(self, key: str) -> bytes | None:
        """None if there is no such file."""

    def put(self, key: str, data: bytes) -> None:
        """The file appears whole or not at all."""

    def remove(self, key: str) -> None: ...

    def remove_all(self, prefix: str) -> None: ...

    def merge(self, key: str, merge: Merge) -> bool:
        """Returns whether it wrote. No write of another machine is lost, so `merge` may be called several times."""


def open_destination(url: str) -> Destination:
    if url.startswith("file://"):
        if urlsplit(url).netloc not in ("", "localhost"):
            raise SetupError(
                f"{url} names a host. A folder's URL has three slashes and its whole path: file:///srv/lake."
            )
        return Folder(Path(unquote(urlsplit(url).path)))
    return Bucket(url) if "://" in url else Folder(Path(url).expanduser())


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def entries(self, prefix: str = "") -> list[Entry]:
        with self._explaining():
            files = ((path, path.stat()) for path in (self.root / prefix).rglob("[!.]*") if path.is_file())
            return [
                Entry(str(path.relative_to(self.root)), datetime.fromtimestamp(s.st_mtime, UTC), str(s.st_ctime_ns))
                for path, s in files
            ]

    def get(self, key: str) -> bytes | None:
        with self._explaining(), suppress(FileNotFoundError):
            return (self.root / key).read_bytes()
        return None

    def put(self, key: str, data: bytes) -> None:
        with self._explaining():
            self._create()
            write_whole(self.root / key, data)

    def append(self, key: str, length: int, data: bytes) -> bool:
        """Append only if the file is `length` bytes long, and return whether it was."""
        with self._explaining(), suppress(FileNotFoundError), (self.root / key).open("r+b") as file:
            if file.seek(0, os.SEEK_END) == length:
                file.write(data)
                return True
        return False

    def remove(self, key: str) -> None:
        with self._explaining():
            (self.root / key).unlink(missing_ok=True)

    def remove_all(self, prefix: str) -> None:
        shutil.rmtree(self.root / prefix, ignore_errors=True)

    def merge(self, key: str, merge: Merge) -> bool:
        from filelock import FileLock  # slow to import, and every run imports this module

        with self._explaining():
            self._create()
            with FileLock(self.root / ".lock", preserve_lock_file=True):  # other machines lock the same inode
                if data := merge(self.get(key)):
                    self.put(key, data)
                return bool(data)

    def _create(self) -> None:
        self.root.mkdir(0o770, parents=True, exist_ok=True)  # it holds transcripts, like the home

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DestinationError(f"Cannot use {error.filename or self.root}: {error.strerror}.") from None


class Bucket:
    """Its endpoint and credentials come from the store's own variables, such as AWS_ACCESS_KEY_ID."""

    def __init__(self, url: str) -> None:
        try:
            from obstore.store import from_url
        except ImportError:
            raise SetupError("An object store needs an extra: pip install 'replay-harness[ship]'") from None
        self._url = url
        with self._explaining():
            self._store = from_url(url, retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=30)})

    def entries(self, prefix: str = "") -> list[Entry]:
        with self._explaining():
            found = self._store.list(prefix or None).collect()
        return [Entry(meta["path"], meta["last_modified"], meta["e_tag"] or "") for meta in found]

    def get(self, key: str) -> bytes | None:
        with self._explaining():
            return self._get_for_update(key)[0]

    def put(self, key: str, data: bytes) -> None:
        with self._explaining():
            self._store.put(key, data)

    def remove(self, key: str) -> None:
        with self._explaining(), suppress(FileNotFoundError):
            self._store.delete(key)

    def remove_all(self, prefix: str) -> None:
        keys = [entry.key for entry in self.entries(prefix)]
        with self._explaining():
            self._store.delete(keys)

    def merge(self, key: str, merge: Merge) -> bool:
        from obstore.exceptions import AlreadyExistsError, PreconditionError

        with self._explaining():
            for attempt in range(_MERGE_ATTEMPTS):
                there, unless_changed = self._get_for_update(key)
                try:
                    if data := merge(there):
                        self._store.put(key, data, mode=unless_changed)
                    return bool(data)
                except (AlreadyExistsError, PreconditionError):
                    time.sleep(random.uniform(0, 0.05 * attempt))
        raise DestinationError(f"Other machines keep changing {key} in {self._url}. Try again later.")

    def _get_for_update(self, key: str) -> tuple[bytes | None, PutMode]:
        try:
            found = self._store.get(key)
        except FileNotFoundError:
            return None, "create"
        version: UpdateVersion = {"e_tag": found.meta["e_tag"] or ""}
        if found.meta["version"]:
            version["version"] = found.meta["version"]
        return bytes(found.bytes()), version

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError, NotImplementedError) as error:
            cause = str(error).partition("\n")[0]
            raise DestinationError(f"Cannot use {self._url}: {cause}. Check the URL and the credentials.") from None
