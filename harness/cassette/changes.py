"""A list of the cassettes that were appended to, so that the index of a large home need not look at every file.

The index makes the list when it wants one, and empties it whenever it looks at every file after all.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

LIST_NAME = ".changed"


def announce(cassette: Path) -> None:
    """If this fails, the index only notices later."""
    with suppress(OSError):
        descriptor = os.open(cassette.with_name(LIST_NAME), os.O_WRONLY | os.O_APPEND)
        try:
            os.write(descriptor, os.fsencode(cassette.name) + b"\n")
        finally:
            os.close(descriptor)
