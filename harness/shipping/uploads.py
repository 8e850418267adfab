"""What is shipped: `SENDER/NAME` is a whole file, and `SENDER/parts/NAME/OFFSET` what it has grown by since then."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from datetime import datetime

from harness.cassette import scores_file
from harness.shipping.destination import Destination, DestinationError

_KEY = re.compile(
    r"(?P<sender>(?:.*/)?[0-9a-f]{16})/(?P<part>parts/)?(?P<name>[\w~-]{1,128}\.(?:jsonl|scores))"
    r"(?(part)/(?P<offset>\d{1,15}))",
    re.ASCII,
)


def parts_prefix(sender: str, name: str) -> str:
    return f"{sender}/parts/{name}"


@dataclass
class Upload:
    """A cassette or a scores file, as one home shipped it."""

    key: str
    modified: datetime
    parts: dict[int, str] = field(default_factory=dict)  # their keys, by offset

    @property
    def is_scores(self) -> bool:
        return self.key.endswith(scores_file.SUFFIX)

    @property
    def trunk(self) -> str:
        """The same for a cassette, its branches and its scores, from any sender."""
        return scores_file.trunk_name(self.key.rpartition("/")[2].rpartition(".")[0])

    def download(self, source: Destination) -> bytes:
        """The parts are fetched first: one that has gone since the listing is in the whole file by then."""
        parts = {offset: source.get(key) for offset, key in sorted(self.parts.items())}
        if (whole := source.get(self.key)) is None:
            raise DestinationError(f"{self.key} was removed just now. Import again.")
        data = bytearray(whole)
        for offset, part in parts.items():
            if part and offset <= len(data) and part.startswith(data[offset : offset + len(part)]):
                data += part[len(data) - offset :]
        return bytes(data)


def uploads_in(source: Destination) -> list[Upload]:
    """The shipped files with their parts, in the order of their keys."""
    found = [(key, entry) for entry in sorted(source.entries()) if (key := _KEY.fullmatch(entry.key))]
    uploads = {entry.key: Upload(entry.key, entry.modified) for key, entry in found if not key["part"]}
    for key, entry in found:
        if key["part"] and (upload := uploads.get(f"{key['sender']}/{key['name']}")):
            upload.parts[int(key["offset"])] = entry.key
            upload.modified = max(upload.modified, entry.modified)
    return list(uploads.values())
