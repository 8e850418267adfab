"""harness textconv"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from harness.cassette.reader import read
from harness.core.errors import CassetteError
from harness.regression.behaviour import behaviour


def command(file: Annotated[Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False)]) -> None:
    """Print a cassette for git diff, without ids and times."""
    try:
        view = behaviour(read(file).runs).encode()
    except CassetteError:  # as in a merge conflict; git gives up on the whole diff if we fail
        view = b""
    sys.stdout.buffer.write(view or file.read_bytes())
